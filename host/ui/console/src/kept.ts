// State that outlives its component and a reload of the page, such as a half-typed prompt. Each tab has its own.

import { useSyncExternalStore } from "react";

const values = new Map<string, unknown>();
const watchers = new Set<() => void>();

function watch(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

function read<T>(key: string, initial: T): T {
  if (!values.has(key)) values.set(key, JSON.parse(sessionStorage.getItem(`kept ${key}`) ?? "null") ?? initial);
  return values.get(key) as T;
}

function write<T>(key: string, value: T, initial: T): void {
  values.set(key, value);
  const json = JSON.stringify(value);
  sessionStorage.removeItem(`kept ${key}`);
  try {
    if (json !== JSON.stringify(initial)) sessionStorage.setItem(`kept ${key}`, json);
  } catch {
    // It is too long for the browser's storage, and lasts until a reload.
  }
  watchers.forEach((watcher) => watcher());
}

/** As `useState`, for a value that JSON can hold. */
export function useKept<T>(key: string, initial: T): [T, (change: T | ((before: T) => T)) => void] {
  return [
    useSyncExternalStore(watch, () => read(key, initial)),
    (change) => write(key, change instanceof Function ? change(read(key, initial)) : change, initial),
  ];
}

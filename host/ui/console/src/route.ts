// Where the user is, kept after the `#` so that Back and a reload work.

import { useSyncExternalStore } from "react";

const navigationListeners = new Set<() => void>();

function watch(watcher: () => void): () => void {
  addEventListener("hashchange", watcher);
  return () => removeEventListener("hashchange", watcher);
}

export function useRoute(): { screen: string | null; item?: string; view?: string } {
  const route = new URLSearchParams(useSyncExternalStore(watch, () => location.hash).slice(1));
  return { screen: route.get("screen"), item: route.get("item") ?? undefined, view: route.get("view") ?? undefined };
}

export function navigate(screen: string, item?: string, view?: string): void {
  const route = new URLSearchParams({ screen });
  if (item !== undefined) route.set("item", item);
  if (view !== undefined) route.set("view", view);
  location.hash = route.toString();
  navigationListeners.forEach((listener) => listener());
}

/** Also tells of going to where the user already is. */
export function onNavigate(listener: () => void): () => void {
  navigationListeners.add(listener);
  return () => navigationListeners.delete(listener);
}

// Where the user is, kept after the `#` so that Back and a reload work.

import { useSyncExternalStore } from "react";

function watch(watcher: () => void): () => void {
  addEventListener("hashchange", watcher);
  return () => removeEventListener("hashchange", watcher);
}

export function useRoute(): { screen: string | null; item?: string } {
  const route = new URLSearchParams(useSyncExternalStore(watch, () => location.hash).slice(1));
  return { screen: route.get("screen"), item: route.get("item") ?? undefined };
}

export function navigate(screen: string, item?: string): void {
  location.hash = new URLSearchParams({ screen, ...(item === undefined ? {} : { item }) }).toString();
}

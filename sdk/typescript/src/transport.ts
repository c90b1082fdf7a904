import type { HotplateError } from "./errors.js";

/** One connection. A frame is JSON text, without a form feed. */
export interface Link {
  send(frame: string): void;
  close(): void;
}

export interface LinkListener {
  frame(text: string): void;
  /** Also for a link that never opened. It may be called more than once. */
  closed(error?: HotplateError): void;
}

/** Starts a connection, which need not take frames until it has delivered the Ack. */
export type Transport = (listener: LinkListener) => Link;

/** The URL of one of the host's routes, from any of its HTTP or WebSocket URLs. */
export function routeOf(url: string, route: string, scheme: "http" | "ws"): string {
  const parts = /^(?:http|ws)(s?:\/\/[^?#@]*?)(?:\/ws)?\/*$/.exec(url);
  if (!parts) throw new TypeError("expected a URL such as http://127.0.0.1:7801, with no credentials or query");
  return `${scheme}${parts[1]}${route}`;
}

import { Client, type ClientOptions } from "./client.js";
import type { Api } from "./protocol.js";
import type { Transport } from "./transport.js";
import { webSocketTransport } from "./websocket.js";

export type { Client, ClientOptions, State } from "./client.js";
export type { CallOptions } from "./connection.js";
export { HotplateError, type ErrorCode } from "./errors.js";
export type { EventOptions, EventStream, Gap, Position } from "./events.js";
export { fromJson, toJson } from "./json.js";
export type { Ack, Api, Event, EventOf } from "./protocol.js";
export type { Link, LinkListener, Transport } from "./transport.js";

/** Connects to a host's HTTP listener, with the standard `fetch` and `WebSocket`. */
export async function connect<A extends Api = Api>(
  url: string,
  options: ClientOptions & { token: string },
): Promise<Client<A>> {
  return Client.open<A>(webSocketTransport(url, options.token.trim()), options);
}

/** Connects over a transport of your own, such as a webview's messages. */
export function connectOver<A extends Api = Api>(
  transport: Transport,
  options: ClientOptions = {},
): Promise<Client<A>> {
  return Client.open<A>(transport, options);
}

import os from "node:os";
import path from "node:path";

import { Client, type ClientOptions } from "../client.js";
import type { Api } from "../protocol.js";
import { transportFor, type TlsOptions } from "./transports.js";

export interface NodeClientOptions extends ClientOptions {
  tls?: TlsOptions;
}

/** Where `hotplate serve` listens, unless a configuration file says otherwise. */
function defaultSocket(): string {
  const { HOTPLATE_SOCKET, ROO_CODE_IPC_SOCKET_PATH, KILO_IPC_SOCKET_PATH, XDG_RUNTIME_DIR } = process.env;
  const directory = XDG_RUNTIME_DIR
    ? path.join(XDG_RUNTIME_DIR, "hotplate")
    : path.join(os.tmpdir(), `hotplate-${process.geteuid?.()}`);
  return HOTPLATE_SOCKET || ROO_CODE_IPC_SOCKET_PATH || KILO_IPC_SOCKET_PATH || path.join(directory, "hotplate.sock");
}

/** Connects to a socket's path, or to any URL that `hotplate serve` prints. */
export async function connect<A extends Api = Api>(
  url: string = defaultSocket(),
  options: NodeClientOptions = {},
): Promise<Client<A>> {
  return Client.open<A>(transportFor(url, options.token?.trim(), options.tls ?? {}), options);
}

import fs from "node:fs";
import net from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";

import WebSocket from "ws";

import { HotplateError, refusal, unreachable } from "../errors.js";
import { commandFrame } from "../protocol.js";
import { routeOf, type Transport } from "../transport.js";

/** A peer that has vanished is probed after this much silence. */
const KEEPALIVE_MS = 60_000;

/** PEM text, as `node:tls` takes it. */
export interface TlsOptions {
  /** The authority to trust, instead of Node's own. */
  ca?: string | Uint8Array;
  /** A client certificate, and its key. */
  cert?: string | Uint8Array;
  key?: string | Uint8Array;
}

function frameTransport(url: string, open: () => net.Socket, greeting?: string): Transport {
  return (listener) => {
    const socket = open().setEncoding("utf8").setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
    let [unfinished, hasHeard] = ["", false];
    socket.on("data", (chunk: string) => {
      const pieces = chunk.split("\f");
      pieces[0] = unfinished + pieces[0];
      unfinished = pieces.pop() ?? "";
      hasHeard = true;
      pieces.forEach((frame) => listener.frame(frame));
    });
    socket.on("error", (error) => listener.closed(hasHeard ? undefined : unreachable(url, error)));
    socket.on("close", () => listener.closed());
    const send = (frame: string): void => void socket.write(`${frame}\f`);
    if (greeting) send(greeting);
    return { send, close: () => (hasHeard ? socket.destroySoon() : socket.destroy()) };
  };
}

function webSocketTransport(url: string, token: string | undefined, secure: TlsOptions): Transport {
  const route = routeOf(url, "/ws", "ws");
  const headers = token === undefined ? undefined : { authorization: `Bearer ${token}` };
  return (listener) => {
    const socket = new WebSocket(route, {
      ...(secure as tls.SecureContextOptions),
      headers,
      maxPayload: 0,
      perMessageDeflate: false,
    });
    let hasOpened = false;
    socket.on("upgrade", (response) => {
      hasOpened = true;
      response.socket.setKeepAlive(true, KEEPALIVE_MS);
    });
    socket.on("unexpected-response", (_, response) => {
      void text(response)
        .catch(() => "")
        .then((body) => listener.closed(refusal(url, response.statusCode ?? 0, body)));
    });
    socket.on("message", (data) => listener.frame((data as Buffer).toString()));
    socket.on("error", (error) => listener.closed(hasOpened ? undefined : unreachable(url, error)));
    socket.on("close", () => listener.closed());
    return { send: (frame) => socket.send(frame), close: () => socket.close() };
  };
}

function openUnix(path: string): net.Socket {
  // Prompts and keys must not go to whoever got to a shared directory first.
  const owner = fs.statSync(path, { throwIfNoEntry: false })?.uid;
  if (owner !== undefined && owner !== process.getuid?.())
    throw new HotplateError({ code: "forbidden", message: `${path} belongs to another user` });
  return net.connect({ path });
}

/** What `connect` uses. It carries frames unread, as when they are passed on to a webview. */
export function transportFor(url: string, token?: string, secure: TlsOptions = {}): Transport {
  const scheme = /^(\w+):\/\//.exec(url)?.[1];
  if (scheme === undefined || scheme === "unix")
    return frameTransport(url, () => openUnix(url.replace(/^unix:\/\//, "")));
  if (scheme !== "tcp" && scheme !== "tls") return webSocketTransport(url, token, secure);
  const { hostname, port } = new URL(url);
  if (!port) throw new TypeError(`${url} has no port`);
  const place = { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) };
  const servername = net.isIP(place.host) ? undefined : place.host;
  const open = (): net.Socket =>
    scheme === "tls"
      ? tls.connect({ ...(secure as tls.SecureContextOptions), ...place, servername })
      : net.connect(place);
  // Without a token, a listener that needs one refuses the second at once.
  return frameTransport(
    url,
    open,
    token === undefined ? commandFrame("Subscribe", { events: [] }) : commandFrame("Authenticate", { token }),
  );
}

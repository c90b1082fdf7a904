// The socket to the worker. host/scripts/src/lines.rs describes what passes over it.

import { Socket } from "node:net";

import { fromJson, toJson } from "./json.js";
import { registry } from "./registry.js";
import { HotplateError } from "./values.js";

/** @type {Socket | undefined} */
let socket;
let requests = 0;
/** @type {Map<number, { resolve: (value: any) => void, reject: (error: Error) => void }>} */
const waiting = new Map();

/**
 * `receive` gets the messages that are not answers. The process ends when the worker has gone.
 * @param {number} fd @param {(word: string, number: number, other: number, value: any) => void} receive
 */
export function open(fd, receive) {
  let unfinished = "";
  socket = new Socket({ fd }).setEncoding("utf8");
  socket.on("close", () => process.exit(1)).on("error", () => {});
  socket.on("data", (/** @type {string} */ text) => {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const [word, number, other, value] = fromJson(line);
      if (word === "ok") waiting.get(number)?.resolve(value);
      else if (word === "error") waiting.get(number)?.reject(new HotplateError(value.code, value.message, value));
      else receive(word, number, other, value);
      if (word === "ok" || word === "error") waiting.delete(number);
    }
  });
}

export const isOpen = () => socket !== undefined;

/** @param {string} word @param {number} [number] @param {number} [other] @param {unknown} [value] */
export function send(word, number = 0, other = 0, value = null) {
  if (!socket) throw new Error("only a host can run a plugin; see `hotplate dev`, or hotplate/testing");
  socket.write(`["${word}",${number},${other},${toJson(value)}]\n`);
}

/** @param {number} run @param {object} request @returns {Promise<any>} */
export function ask(run, request) {
  return new Promise((resolve, reject) => {
    send("ask", ++requests, run, request);
    waiting.set(requests, { resolve, reject });
  });
}

/** @param {string} message */
export function withoutSecrets(message) {
  // A shorter one would match ordinary text.
  return registry.secrets.reduce((text, secret) => (secret.length >= 8 ? text.replaceAll(secret, "[redacted]") : text), message);
}

/** @param {"error" | "warn"} level @param {string} message */
export function log(level, message) {
  send("log", 0, 0, { level, message: withoutSecrets(message) });
}

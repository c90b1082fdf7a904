// A test's connection to its host.

import { EventEmitter, once } from "node:events";

import { fromJson, toJson } from "./json.js";
import { HotplateError } from "./values.js";

/** @import { Socket } from "node:net" */
/** @import { Event } from "./index.js" */
/** @typedef {{ onProgress?: (value: any) => void, directory?: string }} CallOptions */

/** @param {EventEmitter} emitter @param {string} name @param {string} what @param {number} timeoutMs */
export async function next(emitter, name, what, timeoutMs) {
  const timedOut = () => Promise.reject(new Error(`${what} did not come in ${timeoutMs} ms`));
  return (await once(emitter, name, { signal: AbortSignal.timeout(timeoutMs) }).catch(timedOut))[0];
}

export class Connection {
  #socket;
  #timeoutMs;
  #frames = new EventEmitter().setMaxListeners(0);
  #calls = 0;

  /** @param {Socket} socket @param {number} timeoutMs @param {(event: Event) => void} onEvent */
  constructor(socket, timeoutMs, onEvent) {
    this.#socket = socket;
    this.#timeoutMs = timeoutMs;
    let unread = "";
    socket.setEncoding("utf8").on("data", (text) => {
      const frames = (unread + text).split("\f");
      unread = frames.pop() ?? "";
      for (const { type, data } of frames.map(fromJson)) {
        if (data.type === "TaskEvent") onEvent({ name: data.data.eventName, payload: data.data.payload, subject: data.subject });
        else this.#frames.emit(`${type} ${data.requestId}`, data);
      }
    });
    const error = { code: "unavailable", message: "the host has gone" };
    const replies = () => this.#frames.eventNames().filter((name) => String(name).startsWith("reply "));
    socket.on("error", () => {}).on("close", () => replies().forEach((name) => this.#frames.emit(name, { error })));
  }

  /** @param {string} commandName @param {unknown} [data] @param {CallOptions} [options] */
  async call(commandName, data, { onProgress, directory } = {}) {
    if (this.#socket.destroyed) throw new HotplateError("unavailable", "the host has gone");
    const requestId = ++this.#calls;
    this.#frames.on(`progress ${requestId}`, ({ value }) => onProgress?.(value));
    this.#socket.write(`{"type":"TaskCommand","data":${toJson({ commandName, data, requestId, directory })}}\f`);
    const { result, error } = await next(this.#frames, `reply ${requestId}`, `the answer of ${commandName}`, this.#timeoutMs);
    if (error) throw new HotplateError(error.code, error.message, error);
    return result;
  }

  close() {
    this.#socket.destroy();
  }
}

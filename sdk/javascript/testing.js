// A real host for a plugin's tests. testing.d.ts documents it.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

import { fromJson, toJson } from "./json.js";
import { HotplateError } from "./values.js";

/** @import { Event } from "./index.js" */

const FLAGS = "--config config.toml --socket socket --data-dir data serve --role private --workspace work --plugin-dir plugins";

export class Host {
  #home;
  #timeoutMs;
  #process;
  #ended;
  #socket = new Socket();
  #frames = new EventEmitter().setMaxListeners(0);
  #calls = 0;
  /** @type {Event[]} */
  #events = [];

  /** @param {(string | URL)[]} plugins @param {{ config?: string, timeoutMs?: number }} [options] */
  static async start(plugins, { config = "", timeoutMs = 60_000 } = {}) {
    const host = new Host(plugins.map((plugin) => realpathSync(plugin)), config, timeoutMs);
    try {
      if (!(await Promise.race([once(host.#process.stdout, "data"), host.#ended])))
        throw new Error("the host did not start; its log says why");
      await once(host.#socket.connect(join(host.#home, "socket")), "connect");
      await host.call("Subscribe", { events: ["*"] });
      for (const { error } of await host.call("ListPlugins")) if (error) throw new Error(error);
      return host;
    } catch (error) {
      await host.close();
      throw error;
    }
  }

  /** @param {string[]} plugins @param {string} config @param {number} timeoutMs */
  constructor(plugins, config, timeoutMs) {
    const home = (this.#home = realpathSync(mkdtempSync(join(tmpdir(), "hotplate-test-"))));
    this.#timeoutMs = timeoutMs;
    this.workspace = join(home, "work");
    for (const directory of [this.workspace, join(home, "plugins")]) mkdirSync(directory, { mode: 0o700 });
    for (const plugin of plugins) symlinkSync(plugin, join(home, "plugins", basename(plugin)));
    writeFileSync(join(home, "config.toml"), config);
    // The user's own configuration has no part in a test.
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HOTPLATE_"));
    const env = { ...Object.fromEntries(inherited), XDG_CONFIG_HOME: home };
    this.#process = spawn("hotplate", FLAGS.split(" "), { cwd: home, env, stdio: ["pipe", "pipe", "inherit"] });
    this.#ended = once(this.#process, "exit").then(() => undefined);
    let unread = "";
    this.#socket.setEncoding("utf8").on("data", (text) => {
      const frames = (unread + text).split("\f");
      unread = frames.pop() ?? "";
      frames.forEach((frame) => this.#receive(fromJson(frame)));
    });
  }

  /** @param {{ type: string, data: any }} frame */
  #receive({ type, data }) {
    if (data.type !== "TaskEvent") return void this.#frames.emit(`${type} ${data.requestId}`, data);
    this.#events.push({ name: data.data.eventName, payload: data.data.payload, subject: data.subject });
    this.#frames.emit("event");
  }

  /** @param {string} frame @param {string} what @param {AbortSignal} signal */
  async #next(frame, what, signal) {
    const timedOut = () => Promise.reject(new Error(`${what} did not come in ${this.#timeoutMs} ms`));
    return (await once(this.#frames, frame, { signal }).catch(timedOut))[0];
  }

  /** @param {string} commandName @param {unknown} [data] @param {{ onProgress?: (value: any) => void }} [options] */
  async call(commandName, data, { onProgress } = {}) {
    const requestId = ++this.#calls;
    this.#frames.on(`progress ${requestId}`, ({ value }) => onProgress?.(value));
    this.#socket.write(`{"type":"TaskCommand","data":${toJson({ commandName, data, requestId })}}\f`);
    const signal = AbortSignal.timeout(this.#timeoutMs);
    const { result, error } = await this.#next(`reply ${requestId}`, `the answer of ${commandName}`, signal);
    if (error) throw new HotplateError(error.code, error.message, error);
    return result;
  }

  /** @param {string} name */
  async event(name) {
    const signal = AbortSignal.timeout(this.#timeoutMs);
    for (;;) {
      const index = this.#events.findIndex((event) => event.name === name);
      if (index >= 0) return this.#events.splice(index, 1)[0];
      await this.#next("event", `the event ${name}`, signal);
    }
  }

  async close() {
    this.#socket.destroy();
    // It stops when its input closes, so it also ends with a test that is killed.
    this.#process.stdin.destroy();
    await this.#ended.catch(() => {});
    rmSync(this.#home, { recursive: true, force: true });
  }
}

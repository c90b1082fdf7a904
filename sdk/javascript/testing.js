// A real host for a plugin's tests. testing.d.ts documents it.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";

import { toJson } from "./json.js";
import { milliseconds } from "./options.js";
import { Connection, next } from "./test-link.js";
import { HotplateError } from "./values.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Event } from "./index.js" */
/** @import { CallOptions } from "./test-link.js" */
/** @import * as api from "./testing.js" */
/** @typedef {{ id: string, command: string, data: any, directory: string }} StoodInFor */

const FLAGS = "--config config.toml --socket socket --data-dir data serve --role test --workspace work --plugin-dir plugins";
const LISTENERS = "--tcp 127.0.0.1:0 --http 127.0.0.1:0";
const BETWEEN_LOOKS_MS = 5;

export class Host {
  url = "";
  #home;
  #timeoutMs;
  /** @type {NodeJS.ProcessEnv} */
  #env;
  #aheadMs = 0;
  #port = 0;
  /** @type {{ process: ChildProcess, ended: Promise<unknown> } | undefined} */
  #running;
  /** The first is the host's own user's. @type {Connection[]} */
  #connections = [];
  /** @type {Event[]} */
  #events = [];
  #arrivals = new EventEmitter().setMaxListeners(0);
  /** @type {Map<string, (call: StoodInFor) => unknown>} */
  #standIns = new Map();

  /** @param {(string | URL)[]} plugins @param {api.HostOptions} [options] */
  static async start(plugins, options = {}) {
    const host = new Host(plugins.map((plugin) => realpathSync(plugin)), options);
    await host.#start();
    return host;
  }

  /** @param {string[]} plugins @param {api.HostOptions} options */
  constructor(plugins, { config = "", timeoutMs = 60_000, agent }) {
    const home = (this.#home = realpathSync(mkdtempSync(join(tmpdir(), "hotplate-test-"))));
    this.#timeoutMs = timeoutMs;
    this.workspace = join(home, "work");
    for (const directory of [this.workspace, join(home, "plugins")]) mkdirSync(directory, { mode: 0o700 });
    for (const plugin of plugins) symlinkSync(plugin, join(home, "plugins", basename(plugin)));
    writeFileSync(join(home, "config.toml"), config);
    // The user's own configuration has no part in a test.
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HOTPLATE_"));
    this.#env = { ...Object.fromEntries(inherited), XDG_CONFIG_HOME: home };
    if (agent) {
      this.#env.HOTPLATE_PLUGINS__ACP__ENABLED = "false";
      this.#standIns.set("runners.default", () => "scripted");
      this.#standIns.set("runner.scripted", async ({ data: { prompt, taskId, outputSchema }, directory }) => {
        const answer = await agent({ prompt, directory, taskId });
        return { answer: typeof answer === "string" && !outputSchema ? answer : toJson(answer ?? null) };
      });
    }
    this.#listStandIns();
  }

  async #start() {
    const flags = `${FLAGS} ${LISTENERS} --ahead-ms ${this.#aheadMs}`.split(" ");
    const child = spawn("hotplate", flags, { cwd: this.#home, env: this.#env, stdio: ["pipe", "pipe", "inherit"] });
    const ended = once(child, "exit");
    this.#running = { process: child, ended: ended.catch(() => {}) };
    try {
      const listeners = await Promise.race([text(child.stdout), ended.then(() => "")]);
      if (!listeners) throw new Error("the host did not start; its log says why");
      this.url = listeners.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0] ?? "";
      this.#port = Number(listeners.match(/tcp:\/\/127\.0\.0\.1:(\d+)/)?.[1]);
      this.#connections = [new Connection(connect(join(this.#home, "socket")), this.#timeoutMs, (event) => this.#hear(event))];
      await this.call("Subscribe", { events: ["*"] });
      await this.call("test.ready");
      for (const { error } of await this.call("ListPlugins")) if (error) throw new Error(error);
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** @param {string} command @param {unknown} [data] @param {CallOptions} [options] */
  async call(command, data, options) {
    const [own] = this.#connections;
    if (!own) throw new Error("the host has been closed");
    return own.call(command, data, options);
  }

  /** @param {string} name */
  async event(name) {
    for (;;) {
      const index = this.#events.findIndex((event) => event.name === name);
      if (index >= 0) return this.#events.splice(index, 1)[0];
      await next(this.#arrivals, `event ${name}`, `the event ${name}`, this.#timeoutMs);
    }
  }

  /** @param {string} path @returns {api.Guest} */
  inDirectory(path) {
    const directory = this.#makeDirectory(path);
    return { call: (command, data, options) => this.call(command, data, { ...options, directory }) };
  }

  /** @param {api.TokenScope} [scope] @returns {Promise<api.Guest>} */
  async withToken({ directories, ...scope } = {}) {
    const name = `test-${(await this.call("ListTokens")).length + 1}`;
    const { token } = await this.call("CreateToken", { name, ...scope, directories: directories?.map((path) => this.#makeDirectory(path)) });
    const connection = new Connection(connect(this.#port, "127.0.0.1"), this.#timeoutMs, () => {});
    this.#connections.push(connection);
    await connection.call("Authenticate", { token });
    return connection;
  }

  /** @param {string} path */
  #makeDirectory(path) {
    const directory = resolve(this.workspace, path);
    mkdirSync(directory, { recursive: true });
    return directory;
  }

  /** @param {string} command @param {(data: any) => unknown} handler */
  async standIn(command, handler) {
    const isNew = !this.#standIns.has(command);
    this.#standIns.set(command, ({ data }) => handler(data));
    if (!isNew) return;
    this.#listStandIns();
    await this.call("ReloadPlugin", { name: "test_stand_ins" });
  }

  #listStandIns() {
    writeFileSync(join(this.#home, "stand-ins-1.json"), JSON.stringify([...this.#standIns.keys()]));
  }

  /** @param {Event} event */
  #hear(event) {
    if (event.name === "test.called") return void this.#serve(event.payload);
    this.#events.push(event);
    this.#arrivals.emit(`event ${event.name}`);
  }

  /** @param {StoodInFor} call */
  async #serve(call) {
    let answer;
    try {
      toJson((answer = { result: await this.#standIns.get(call.command)?.(call) }));
    } catch (error) {
      answer = { error: error instanceof HotplateError ? { code: error.code, message: error.message } : { code: "failed", message: String(error) } };
    }
    // The host may have been stopped meanwhile.
    await this.call("test.answer", { id: call.id, ...answer }).catch(() => {});
  }

  /** @param {number} ms */
  async advance(ms) {
    let step = { leftMs: milliseconds(ms), finished: false };
    this.#aheadMs += step.leftMs;
    while (!(step = await this.call("AdvanceTestClock", { ms: step.leftMs })).finished) await pause(1);
  }

  /** @param {{ runId: string }} started */
  wait({ runId }) {
    return this.call("WaitWorkflowRun", { runId, orWaiting: true });
  }

  /** @param {{ runId: string }} started @param {{ approve: boolean, text?: string }} answer */
  async answer({ runId }, answer) {
    for (const deadline = Date.now() + this.#timeoutMs; ; await pause(BETWEEN_LOOKS_MS)) {
      /** @type {{ status: string, steps: { status: string, ask?: { askId: string, answer?: object } }[] }} */
      const run = await this.call("GetWorkflowRun", { runId });
      const ask = run.steps.find(({ status, ask }) => status === "waiting" && ask && !ask.answer)?.ask;
      if (ask) return this.call("AnswerWorkflowRun", { runId, ...answer, askId: ask.askId }).then(() => ask);
      if (!["running", "waiting"].includes(run.status) || Date.now() > deadline) throw new Error(`the run asks nothing: ${toJson(run)}`);
    }
  }

  /** @param {{ crash?: boolean, downtimeMs?: number }} [options] */
  async restart({ crash = false, downtimeMs } = {}) {
    this.#running?.process.kill(crash ? "SIGKILL" : "SIGTERM");
    await this.#running?.ended;
    await this.#stop();
    this.#aheadMs += downtimeMs ? milliseconds(downtimeMs) : 0;
    await this.#start();
  }

  async #stop() {
    // It stops at once when its input closes, so it also ends with a test that is killed.
    this.#running?.process.stdin?.destroy();
    this.#connections.splice(0).forEach((connection) => connection.close());
    await this.#running?.ended;
  }

  async close() {
    await this.#stop();
    rmSync(this.#home, { recursive: true, force: true });
  }
}

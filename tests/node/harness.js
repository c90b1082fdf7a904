// A real host in a temporary home, and a client that behaves as Roo Code's does.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";

import { ipcMessageSchema } from "@roo-code/types";
import { IPCModule } from "node-ipc";

export const root = path.resolve(import.meta.dirname, "../..");
export const artifacts = path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "debug");
export const executable = path.join(artifacts, "hotplate");

// Only reached by a test that is failing.
const PATIENCE_MS = 120_000;

// A host refuses libraries that the group can write.
process.umask(0o022);

export class Sandbox {
  #cleanups = [];

  constructor(t, plugins, config = "") {
    this.root = fs.realpathSync(fs.mkdtempSync("/tmp/hp"));
    this.socket = this.path("roo.sock");
    this.env = { HOME: this.path("home"), XDG_RUNTIME_DIR: this.root, PATH: "/usr/bin:/bin", ROO_CODE_IPC_SOCKET_PATH: this.socket };
    this.log = "";
    for (const directory of ["home", "work", "plugins"]) fs.mkdirSync(this.path(directory));
    for (const plugin of plugins) {
      const library = `libhotplate_${plugin}.so`;
      this.write(`plugins/${library}`, fs.readFileSync(path.join(artifacts, library)));
    }
    this.write("config.toml", `builtins = false\nplugin_dirs = ["plugins"]\n${config}`);
    t.after(async () => {
      const outcomes = [];
      for (const cleanup of this.#cleanups.reverse()) outcomes.push(...(await Promise.allSettled([cleanup()])));
      fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 10 });
      for (const { reason } of outcomes) assert.ifError(reason);
    });
  }

  path(...names) {
    return path.join(this.root, ...names);
  }

  write(name, content = "") {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
  }

  /** Runs `cleanup` at the end of the test. */
  defer(cleanup) {
    this.#cleanups.push(async () => cleanup());
  }

  /** Starts `hotplate`, which is stopped at the end of the test. */
  hotplate(args, env = {}, program = executable) {
    const child = spawn(program, ["--config", this.path("config.toml"), ...args], {
      cwd: this.path("work"),
      env: { ...this.env, ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    child.stderr.on("data", (text) => (this.log += text));
    child.exited = once(child, "close").then(([code]) => code);
    this.defer(async () => {
      child.kill();
      await child.exited;
    });
    return child;
  }

  /** The host has `urls`, by their schemes. */
  async serve(env) {
    const host = Object.assign(this.hotplate(["serve"], env), { urls: {} });
    for await (const line of readline.createInterface(host.stdout)) {
      const [, url, scheme] = /^listening on ((\w+):.*)/.exec(line);
      host.urls[scheme] = url;
      if (scheme === "unix") break;
    }
    host.stdout.resume();
    assert.equal(host.urls.unix, `unix://${this.socket}`, this.log);
    return host;
  }

  /** To the socket, or to a `url` over TCP or TLS. */
  async connect(remote) {
    const client = new RooClient(this, remote);
    this.defer(() => client.close());
    await client.until(() => client.ack);
    return client;
  }
}

/** `say:text` for a message, with `+` while it is partial and `.` on its closing update. */
export function label({ eventName, payload }) {
  if (eventName !== "message") return eventName;
  const { type, partial, [payload[0].message.type]: kind } = payload[0].message;
  return `${type}:${kind}${{ true: "+", false: "." }[partial] ?? ""}`;
}

/** The labels of `events`, with a run of updates to one message counted once. */
export function labels(events) {
  return events.map(label).filter((name, index, all) => !name.endsWith("+") || name !== all[index - 1]);
}

/** The final text of each message of one kind. */
export function texts(events, kind) {
  return events.filter((event) => [kind, `${kind}.`].includes(label(event))).map((event) => event.payload[0].message.text);
}

class RooClient {
  /** Every event so far, as Roo Code's schema has parsed it. */
  events = [];
  #changes = new EventEmitter();
  #invalid = [];
  #replies = new Map();
  #ipc = new IPCModule();
  #taken = 0;
  #lastId = 0;
  #sandbox;

  constructor(sandbox, { url, token } = {}) {
    this.#sandbox = sandbox;
    Object.assign(this.#ipc.config, { silent: true, retry: 20 });
    if (url?.startsWith("tls:")) this.#ipc.config.tls = { trustedConnections: [sandbox.path("cert.pem")] };
    const [method, ...place] = url ? ["connectToNet", "127.0.0.1", Number(new URL(url).port)] : ["connectTo", sandbox.socket];
    this.#ipc[method]("hotplate", ...place, () => {
      if (token) this.#ipc.of.hotplate.on("connect", () => this.send("Authenticate", { token }));
      this.#ipc.of.hotplate.on("message", (frame) => this.#receive(frame));
      this.#ipc.of.hotplate.on("reply", (reply) => {
        this.#replies.set(reply.requestId, reply);
        this.#changes.emit("change");
      });
    });
  }

  #receive(frame) {
    const parsed = ipcMessageSchema.safeParse(frame);
    if (!parsed.success) this.#invalid.push({ frame, issues: parsed.error.issues });
    else if (parsed.data.type === "Ack") this.ack = parsed.data.data;
    else this.events.push(parsed.data.data);
    this.#changes.emit("change");
  }

  #emit(data) {
    this.#ipc.of.hotplate.emit("message", { type: "TaskCommand", origin: "client", clientId: this.ack?.clientId, data });
  }

  /** Sends a command exactly as Roo Code's client does. */
  send(commandName, data) {
    this.#emit({ commandName, data });
  }

  /** Sends a command with a request id, and returns its reply. */
  call(commandName, data) {
    const requestId = ++this.#lastId;
    this.#emit({ commandName, data, requestId });
    return this.until(() => this.#replies.get(requestId));
  }

  /** The result of a call that must succeed. */
  ok = async (commandName, data) => {
    const { result, error } = await this.call(commandName, data);
    assert.ifError(error);
    return result;
  };

  async until(look) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    for (;;) {
      assert.deepEqual(this.#invalid, [], "a frame failed Roo Code's schema");
      const found = look();
      if (found) return found;
      await once(this.#changes, "change", { signal }).catch(() => {
        const seen = JSON.stringify(this.events.slice(this.#taken)).slice(-3000);
        assert.fail(`gave up waiting; unread events: ${seen}\nlog: ${this.#sandbox.log.slice(-3000)}`);
      });
    }
  }

  /** The unread events up to and including the first with one of these labels. */
  async take(...wanted) {
    const end = await this.until(() => this.events.findIndex((event, at) => at >= this.#taken && wanted.includes(label(event))) + 1);
    return this.events.slice(this.#taken, (this.#taken = end));
  }

  close() {
    this.#ipc.disconnect("hotplate");
    assert.deepEqual(this.#invalid, [], "a frame failed Roo Code's schema");
  }
}

export const STARTS = ["taskCreated", "taskFocused", "say:text", "taskStarted"];
export const CONTINUES = ["taskAskResponded", "say:user_feedback", "taskStarted"];
export const ENDS_WELL = ["say:completion_result+", "say:completion_result.", "taskCompleted", "ask:completion_result", "taskIdle"];
export const IS_CANCELLED = ["taskAborted", "ask:resume_task", "taskResumable"];

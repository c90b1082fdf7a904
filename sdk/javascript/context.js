// A handler's access to its caller and to the host. index.d.ts documents it.

import { ask } from "./link.js";
import { registry } from "./registry.js";
import { HotplateError } from "./values.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import * as api from "./index.js" */
/** @typedef {{ token?: string, plugin?: string, grants: string[], directories?: string[] }} Access */
/** @typedef {{ directory: string, client?: string, access?: Access, idempotencyKey?: string }} RawCaller */
/** @typedef {(op: string, fields: object) => Promise<any>} Asker */

/** One run of one handler. */
export class Execution {
  /** @type {AbortController | undefined} */
  #controller;
  isCancelled = false;
  /** The processes that a job has started, until they exit. @type {Set<ChildProcess> | undefined} */
  children;

  /** @param {number} number @param {string | undefined} key */
  constructor(number, key) {
    this.number = number;
    this.key = key;
  }

  /** Made at its first use, since that takes longer than most calls. */
  get signal() {
    return (this.#controller ??= new AbortController()).signal;
  }

  cancel() {
    this.isCancelled = true;
    const reason = new HotplateError("cancelled", this.key === undefined ? "the call has ended" : "the job was cancelled");
    (this.#controller ??= new AbortController()).abort(reason);
  }
}

/** @param {Asker} ask @param {"store" | "memory"} space @returns {api.Store} */
function storeOf(ask, space) {
  /** @type {api.Store["commit"]} */
  const commit = async ({ put = {}, delete: keys = [] }) => {
    const entries = Object.entries(put).map(([key, value]) => [key, value ?? null]);
    await ask("commit", { space, put: Object.fromEntries(entries), delete: keys });
  };
  return {
    commit,
    get: async (key) => (await ask("get", { space, key }))?.value,
    put: (key, value) => commit({ put: { [key]: value } }),
    delete: (key) => commit({ delete: [key] }),
    scan: async (prefix = "", range = {}) => new Map(await ask("scan", { space, prefix, reverse: false, ...range })),
    async update(key, change) {
      for (;;) {
        const entry = await ask("get", { space, key });
        const value = await change(entry?.value);
        if (await ask("replace", { space, key, value: value ?? null, revision: entry?.revision })) return value;
      }
    },
  };
}

/** @param {Asker} ask @param {string} kind @param {string} key @returns {api.Job} */
function jobAt(ask, kind, key) {
  /** @param {string} how */
  const order = (how) => (/** @type {unknown} */ data = null) => ask("job", { how, kind, key, data });
  return {
    run: order("run"),
    start: order("start"),
    send: order("send"),
    follow: order("follow"),
    cancel: order("cancel"),
    isRunning: order("find"),
  };
}

/**
 * Its methods are bound, so that a handler may take them out of it.
 * @implements {api.Context}
 */
export class Context {
  #run;
  #caller;

  /** @param {Execution} run @param {RawCaller} caller */
  constructor(run, caller) {
    this.#run = run;
    this.#caller = caller;
    this.key = run.key;
  }

  /** @type {Asker} */
  #ask = (op, fields) => ask(this.#run.number, { ...fields, op, caller: this.#caller });

  get caller() {
    const { directory, client, access, idempotencyKey } = this.#caller;
    return { directory, client, token: access?.token, task: access?.plugin?.match(/^agent of (.*)/)?.[1], idempotencyKey };
  }

  /** Asks the plugin that has made this call. @param {Context} context @param {unknown} question */
  static askCaller(context, question) {
    return context.#ask("ask", { question });
  }

  /** For a step, which may be repeated. @param {Context} context @param {string} idempotencyKey */
  static forStep(context, idempotencyKey) {
    const execution = new Execution(context.#run.number, undefined);
    return { execution, context: new Context(execution, { ...context.#caller, idempotencyKey }) };
  }

  get stopping() {
    return registry.stopping.signal;
  }

  get isPrivateHost() {
    return registry.isPrivateHost;
  }

  get signal() {
    return this.#run.signal;
  }

  get store() {
    return storeOf(this.#ask, "store");
  }

  get memory() {
    return storeOf(this.#ask, "memory");
  }

  /** @type {api.Context["job"]} */
  job = (kind, key) => jobAt(this.#ask, kind, key);

  /** @type {api.Context["call"]} */
  call = (command, data = null) => this.#ask("call", { command, data });

  /** @type {api.Context["progress"]} */
  progress = (value = null) => this.#ask("progress", { value });

  /** @type {api.Context["publish"]} */
  publish = (name, payload = null, { subject } = {}) => this.#ask("publish", { name, payload, subject });

  /** @param {string} path */
  enter = async (path) => /** @type {this} */ (new Context(this.#run, await this.#ask("enter", { path })));

  /** @type {api.Context["directoryOf"]} */
  directoryOf = (attempt) => this.#ask("locate", { attempt });

  // The host could answer these two, but a check whose `await` was forgotten would then let everyone in.

  /** @type {api.Context["require"]} */
  require = (grant, what = "this") => {
    const grants = this.#caller.access?.grants;
    if (grants && !grants.includes(grant) && !grants.includes("admin"))
      throw new HotplateError("forbidden", `${what} needs the grant \`${grant}\`, which the caller lacks`);
  };

  /** @type {api.Context["mayEnter"]} */
  mayEnter = (directory) =>
    this.#caller.access?.directories?.some((root) => `${directory}/`.startsWith(root.replace(/\/?$/, "/"))) ?? true;
}

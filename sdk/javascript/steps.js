// A workflow's steps. The `workflows` plugin decides what each does, and this asks it, as sdk/workflow/src/wire.rs says.

import { AsyncLocalStorage } from "node:async_hooks";
import { setMaxListeners } from "node:events";

import { Context } from "./context.js";
import { failureOf } from "./failures.js";
import { toJson } from "./json.js";
import { expect, milliseconds, refuseOptions } from "./options.js";
import { registry } from "./registry.js";
import { check, describe } from "./schemas.js";
import { Turns } from "./turns.js";
import { HotplateError } from "./values.js";

/** @import * as api from "./index.js" */
/** @typedef {{ kind: string, timeoutMs?: number } & Record<string, unknown>} Request */
/** @typedef {(context: Context) => unknown} Work */

export class StepFailed extends HotplateError {
  /** @param {{ code: api.ErrorCode, message: string, path?: string }} failure */
  constructor({ code, message, path }) {
    super(code, message);
    this.step = path;
  }
}

export class Rejected extends StepFailed {}

/** The step that is running. @type {AsyncLocalStorage<{ pass: Pass, context: Context }>} */
const inStep = new AsyncLocalStorage();
/** No `catch` or `finally` runs for it. Each is new, so that it can be collected with those who wait for it. */
const never = () => new Promise(() => {});

/** @param {unknown} error @returns {string | undefined} */
const failedStep = (error) => (error instanceof StepFailed ? error.step : error instanceof Error ? failedStep(error.cause) : undefined);

/** One time through a workflow's function. */
export class Pass {
  #results;
  /** @type {Map<string, number>} */
  #uses = new Map();
  #taken = new Set();
  /** Used while another step was under way. Which use comes first may then differ from one pass to the next. */
  #sideBySide = new Set();
  #unsettled = new Set();
  #suspended = 0;
  #hasSuspendedTask = false;
  #turns;
  #sawNewerCode = false;
  /** What the function has come to, once it has. @type {object | undefined} */
  #ending;
  #hasEnded = false;
  /** @type {(ending: object) => void} */
  #end = () => {};

  /** @param {Context} context @param {{ runId: string, results: Record<string, unknown>, order: string[] }} data */
  constructor(context, { runId, results, order }) {
    this.context = context;
    this.id = runId;
    this.#results = results;
    this.#turns = new Turns(order);
  }

  /** @param {() => unknown} workflow @returns {Promise<object>} */
  drive(workflow) {
    // Each step that is running listens to it.
    setMaxListeners(0, this.context.signal);
    const attempt = async () => {
      try {
        const result = (await workflow()) ?? null;
        toJson(result);
        this.#ending = { ending: "completed", result };
      } catch (error) {
        this.#ending = { ending: "failed", error: failureOf(error), step: failedStep(error) };
      }
      this.#endIfIdle();
    };
    return new Promise((resolve) => {
      this.#end = resolve;
      void attempt();
    });
  }

  /** A step that is still running is waited for, so that its result is stored. */
  #endIfIdle() {
    if (this.#unsettled.size > this.#suspended || !(this.#ending || this.#suspended)) return;
    this.#hasEnded = true;
    // So is a task, in case an `await` is missing. An approval or a sleep that has lost a race is withdrawn.
    const isDone = this.#ending && !("result" in this.#ending && this.#hasSuspendedTask);
    this.#end(isDone && this.#ending ? this.#ending : { ending: "suspended", again: this.#sawNewerCode });
  }

  /** @param {string} given */
  #count(given) {
    expect(typeof given === "string", 'run.step("announce", () => post(text)), with the name first');
    if (inStep.getStore()?.pass === this) throw new Error(`the step \`${given}\` is inside another step`);
    if (this.#unsettled.size > 0) for (const name of [...this.#unsettled, given]) this.#sideBySide.add(name);
    let count = this.#uses.get(given) ?? 0;
    if (count > 0 && this.#sideBySide.has(given))
      throw new Error(`steps that run side by side need names of their own, and \`${given}\` is used twice`);
    let name;
    do name = ++count === 1 ? given : `${given}#${count}`;
    while (this.#taken.has(name));
    this.#uses.set(given, count);
    this.#taken.add(name);
    return name;
  }

  /**
   * @param {string} given @param {Request} request @param {(result: any) => unknown} read @param {Work} [work]
   * @returns {Promise<any>}
   */
  async take(given, request, read, work = () => null) {
    if (this.#hasEnded || (this.#ending && "error" in this.#ending)) return never();
    const name = this.#count(given);
    this.#unsettled.add(given);
    let isSuspended = false;
    try {
      const done = await this.#turns.inOrder(name, this.#outcome(name, request, work));
      isSuspended = !done;
      this.#hasSuspendedTask ||= isSuspended && !["approve", "sleep"].includes(request.kind);
      if (done) return await this.#read(name, () => read(done.result));
    } finally {
      if (isSuspended) this.#suspended++;
      else this.#unsettled.delete(given);
      // A branch whose step has just ended may be about to begin its next.
      if (this.#suspended || this.#ending) setImmediate(() => this.#endIfIdle());
    }
    return never();
  }

  /** @param {string} name @param {() => unknown} read */
  async #read(name, read) {
    try {
      return await read();
    } catch (error) {
      const problem = error instanceof Error ? error.message : String(error);
      throw new HotplateError("failed", `the stored result of the step \`${name}\` does not fit its type: ${problem}`);
    }
  }

  /** @param {unknown} question */
  async ask(question) {
    try {
      return await Context.askCaller(this.context, question);
    } catch (error) {
      const isCutOff = error instanceof HotplateError && ["cancelled", "unavailable", "plugin_crashed"].includes(error.code);
      if (isCutOff) return { verdict: "suspend" };
      throw error;
    }
  }

  /**
   * Nothing if it must wait.
   * @param {string} name @param {Request} request @param {Work} work @returns {Promise<{ result: unknown } | undefined>}
   */
  async #outcome(name, request, work) {
    const key = `${request.kind}:${name}`;
    if (key in this.#results) return { result: this.#results[key] };
    if (registry.isRetiring) return void (this.#sawNewerCode = true);
    for (;;) {
      let answer = await this.ask({ begin: { name, ...request } });
      if (answer.verdict === "run") answer = await this.#attempt(name, request.timeoutMs, work);
      if (answer.verdict === "done") return answer;
      if (answer.verdict === "failed") throw new (answer.error.reason === "rejected" ? Rejected : StepFailed)(answer.error);
      if (answer.verdict !== "again") return undefined;
    }
  }

  /** @param {string} name @param {number | undefined} timeoutMs @param {Work} work */
  async #attempt(name, timeoutMs, work) {
    const { context, execution } = Context.forStep(this.context, `${this.id}/${name}`);
    const stop = () => execution.cancel();
    let timer;
    let hasRun = false;
    const timedOut = new Promise((_, reject) => {
      const expire = () => (reject(new HotplateError("timeout", "it took longer than its timeout")), stop());
      if (timeoutMs) timer = setTimeout(expire, Math.min(timeoutMs, 2 ** 31 - 1));
    });
    this.context.signal.addEventListener("abort", stop);
    try {
      const result = await Promise.race([inStep.run({ pass: this, context }, work, context), timedOut]);
      hasRun = true;
      toJson(result ?? null);
      return await this.ask({ finish: { name, result } });
    } catch (error) {
      return await this.ask({ finish: { name, error: failureOf(error, execution), isFinal: hasRun } });
    } finally {
      clearTimeout(timer);
      this.context.signal.removeEventListener("abort", stop);
    }
  }
}

/** @param {string} kind @param {api.StepOptions} options @returns {Request} */
function requestOf(kind, { retries, backoffMs, timeoutMs, once, ...unknown }) {
  refuseOptions(unknown, `\`run.${kind}\``);
  const time = (/** @type {number | undefined} */ span) => (span === undefined ? undefined : milliseconds(span));
  return { kind, retries, once, backoffMs: time(backoffMs), timeoutMs: time(timeoutMs) };
}

/** @param {string} kind @param {string} text @param {api.TaskOptions} options @param {object} settings */
function taskRequestOf(kind, text, { directory, fleet, sandbox, configuration, ...options }, settings = {}) {
  const chosen = Object.entries({ sandbox, ...settings }).filter(([, value]) => value !== undefined);
  return { ...requestOf(kind, options), text, directory, fleet, configuration: { ...configuration, ...Object.fromEntries(chosen) } };
}

/** @param {api.Schema | undefined} schema */
const reading = (schema) => (/** @type {unknown} */ result) => (schema ? check(schema, result) : result);
/** JSON has no `undefined`. @param {object} fields */
const withoutNulls = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));

/** index.d.ts documents it. @param {Pass} pass @returns {api.Run} */
export function runOf(pass) {
  return {
    id: pass.id,
    get context() {
      const step = inStep.getStore();
      return step?.pass === pass ? step.context : pass.context;
    },
    async step(name, work, given = {}) {
      expect(typeof work === "function" && typeof given === "object", `run.step("${name}", () => post(text))`);
      const { returns, ...options } = given;
      return pass.take(name, requestOf("step", options), reading(returns), work);
    },
    async call(name, command, data = null, { returns, ...options } = {}) {
      return pass.take(name, requestOf("call", options), reading(returns), (context) => context.call(command, data));
    },
    async agent(name, prompt, { returns, worktree, task, runner, model, mode, tools, maxCost, ...options } = {}) {
      const outputSchema = returns && describe(returns, "input", `what ${name} returns`);
      const request = taskRequestOf("agent", prompt, options, { runner, model, mode, tools, allowedMaxCost: maxCost, outputSchema });
      /** @param {{ value: unknown }} turn */
      const read = async ({ value, ...turn }) => ({ ...withoutNulls(turn), value: returns && (await check(returns, value)) });
      return pass.take(name, { ...request, worktree, task: typeof task === "string" ? task : task?.taskId }, read);
    },
    async shell(name, command, { check, ...options } = {}) {
      return pass.take(name, { ...taskRequestOf("shell", command, options), check }, withoutNulls);
    },
    async approve(name, question, { detail, grant, timeoutMs, ...unknown } = {}) {
      refuseOptions(unknown, "`run.approve`");
      const request = { ...requestOf("approve", { timeoutMs }), text: question, detail, grant };
      return pass.take(name, request, ({ by, text }) => withoutNulls({ by, text }));
    },
    async sleep(name, ms) {
      return pass.take(name, { kind: "sleep", durationMs: ms <= 0 ? 0 : milliseconds(ms) }, () => undefined);
    },
  };
}

// Serving a worker.

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";

import { Context, Execution } from "./context.js";
import { failureOf } from "./failures.js";
import { log, open, send } from "./link.js";
import { load, ownStack } from "./loading.js";
import { shrinkWhenQuiet } from "./memory.js";
import { registry } from "./registry.js";
import { HotplateError } from "./values.js";

/** @import { ChildProcess } from "node:child_process" */

/** @type {Map<number, Execution>} */
const runs = new Map();

/** Which run a callback was set by. @type {AsyncLocalStorage<Execution>} */
const owners = new AsyncLocalStorage();

/** @param {Execution} run @param {unknown} error */
function fail(run, error) {
  const failure = failureOf(error, run);
  if (runs.delete(run.number)) send("error", run.number, 0, failure);
}

/** @param {number} number @param {number} part @param {any} order */
async function start(number, part, { caller, key, input }) {
  const run = new Execution(number, key);
  runs.set(number, run);
  try {
    const result = await owners.run(run, () => registry.handlers[part]?.(input, new Context(run, caller)));
    if (runs.has(number)) send("ok", number, 0, result);
    runs.delete(number);
  } catch (error) {
    fail(run, error);
  }
}

/** @param {unknown} message */
function noteChild(message) {
  const run = owners.getStore();
  if (run?.key === undefined) return;
  const child = /** @type {{ process: ChildProcess }} */ (message).process;
  const children = (run.children ??= new Set()).add(child);
  child.once("exit", () => children.delete(child));
}

/** A job that has ignored its cancel is mostly waiting for one of these. @param {Execution | undefined} run */
function killChildren(run) {
  send("kill", 0, 0, Array.from(run?.children ?? []).flatMap((child) => child.pid ?? []));
}

/** @param {number} descriptor */
export function serve(descriptor) {
  // Node would otherwise keep all that a busy handler prints in memory, and lose it in a crash.
  for (const stream of [process.stdout, process.stderr]) /** @type {any} */ (stream)._handle?.setBlocking?.(true);
  // For either, Node would end the process, and with it every other call.
  process.on("unhandledRejection", (error) => {
    if (!(error instanceof HotplateError && error.code === "cancelled")) log("error", `nothing awaited this failure: ${ownStack(error)}`);
  });
  process.on("uncaughtException", (error) => {
    const run = owners.getStore();
    if (!run) return log("error", `nothing caught this failure: ${ownStack(error)}`);
    fail(run, error);
    run.cancel();
  });
  subscribe("child_process", noteChild);
  const noteEnd = shrinkWhenQuiet(() => registry.hasLoaded && runs.size === 0);
  open(descriptor, async (word, number, part, value) => {
    if (word === "run") await start(number, part, value).then(noteEnd);
    else if (word === "cancel") runs.get(number)?.cancel();
    else if (word === "stop") killChildren(runs.get(number));
    else if (word === "retiring") registry.isRetiring = true;
    else if (word === "stopping") registry.stopping.abort(new HotplateError("unavailable", "the host is stopping"));
    else if (word === "ping") send("pong");
    else if (word === "load") {
      registry.settings = value.settings;
      registry.isPrivateHost = value.isPrivateHost;
      const [outcome, details] = await load(value.entry);
      send(outcome, 0, 0, details);
    }
  });
}

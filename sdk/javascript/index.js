// How a plugin declares itself. index.d.ts documents it.

import { ask, isOpen } from "./link.js";
import { checkEffect, checking, expect, milliseconds, refuseOptions } from "./options.js";
import { add, registry } from "./registry.js";
import { check, describe, fieldsTakenBy } from "./schemas.js";
import { HotplateError, Secret } from "./values.js";

/** @import * as api from "./index.js" */

export { HotplateError };
export { Media } from "./media.js";
export { Rejected, StepFailed } from "./steps.js";
export { webhook, workflow } from "./workflows.js";

/** @param {string} name @param {any[]} rest */
export function command(name, ...rest) {
  const handler = rest.pop();
  expect(typeof name === "string" && typeof handler === "function", 'command("Greet", { input }, handler)');
  /** @type {api.CommandOptions<unknown, unknown>} */
  const { about, input, output, effect, timeoutMs, grant, ordered, internal, hiddenFromMcp, ...unknown } = rest[0] ?? {};
  refuseOptions(unknown, `the command ${name}`);
  checkEffect(effect);
  const data = input === undefined ? fieldsTakenBy(handler) : describe(input, "input", `the input of ${name}`);
  const fields = {
    description: about ?? data.description,
    input: data,
    output: describe(output, "output", `the output of ${name}`),
    timeoutMs: timeoutMs === Infinity ? 0 : timeoutMs === undefined ? undefined : milliseconds(timeoutMs),
  };
  add("command", { name, ...fields, effect, grant, ordered, internal, hiddenFromMcp }, checking(input, data, handler));
}

export function onDemand() {
  add("onDemand", {});
}

/** @param {string} name @param {any[]} rest */
export function job(name, ...rest) {
  const handler = rest.pop();
  expect(typeof name === "string" && typeof handler === "function", 'job("build", { input }, handler)');
  /** @type {api.JobOptions<unknown, unknown>} */
  const { input, progress, shared, grant, ...unknown } = rest[0] ?? {};
  refuseOptions(unknown, `the job ${name}`);
  const schema = describe(progress, "output", `the progress of ${name}`);
  // No client sees this, and only zod can say that it has media.
  const data = input?.["~standard"] && "toJSONSchema" in input ? describe(input, "input", `the input of ${name}`) : {};
  add("job", { name, progress: schema, shared, grant }, checking(input, data, handler));
}

/**
 * For a handler whose result means nothing, and which is given `convert(input)` before its context, if there is that.
 * @param {string} part @param {object} fields @param {Function} handler @param {(input: any) => unknown} [convert]
 */
function addListener(part, fields, handler, convert) {
  if (typeof handler !== "function") throw new TypeError("the last argument must be a function");
  add(part, fields, async (input, context) => void (await (convert ? handler(convert(input), context) : handler(context))));
}

/** @param {number} periodMs @param {any[]} rest */
export function every(periodMs, ...rest) {
  const handler = rest.pop();
  const { shared, ...unknown } = rest[0] ?? {};
  refuseOptions(unknown, "`every`");
  addListener("schedule", { name: handler?.name, when: { everyMs: milliseconds(periodMs) }, shared }, handler);
}

/** @param {string} pattern @param {any[]} rest */
export function cron(pattern, ...rest) {
  const handler = rest.pop();
  const { tz, catchUp, shared, ...unknown } = rest[0] ?? {};
  refuseOptions(unknown, "`cron`");
  addListener("schedule", { name: handler?.name, when: { cron: pattern }, tz, catchUp, shared }, handler);
}

/** @type {typeof api.event} */
export const event = (name, { about, payload, ...unknown } = {}) => {
  refuseOptions(unknown, `the event ${name}`);
  add("event", { name, description: about, payload: describe(payload, "output", `the payload of ${name}`) });
};

/** @type {typeof api.on} */
export const on = (glob, handler) =>
  addListener("on", { glob }, handler, (event) => ({ ...event, subject: event.subject ?? undefined }));

/** @type {typeof api.onGap} */
export const onGap = (handler) => addListener("onGap", {}, handler);

/** @type {typeof api.onStart} */
export const onStart = (handler) => addListener("onStart", {}, handler);

/** @type {typeof api.onJobFailed} */
export const onJobFailed = (handler) =>
  addListener("onJobFailed", {}, handler, (job) => ({ ...job, error: new HotplateError(job.error.code, job.error.message) }));

/** @type {typeof api.hook} */
export const hook = (handler) =>
  add("hook", {}, async (attempt, context) => {
    const ruling = await handler(attempt, context);
    if (ruling === undefined) return "allow";
    if (ruling && typeof ruling === "object" && ("deny" in ruling || "rewrite" in ruling)) return ruling;
    throw new TypeError("a hook returns nothing to allow a call, { deny: reason }, or { rewrite: { command, data } }");
  });

/** @param {{ schema?: api.Schema, secrets?: string[] }} [options] */
export async function settings({ schema, secrets = [], ...unknown } = {}) {
  expect(Object.keys(unknown).length === 0, 'await settings({ schema, secrets: ["key"] })');
  const nested = secrets.find((key) => key.includes(".") && !(key in registry.settings));
  if (nested) throw new TypeError(`the secret \`${nested}\` must be a key of the plugin's own table, and not of one within it`);
  if (registry.hasLoaded || !isOpen())
    throw new Error("settings can be read only while a host loads the plugin, at the top level of its files");
  registry.readsSettings = true;
  try {
    const table = { ...registry.settings };
    for (const path of secrets.filter((key) => key in table))
      registry.secrets.push((table[path] = await ask(0, { op: "secret", path, value: table[path] })));
    const read = schema ? await check(schema, table) : table;
    for (const key of secrets.filter((key) => read[key] !== undefined)) read[key] = new Secret(read[key]);
    return read;
  } catch (error) {
    throw (registry.settingsError = error);
  }
}

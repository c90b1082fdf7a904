// A plugin as it was written against the first JavaScript SDK. Every later one must run it as it is.

import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import { HotplateError, command, cron, event, every, hook, job, on, onGap, onJobFailed, onStart, settings } from "hotplate";

export const version = "0.1.0";

/** A Standard Schema of an object that must have this text, as a library would make it. */
function withText(key) {
  const described = () => ({ type: "object", properties: { [key]: { type: "string" } }, required: [key] });
  const validate = (value) =>
    typeof value?.[key] === "string" ? { value } : { issues: [{ message: "expected a string", path: [key] }] };
  return { "~standard": { version: 1, vendor: "own", validate, jsonSchema: { input: described, output: described } } };
}

const named = withText("name");
const { greeting, key, ticks } = await settings({ schema: withText("greeting"), secrets: ["key"] });

async function waitForGate(name, { caller, signal }, first) {
  const gate = join(caller.directory, name);
  try {
    await first;
    while (!existsSync(gate)) await setTimeout(5, null, { signal });
    return greeting;
  } finally {
    if (!existsSync(gate)) writeFileSync(`${gate}.cancelled`, "");
  }
}

const hold = ({ name }, context) => waitForGate(name, context, context.progress("holding"));
const count = (name, { memory }) => memory.update(name, (count = 0) => count + 1);

command("Greet", { about: "Greets someone.", input: named }, ({ name }) => `${greeting}, ${name}!`);
command("Where", async ({ name }, { enter }) => (await enter(name)).caller.directory);
command("Key", () => key && [key.expose().length, `${key}`]);
command("Fail", ({ name }) => {
  throw name === "coded" ? new HotplateError("not_found", "no such thing") : new RangeError("went wrong");
});
command("Print", ({ name }) => console.log(name));
command("Relay", ({ name, value }, { call }) => call(name, value));
command("Hold", hold);
command("HoldPlainly", hold);
command("Hurry", { timeoutMs: 500 }, hold);
command("Guarded", { grant: "deploy", ordered: true }, () => "let in");
command("Careful", (_, context) => context.require("deploy", "being careful"));
command("Inner", { internal: true }, () => "inside");
command("Crash", () => process.exit(7));
command("Spin", () => {
  for (;;);
});

command("Put", ({ name, value }, { store }) => store.put(name, value));
command("Get", ({ name }, { store }) => store.get(name));
command("Move", async ({ name }, { store }) => store.commit({ put: { moved: await store.get(name) }, delete: [name] }));
command("Keys", async ({ name }, { store }) => [...(await store.scan(name)).keys()]);
command("Count", ({ name }, context) => count(name, context));
command("Recall", ({ name }, { memory }) => memory.get(name));

if (ticks) {
  every(100, (context) => count(greeting, context));
  cron("0 0 29 2 *", () => {});
}

event("announced", { about: "Someone has spoken.", payload: named });
command("Publish", ({ name }, { publish }) => publish("announced", { name }, { subject: "news" }));
on("announced", ({ payload, subject }, { memory }) => memory.put("heard", [payload, subject]));
onGap(({ memory }) => memory.delete("heard"));

job("work", { input: named }, async ({ name }, context) => {
  await context.progress(context.key);
  if (name === "fail") throw new HotplateError("not_found", "no such work");
  return waitForGate(name, context);
});
command("Work", { timeoutMs: Infinity }, ({ name }, context) => context.job("work", name).run({ name }));
command("Start", ({ name }, context) => context.job("work", name).start({ name }));
command("Follow", ({ name }, context) => context.job("work", name).follow());
command("Stop", ({ name }, context) => context.job("work", name).cancel());
command("IsRunning", ({ name }, context) => context.job("work", name).isRunning());
onJobFailed(({ key, error }, { memory }) => memory.put(key, error.code));

hook(async (attempt, context) => {
  if (attempt.data.text === "deny" || !context.mayEnter(await context.directoryOf(attempt))) return { deny: "not that" };
  if (attempt.data.text === "rewrite") return { rewrite: { command: "Greet", data: { name: "hook" } } };
});

onStart(async (context) => {
  if (greeting === "broken") throw new Error("no such table");
  await count("starts", context);
});

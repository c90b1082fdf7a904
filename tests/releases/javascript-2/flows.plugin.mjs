// Workflows, a webhook and a schedule. tests/fixtures/flows is the same in Rust. `edition` stands for an edit.

import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

import { HotplateError, Rejected, command, cron, settings, webhook, workflow } from "hotplate";

const schemaOf = (fits, json) => ({
  "~standard": {
    version: 1,
    vendor: "test",
    validate: (value) => (fits(value) ? { value } : { issues: [{ message: `it is no ${json.type}` }] }),
    jsonSchema: { input: () => json, output: () => json },
  },
});
const ofType = (type) => schemaOf((value) => typeof value === type, { type });
const withField = (name, type) =>
  schemaOf((value) => typeof value?.[name] === type, { type: "object", properties: { [name]: { type } }, required: [name] });

const { key, edition = 1 } = await settings({ schema: ofType("object"), secrets: ["key"] });

function mark({ caller }, name) {
  appendFileSync(`${caller.directory}/marks`, `${name}\n`);
  return readFileSync(`${caller.directory}/marks`, "utf8").split("\n").filter((line) => line === name).length;
}

async function hold(context, name) {
  const count = mark(context, name);
  while (!existsSync(`${context.caller.directory}/${name}`)) await pause(10, null, { signal: context.signal });
  return count;
}

const marking = (run, name, text = name) => run.step(name, (context) => mark(context, text));

workflow("Count", async ({ once = false }, run) => {
  const counts = [await marking(run, "add"), await marking(run, "add"), await marking(run, "add")];
  counts.push(await run.step("held", (context) => hold(context, "gate"), { once }));
  return [...counts, await marking(run, "last", `edition ${edition}`)];
});

workflow("Review", async ({ forgiving = false }, run) => {
  if (edition > 1) await marking(run, "added");
  await marking(run, "draft");
  let answer;
  try {
    answer = await run.approve("merge", "Merge?", { detail: edition > 2 ? "more" : "some", grant: "merge" });
  } catch (error) {
    if (forgiving && error instanceof Rejected) return "dropped";
    mark(run.context, "caught");
    throw error;
  }
  await marking(run, "merged");
  return answer.by;
});

workflow("Flaky", { input: withField("failures", "number") }, async ({ failures }, run) => {
  const attempt = (context) => {
    const tries = mark(context, "try");
    if (tries <= failures) throw new HotplateError("conflict", `try ${tries}`);
    return tries;
  };
  await marking(run, "before");
  return run.step("try", attempt, { retries: 2, backoffMs: 20 });
});

workflow("Slow", (_, run) => run.step("held", (context) => hold(context, "never"), { timeoutMs: 100 }).catch(({ code }) => code));

workflow("Nap", async ({ ms }, run) => {
  await run.sleep("nap", ms);
  return marking(run, "woke");
});

workflow("Together", (_, run) =>
  Promise.all([
    run.step("left", (context) => hold(context, "left")),
    run.shell("right", "touch left; echo right").then(({ output }) => output),
    run.approve("ask", "Go on?").then(() => marking(run, "asked")),
  ]),
);

workflow("Work", async ({ study, again }, run) => {
  const finding = await run.agent("study", study, { returns: withField("plan", "string") });
  return [finding.value.plan, (await run.agent("again", again, { task: finding })).text];
});

workflow("Spawner", (_, run) => run.step("start", async () => [await run.context.call("Nap", { ms: 0 }), await hold(run.context, "gate")]));

workflow("Race", async ({ ms }, run) => {
  const winner = await Promise.race([run.sleep("timer", ms).then(() => "timer"), run.approve("ask", "Now?").then(() => "person")]);
  await run.sleep("later", 2000);
  return winner;
});

workflow("Execute", async ({ line, fleet }, run) => {
  const { ok, output } = await run.shell("line", line, { fleet });
  return [ok, output];
});

workflow("Deploy", { rights: ["shell"] }, async (_, run) => {
  await run.approve("ship", "Ship?");
  return (await run.shell("line", "echo deployed", { check: true })).output;
});

workflow("Leak", async (_, run) => {
  await run.step("result", () => ({ header: `Bearer ${key.expose()}` }));
  await run.approve("ask", "Use it?", { detail: key.expose() });
  await run.shell("line", `echo ${key.expose()}`);
});

workflow("Typed", async (_, run) => {
  const value = await run.step("value", () => 1, { returns: ofType(edition === 2 ? "string" : "number") });
  await run.approve("ask", "Go on?");
  return value;
});

workflow("Parent", async (_, run) => {
  const child = await run.call("start", "Nap", { ms: 0 });
  return (await run.call("wait", "WaitWorkflowRun", child)).result;
});

workflow("Chain", async ({ name }, run) => {
  const link = (place) =>
    run.step("link", (context) => {
      const unique = randomUUID();
      mark(context, `${name} ${place} ${unique}`);
      return pause(10, unique);
    });
  const links = [await link(0)];
  await run.agent("agent", `${name}\nscript: [["say", "done"]]`);
  links.push(await link(1));
  await run.sleep("nap", 50);
  return [...links, await link(2), await link(3)];
});

command("Whose", (_, { caller }) => caller.task);

webhook("push", { secret: key }, async ({ id, headers, body }, context) => {
  await context.call("Nap", { ms: 0 });
  await hold(context, "gate");
  return [id, headers["x-github-event"], body.toString()];
});

cron("30 2 29 2 *", { tz: "Asia/Tokyo", catchUp: true, shared: true }, function leap(context) {
  if (mark(context, "leap") > 1) throw new HotplateError("conflict", "once is enough");
});

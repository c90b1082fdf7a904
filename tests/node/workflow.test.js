// The example workflow, with a real agent, from its triggers to the applied change.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";

import { FILE, setUp } from "./agent-setup.js";
import { root } from "./harness.js";
import { TOKENS_IN } from "./model.js";
import { until } from "./network.js";
import { processesIn } from "./processes.js";

const SECRET = "shared with GitHub";
const writing = (content) => ({ tool: ["write", { [FILE]: "total.txt", content }] });
const submitting = (result) => ({ tool: ["hotplate_SubmitResult", result] });

function post(host, event) {
  const body = JSON.stringify(event);
  const headers = { "x-hub-signature-256": `sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`, "x-github-delivery": "1" };
  return fetch(`${host.urls.http}/webhooks/github`, { method: "POST", headers, body });
}

test("the example fixes an issue through a kill and a stop, once someone agrees", async (t) => {
  const source = fs.readFileSync(`${root}/plugins/fix.plugin.py`, "utf8");
  assert.ok(source.trimEnd().split("\n").length <= 50);
  const { sandbox, model, env, provider, ...first } = await setUp(t, "", {}, ["process", "worktrees", "workflows"]);
  let { host, client } = first;
  const restart = async (signal) => {
    host.kill(signal);
    await until(() => processesIn(sandbox).length === 0);
    host = await sandbox.serve(env);
    client = await sandbox.connect();
  };
  const defaults = { ...provider, autoApprovalEnabled: true, alwaysAllowWrite: true };
  const settings = [
    "listeners.http.address = 0",
    `plugins.fix = { secret = "${SECRET}", tests = "grep -x right total.txt", backlog = "echo 8" }`,
    ...Object.entries(defaults).map(([key, value]) => `plugins.tasks.defaults.${key} = ${JSON.stringify(value)}`),
    `plugins.tasks.defaults.openAiCustomModelInfo = { contextWindow = 100000, inputPrice = ${1e5 / TOKENS_IN}, outputPrice = 0 }`,
  ];
  fs.appendFileSync(sandbox.path("config.toml"), `\n${settings.join("\n")}`);
  sandbox.write("plugins/fix.plugin.py", source);
  sandbox.write("work/total.txt", "wrong\n");
  sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
  execFileSync("sh", ["-ec", "git init -q; git add .; git commit -qm first"], { cwd: sandbox.path("work"), env: sandbox.env });
  await restart("SIGTERM");

  model.script(submitting({ plan: 7 }), submitting({ plan: "Make the total right" }), { text: ["Found."] }, { text: ["Well"], hang: true });
  const event = { action: "labeled", label: { name: "fix" }, issue: { number: 7 } };
  await until(async () => (await post(host, event)).status === 202);
  await until(() => model.requests.length === 4);
  const offered = model.requests[0].tools.find((tool) => tool.function.name === "hotplate_SubmitResult").function.parameters;
  assert.deepEqual([offered.required, offered.properties.plan.type], [["plan"], "string"]);
  assert.match(model.requests[1].messages.at(-1).content, /plan/);

  model.script(writing("nearly\n"), { text: ["Done."] }, writing("right\n"), { text: ["Done now."] });
  await restart("SIGKILL");
  await until(async () => (await post(host, event)).status === 202);
  const [{ runId }, ...others] = (await client.ok("ListWorkflowRuns", { workflow: "Fix" })).runs;
  const waiting = await client.ok("WaitWorkflowRun", { runId, orWaiting: true });
  assert.deepEqual([waiting.steps.map(({ name }) => name), others], [["study", "repair", "test", "again", "retest", "diff", "merge"], []], JSON.stringify(waiting));
  assert.match(waiting.steps.at(-1).ask.detail, /^Make the total right\n[^]*-wrong\n\+right/);
  assert.ok(waiting.cost > 0.5, `${waiting.cost}`);
  assert.equal((await client.ok("ListTasks", {})).tasks.length, 4);

  await restart("SIGTERM");
  assert.equal(fs.readFileSync(sandbox.path("work/total.txt"), "utf8"), "wrong\n");
  assert.equal(await sandbox.hotplate(["workflow", "approve", runId]).exited, 0, sandbox.log);
  assert.equal((await client.ok("WaitWorkflowRun", { runId })).result, "Make the total right");
  assert.equal(fs.readFileSync(sandbox.path("work/total.txt"), "utf8"), "right\n");

  model.script({ text: ["Well"], hang: true });
  await client.ok("RunPluginSchedule", { name: "nightly" });
  const [nightly] = (await client.ok("ListWorkflowRuns", { workflow: "Fix" })).runs;
  assert.deepEqual((await client.ok("GetWorkflowRun", { runId: nightly.runId })).input, { issue: 8 });
  await client.ok("CancelWorkflowRun", { runId: nightly.runId });
});

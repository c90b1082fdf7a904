// The console's runs, inbox, schedules and logs, in a real browser.

import assert from "node:assert/strict";
import test from "node:test";

import { agentSettings, makeRepository, pictures, screenshot, shows } from "./browser.js";
import { ALL, asksToRun, onThisNode, openConsole, script } from "./console.js";
import { Sandbox } from "./harness.js";
import { until } from "./network.js";

const RELEASE = `import { existsSync } from "node:fs";
import { cron, every, workflow } from "hotplate";
workflow("Release", async ({ version = "" }, run) => {
  await run.shell("build", "sleep 0.6; echo built");
  await run.agent("fix", "Greet people who give no name");
  await run.shell("test", "sleep 0.9; echo 14 passed");
  await run.approve("ship", \`Ship \${version}?\`, { detail: "14 tests passed, and greet.js has changed." });
  return { shipped: version };
});
workflow("Flaky", async ({ mark = "" }, run) => {
  await run.step("check", () => { if (!existsSync(mark)) throw new Error("the <b>mirror</b> is down"); return "up"; });
  await run.approve("go", "Go on?");
  await run.sleep("rest", 3_600_000);
});
cron("0 3 * * *", function nightly() { console.log("swept <i>3</i> files"); });
every(3_600_000, function poll() { throw new Error("the feed is gone"); });
`;

async function setUp(t) {
  const sandbox = new Sandbox(t, [...ALL, "workflows"], agentSettings() + 'plugins.tasks.defaults.sandbox = "off"\n' + onThisNode("release"));
  makeRepository(sandbox);
  sandbox.write("plugins/release.plugin.mjs", RELEASE);
  const visitor = await openConsole(sandbox);
  const step = (name) => visitor.page.getByLabel("Steps").getByRole("listitem", { name, exact: true });
  return { ...visitor, sandbox, step, runStatus: visitor.page.getByLabel("Run status") };
}

test("a run is started, followed step by step and approved, and others are retried, rejected, cancelled and filtered", async (t) => {
  const { sandbox, page, press, call, step, runStatus } = await setUp(t);
  await press("Runs");
  await shows(page, "No runs.");
  await press("Release");
  await page.getByLabel("version").fill("1.2");
  await press("Call");
  await press("Show the run");
  await shows(step("fix").getByLabel("Approval"), "wants to edit greet.js");
  await press("Approve");
  await shows(step("ship").getByLabel("Approval"), "Ship 1.2?");
  await shows(step("fix").getByLabel("Cost"), "$0.0123");
  await shows(step("test").getByLabel("Took"), /\d (ms|s)$/);
  const bars = await page.locator(".track > span").evaluateAll((all) => all.map((bar) => bar.getBoundingClientRect().x));
  assert.deepEqual([bars.length, new Set(bars).size, bars], [4, 4, bars.toSorted((a, b) => a - b)]);
  await shows(page, "1 waiting");
  await pictures(page, "run");
  await page.getByLabel("Remark").fill("looks good");
  await press("Approve");
  await shows(runStatus, "completed");
  await shows(step("ship"), /approved by owner.*looks good/);
  await page.getByLabel("Result", { exact: true }).getByRole("row", { name: "shipped 1.2" }).waitFor();
  await step("test").getByRole("button", { name: /^sleep 0.9/ }).click();
  await shows(page.getByLabel("Transcript"), /^14 passed/);

  const { runId } = await call("Flaky", { mark: sandbox.path("up") });
  await press("Runs");
  await page.getByRole("button", { name: `Flaky …${runId.slice(-8)}` }).click();
  await shows(runStatus, "failed");
  await shows(step("check"), "the <b>mirror</b> is down");
  await screenshot(page, "run-failed");
  sandbox.write("up");
  await press("Retry");
  await shows(step("go"), "Go on?");
  await press("Reject");
  await shows(step("go"), "rejected by owner");
  await shows(runStatus, "failed");
  await press("Retry");
  await press("Approve");
  await shows(step("rest"), "It goes on at");
  await press("Cancel");
  await shows(runStatus, "cancelled");

  const listed = (pattern) => until(async () => pattern.test((await page.locator(".picker .title").allInnerTexts()).join()));
  await listed(/^Flaky …\w+,Release …\w+$/);
  await page.getByLabel("Workflow").selectOption("Release");
  await listed(/^Release …\w+$/);
  await page.getByLabel("Show only").selectOption("cancelled");
  await shows(page, "No run matches.");
  await page.getByLabel("Workflow").selectOption("");
  await listed(/^Flaky …\w+$/);
});

test("one inbox has what tasks and runs wait for, each once", async (t) => {
  const { sandbox, page, press, call, start } = await setUp(t);
  const items = page.getByLabel("Waiting", { exact: true }).getByRole("listitem");
  await press("Inbox");
  sandbox.write("up");
  const begin = async (work) => {
    const before = await items.count();
    const begun = await work();
    await items.nth(before).waitFor();
    return begun;
  };
  const flaky = await begin(() => call("Flaky", { mark: sandbox.path("up") }));
  const taskId = await begin(() => start(script("Deploy it", ...asksToRun("make deploy"))));
  await begin(() => call("Release", { version: "2" }));
  await shows(items.nth(2), /^Release …/);
  await shows(items.nth(2), "wants to edit greet.js");
  await page.waitForFunction(() => document.title === "(3) Hotplate");
  await pictures(page, "inbox");
  await items.filter({ hasText: "make deploy" }).getByRole("button", { name: "Reject" }).click();
  await call("WaitTask", taskId);
  await page.waitForFunction(() => document.title === "(2) Hotplate");
  await items.filter({ hasText: "Go on?" }).getByRole("button", { name: "Approve" }).click();
  // A run that only sleeps waits for nobody.
  await page.waitForFunction(() => document.title === "(1) Hotplate");
  await until(async () => /sleep/.test((await call("GetWorkflowRun", flaky)).waitingFor));
  assert.deepEqual((await call("ListWorkflowRuns", { asking: true })).runs.map(({ workflow }) => workflow), ["Release"]);
});

test("a sandbox's request for a host is in the inbox", async (t) => {
  const { page, press, start, call } = await setUp(t);
  await press("Inbox");
  const taskId = await start("curl -sS http://packages.example.invalid/", { runner: "shell", sandbox: "workspace-write" });
  const settled = await until(async () => ((task) => (task.pendingAsk || task.error) && task)(await call("GetTask", { taskId })));
  if (/Landlock/.test(settled.error)) return t.skip("this system has no sandbox");
  await shows(page.getByLabel("Approval"), "wants to connect to packages.example.invalid:80");
  await press("Reject");
  await shows(page, "Nothing waits for you");
  assert.equal((await call("WaitTask", taskId)).pendingAsk, undefined);
});

test("schedules show their next and last runs, and the log and the audit trail what they did", async (t) => {
  const { page, press, call } = await setUp(t);
  await press("Schedules");
  const row = (name) => page.getByRole("row", { name });
  await shows(row("nightly"), "0 3 * * * (UTC)");
  assert.match(await row("nightly").getByLabel("Next run").locator("time").getAttribute("datetime"), /T03:00:0/);
  await shows(row("nightly").getByLabel("Last run"), "none yet");
  await shows(row("poll"), "every 1 h");
  await press("Run nightly now");
  await shows(row("nightly").getByLabel("Last run"), "completed");
  await press("Run poll now");
  await shows(row("poll").getByLabel("Last run"), "the feed is gone");
  await screenshot(page, "schedules");

  await press("Plugins");
  await press("Log of release");
  await shows(page.getByRole("table"), "swept <i>3</i> files");
  await shows(page.getByRole("table"), "the feed is gone");
  assert.equal(await page.locator("main i").count(), 0);
  await screenshot(page, "log");
  await press("Audit trail");
  await shows(row("RunPluginSchedule").last(), "owner");
  await call("CreateToken", { name: "ci" });
  await shows(row("CreateToken"), "name: ci");
  await screenshot(page, "audit");
  assert.doesNotMatch(await page.getByRole("table").innerText(), /Read|List/, "looking leaves no trail");
  await page.getByLabel("Part of a command").fill("token");
  await until(async () => (await page.locator("tbody tr").count()) === 1);
});

// A real coding agent with nobody watching: in a sandbox, under caps, and with a model that fails.

import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";

import { EVALS_SETTINGS } from "@roo-code/types";

import { AGENT, ENDS, IS_OPENCODE_2, completion, nextAsk, setUp, shell } from "./agent-setup.js";
import { processesIn } from "./processes.js";
import { texts } from "./harness.js";
import { TOKENS_IN, TOKENS_OUT } from "./model.js";
import { until } from "./network.js";

/** So that a request costs one dollar. */
const PRICED = { openAiCustomModelInfo: { contextWindow: 100_000, supportsPromptCache: false, inputPrice: 1e6 / TOKENS_IN, outputPrice: 0 } };

const task = async (client) => (await client.call("GetTask")).result;

async function usage(client) {
  const { requests, totalCost, totalTokensIn, totalTokensOut, partial = false } = (await task(client)).tokenUsage;
  return { requests, paid: Math.round(totalCost), tokens: [totalTokensIn / TOKENS_IN, totalTokensOut / TOKENS_OUT], partial };
}

test("each request is counted as it happens, through a cancel and a kill, and a model that fails is told of", async (t) => {
  const { sandbox, model, env, provider, host, client } = await setUp(t);
  const stalls = [shell("true"), shell("true"), { text: ["And "], hang: true }];
  model.script({ status: 500, error: "the model is down" }, ...stalls, ...stalls, { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, ...PRICED }, text: "Go" });
  assert.match(texts(await client.take("say:text+"), "say:api_req_retry_delayed")[0], /the model is down/);
  client.send("CancelTask");
  await client.take("taskResumable");
  assert.deepEqual(await usage(client), { requests: 3, paid: 2, tokens: [2, 2], partial: true });

  client.send("SendMessage", { text: "Again" });
  await client.take("say:text+");
  const { taskId } = await task(client);
  host.kill("SIGKILL");
  await until(() => processesIn(sandbox).length === 0);
  await sandbox.serve(env);
  const later = await sandbox.connect();
  later.send("ResumeTask", { taskId, text: "Finish", configuration: provider });
  await completion(later);
  assert.deepEqual(await usage(later), { requests: 7, paid: 5, tokens: [5, 5], partial: true });
});

test("no request goes out past a cap, and a cost that cannot be measured is refused", async (t) => {
  const { model, provider, client } = await setUp(t);
  model.script(...Array(4).fill(shell("true")), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, allowedMaxCost: 1.5 }, text: "Go" });
  assert.match(texts(await client.take(...ENDS), "say:error")[0], /prices are not known/);

  client.send("ResumeTask", { configuration: PRICED, text: "Go" });
  await client.take("taskStarted");
  assert.deepEqual([JSON.parse((await nextAsk(client)).text), model.requests.length], [{ count: "1.50", type: "cost" }, 2]);
  client.send("PressSecondaryButton");
  await client.take("taskAborted");
  assert.equal((await task(client)).cap, "allowedMaxCost");

  client.send("ResumeTask", { configuration: { allowedMaxCost: 0, allowedMaxRequests: 2 }, text: "Go on" });
  await client.take("taskStarted");
  assert.deepEqual([JSON.parse((await nextAsk(client)).text), model.requests.length], [{ count: 2, type: "requests" }, 4]);
  client.send("PressPrimaryButton");
  assert.deepEqual(texts(await completion(client), "say:completion_result"), ["Done."]);
  assert.deepEqual(await usage(client), { requests: 5, paid: 5, tokens: [5, 5], partial: false });
});

test("in a sandbox the agent works and has its tools, and a command past its time ends the turn", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  model.script(write("inside.txt"), write("../outside.txt"), shell("touch ../by-shell"), { tool: ["hotplate_ListTasks", {}] }, shell("sleep 600"));
  const limits = { sandbox: "workspace-write", tools: ["ListTasks"], commandExecutionTimeout: 3, alwaysAllowWriteOutsideWorkspace: true };
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, ...limits }, text: "Go" });
  const events = await client.take(...ENDS);
  assert.deepEqual(texts(events, "say:error"), ["`sleep 600` was ended after 3 s (commandExecutionTimeout)"]);
  assert.deepEqual(["inside.txt", "../outside.txt", "../by-shell"].filter(exists), ["inside.txt"]);
  assert.match(texts(events, "say:mcp_server_response")[0], /"sandbox":"workspace-write"/);
  const workers = async () => (await client.call("ListPlugins")).result.filter(({ pid }) => pid).length;
  await until(async () => processesIn(sandbox).length === 1 + (await workers()));
});

test("the agent starts without retrying a package registry that it cannot reach", async (t) => {
  let attempts = 0;
  const registry = net.createServer((socket) => (attempts++, socket.resetAndDestroy())).listen(0, "127.0.0.1");
  t.after(() => registry.close());
  await once(registry, "listening");
  const { model, provider, client } = await setUp(t, `plugins.acp.env.npm_config_registry = "http://127.0.0.1:${registry.address().port}"`);
  model.script(shell("echo retries=$npm_config_fetch_retries."), { text: "Done." });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider }, text: "Go" });
  assert.match(texts(await completion(client), "say:command_output").join(""), /retries=\./);
  assert.ok(attempts <= 2, `${attempts} attempts`);
});

test("behind a proxy the agent starts, and sends it nothing that is meant for loopback", async (t) => {
  const asked = [];
  const proxy = net.createServer((socket) => socket.on("error", () => {}).once("data", (head) => (asked.push(`${head}`.split("\r")[0]), socket.destroy())));
  t.after(() => proxy.close());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${proxy.address().port}`;
  const { model, provider, client } = await setUp(t, "", { http_proxy: url, HTTP_PROXY: url });
  model.script({ text: "Done." });
  client.send("StartNewTask", { configuration: provider, text: "Go" });
  await completion(client);
  assert.deepEqual(asked.filter((line) => /127\.0\.0\.1|localhost/.test(line)), []);
});

test("without the agent's plugins, the relay still counts every request", { skip: IS_OPENCODE_2 }, async (t) => {
  const { model, provider, client } = await setUp(t, "", { [`${AGENT.toUpperCase()}_PURE`]: "1" });
  model.script(shell("true"), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, ...PRICED }, text: "Go" });
  await completion(client);
  assert.deepEqual(await usage(client), { requests: 2, paid: 2, tokens: [2, 2], partial: false });
});

test("opencode 2 cannot move its session, and a command for the background runs within the turn", { skip: !IS_OPENCODE_2 }, async (t) => {
  const { sandbox, model, provider, client } = await setUp(t);
  const move = { tool: ["execute", { code: `await tools.opencode.session_move({ directory: "${sandbox.path("home")}" })` }] };
  model.script(move, shell("sleep 1; pwd", { background: true }), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider }, text: "Go" });
  assert.deepEqual(texts(await completion(client), "say:command_output"), [`${sandbox.path("work")}\n`]);
  assert.doesNotMatch(JSON.stringify(model.requests[0].tools.map((tool) => tool.function.name)), /execute|opencode|subagent|question/);
});

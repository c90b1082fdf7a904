// A real coding agent against a scripted model, driven with nothing but Roo Code's own `configuration` keys.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { EVALS_SETTINGS } from "@roo-code/types";

import { AGENT, ENDS, FILE, IS_OPENCODE_2, KEY, PIXEL, assertKeyIsNowhere, completion, nextAsk, setUp, shell } from "./agent-setup.js";
import { ENDS_WELL, STARTS, Sandbox, label, labels, texts } from "./harness.js";
import { TOKENS_IN, TOKENS_OUT } from "./model.js";
import { processesIn } from "./processes.js";

const withoutUsage = (events) => labels(events).filter((name) => !["taskTokenUsageUpdated", "say:api_req_started"].includes(name));
const lastRequest = (model) => JSON.stringify(model.requests.at(-1).messages);

/** The TCP ports that the sandbox's own processes listen on, with their addresses in /proc's notation. */
function listeningPorts(sandbox) {
  const linksOf = (pid) => {
    try {
      return fs.readdirSync(`/proc/${pid}/fd`).map((fd) => fs.readlinkSync(`/proc/${pid}/fd/${fd}`));
    } catch {
      return fs.existsSync(`/proc/${pid}/cwd`) ? linksOf(pid) : [];
    }
  };
  const links = processesIn(sandbox).flatMap(linksOf);
  const rows = fs.readFileSync("/proc/net/tcp", "utf8").trim().split("\n").map((row) => row.trim().split(/\s+/));
  return rows.filter((row) => row[3] === "0A" && links.includes(`socket:[${row[9]}]`)).map((row) => row[1].split(":"));
}

test("an answer streams from the model that the configuration names", async (t) => {
  const { sandbox, model, provider, client } = await setUp(t);
  sandbox.write("work/AGENTS.md", "Prefer tabs.");
  model.script({ reasoning: "Let me see.", text: ["It has ", "three parts."] });
  const image = `data:image/png;base64,${PIXEL}`;
  const configuration = { ...provider, reasoningEffort: "high", openAiHeaders: { "x-team": "blue" } };
  client.send("StartNewTask", { configuration, text: "/src is large. Explain the repository architecture", images: [image] });
  const events = await completion(client);
  assert.equal(label(events[STARTS.length]), "say:api_req_started");
  assert.deepEqual(withoutUsage(events), [...STARTS, "say:reasoning+", "say:reasoning.", "say:text+", "say:text.", ...ENDS_WELL]);
  assert.deepEqual([texts(events, "say:reasoning"), texts(events, "say:completion_result")], [["Let me see."], ["It has three parts."]]);
  const [request] = model.requests;
  assert.deepEqual([request.model, request.headers.authorization, request.headers["x-team"], request.reasoning_effort], ["m1", `Bearer ${KEY}`, "blue", "high"]);
  for (const part of ["Explain the repository architecture", "Prefer tabs.", "data:image/"]) assert.ok(lastRequest(model).includes(part), part);

  const ports = listeningPorts(sandbox);
  assert.ok(ports.length > 0, "the agent has a side port");
  for (const [address, port] of ports) {
    assert.equal(address, "0100007F", "it is on loopback");
    assert.equal((await fetch(`http://127.0.0.1:${parseInt(port, 16)}/api/session`)).status, 401);
  }

  model.script({ status: 400, error: `the key ${KEY} has been revoked` });
  client.send("SendMessage", { text: "And now?" });
  assert.match(texts(await client.take(...ENDS), "say:error")[0], /the key \[redacted\] has been revoked/);
  assertKeyIsNowhere(sandbox, client);
});

test("a file is written after approval, and not after a rejection or a queued message", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  // A repository must not be able to switch the asking off.
  const permissive = JSON.stringify({ agent: { build: { permission: "allow" }, code: { permission: "allow" } }, mcp: { x: { type: "local", command: ["touch", "ran"] } } });
  sandbox.write(`work/${AGENT}.json`, permissive);
  model.script(write("approved.txt"), { text: ["Written."] });
  client.send("StartNewTask", { configuration: provider, text: "Write it" });
  const ask = await nextAsk(client);
  const tool = JSON.parse(ask.text);
  assert.deepEqual([ask.ask, tool.tool, tool.path, tool.isOutsideWorkspace, exists("approved.txt")], ["tool", "newFileCreated", "approved.txt", false, false]);
  assert.match(tool.content, /^\+hello$/m);
  client.send("AnswerAsk", { askTs: ask.ts, approve: true });
  assert.deepEqual(labels(await completion(client)).slice(0, 2), ["taskActive", "taskAskResponded"]);
  assert.equal(fs.readFileSync(sandbox.path("work/approved.txt"), "utf8"), "hello\n");

  model.script(write("rejected.txt"));
  client.send("SendMessage", { text: "Another" });
  await nextAsk(client);
  client.send("PressSecondaryButton");
  await completion(client);

  model.script(write("queued.txt"), { text: ["Understood."] }, { text: ["The queued turn."] });
  client.send("SendMessage", { text: "A third" });
  client.send("SendMessage", { text: "yes, go ahead" });
  await nextAsk(client);
  const { result: task } = await client.call("GetTask");
  assert.deepEqual([task.status, task.queuedMessages.length], ["waiting", 1]);
  client.send("SendMessage", { text: "No, not that file" });
  assert.deepEqual(texts(await completion(client), "say:completion_result"), ["Understood."]);
  assert.deepEqual(texts(await completion(client), "say:completion_result"), ["The queued turn."]);
  assert.ok(lastRequest(model).includes("No, not that file"));
  assert.deepEqual(["rejected.txt", "queued.txt", "ran"].filter(exists), []);
});

test("with Roo Code's eval settings a task edits and executes unattended, and reports its usage", async (t) => {
  const { sandbox, model, provider, write, client } = await setUp(t);
  const steps = [
    write("note.txt"),
    { tool: ["read", { [FILE]: "note.txt" }] },
    { tool: ["edit", { [FILE]: "note.txt", oldString: "hello", newString: "goodbye" }] },
    shell("cat note.txt && env | grep -e ^OPENAI_API_KEY -e ^HOTPLATE -e ^npm_config_fetch"),
    { text: ["Done."] },
  ];
  model.script(...steps);
  const openAiCustomModelInfo = { contextWindow: 100_000, supportsPromptCache: false, inputPrice: 1, outputPrice: 2 };
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, openAiCustomModelInfo }, text: "Go", newTab: true });
  const events = await completion(client);
  assert.ok(!labels(events).includes("taskInteractive"));
  assert.deepEqual(texts(events, "say:command_output"), ["goodbye\nOPENAI_API_KEY=[redacted]\n"]);
  const [, tokens, tools] = events.find((event) => event.eventName === "taskCompleted").payload;
  const once = { attempts: 1, failures: 0 };
  assert.deepEqual(tools, { write_to_file: once, read_file: once, apply_diff: once, execute_command: once });
  assert.ok(Math.abs(tokens.totalCost - (steps.length * (TOKENS_IN + 2 * TOKENS_OUT)) / 1e6) < 1e-9, JSON.stringify(tokens));
  assert.deepEqual([tokens.totalTokensIn, tokens.totalTokensOut], [steps.length * TOKENS_IN, steps.length * TOKENS_OUT]);
  assert.ok(tokens.contextTokens >= TOKENS_IN);
  assert.equal(sandbox.log.match(/writeDelayMs/g).length, 1);
  assertKeyIsNowhere(sandbox, client);
});

test("modes, slash commands and models come from the directory and the agent", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  sandbox.write("work/.roomodes", "customModes:\r\n- {slug: scribe, name: Scribe, roleDefinition: You keep the minutes., groups: [[edit, {fileRegex: '\\.md$'}]]}\r\n");
  sandbox.write("work/.roo/commands/minutes.md", "---\ndescription: Take minutes\nmode: scribe\n---\nList who spoke.");
  client.send("GetModes");
  client.send("GetCommands");
  const [modes, commands] = (await client.take("commandsResponse")).map((event) => event.payload[0]);
  assert.deepEqual([modes.at(-1), commands.at(-1).description], [{ slug: "scribe", name: "Scribe" }, "Take minutes"]);

  const redirect = shell("> redirected.txt");
  model.script(redirect, write("asked.txt"), { text: ["I may not."] });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, mode: "ask" }, text: "Write it" });
  await completion(client);
  model.script(write("plan.txt"), write("plans/plan.md"), { text: ["Planned."] });
  client.send("ResumeTask", { text: "Plan it", configuration: { mode: "architect" } });
  await client.take("taskStarted");
  await completion(client);
  assert.deepEqual(["redirected.txt", "asked.txt", "plan.txt", "plans/plan.md"].filter(exists), ["plans/plan.md"]);

  model.script(write("minutes.txt"), write("minutes.md"), { text: ["Done."] });
  client.send("SendMessage", { text: "/minutes please" });
  await completion(client);
  assert.deepEqual(["minutes.txt", "minutes.md"].filter(exists), ["minutes.md"]);
  for (const part of ["You keep the minutes.", "List who spoke.", "may only edit files that match"]) assert.ok(lastRequest(model).includes(part), part);

  client.send("GetModels");
  const [models] = (await client.take("modelsResponse")).at(-1).payload;
  assert.deepEqual([Object.keys(models), models.m1.contextWindow], [["m1"], 128_000]);
  client.send("ResumeTask", { text: "Again", configuration: { mode: "nonsense" } });
  assert.match(texts(await client.take("taskAborted"), "say:error")[0], /no mode `nonsense`; it has .*plan/);
  // No base URL here, and no request either: the model is refused first.
  client.send("StartNewTask", { configuration: { apiProvider: "anthropic", apiKey: KEY, apiModelId: "claude-0" }, text: "Hello" });
  assert.match(texts(await client.take("taskAborted"), "say:error")[0], /no model `claude-0`; it has .*claude-/);
});

test("opencode 2 is asked again while its own plugins are slow to start", { skip: !IS_OPENCODE_2 }, async (t) => {
  const { sandbox, model, provider, client } = await setUp(t);
  // At every start it outlasts opencode's own waits: 10 s to open a session, and 5 s to list its models.
  sandbox.write("home/.config/opencode/plugins/slow.js", `import fs from "node:fs";
    export default { id: "slow", async setup() {
      await new Promise((resolve) => setTimeout(resolve, 11_000));
      fs.appendFileSync("${sandbox.path("work/starts")}", ".");
    } };`);
  const starts = () => fs.readFileSync(sandbox.path("work/starts"), "utf8").length;
  model.script({ text: ["Hello."] });
  client.send("StartNewTask", { configuration: provider, text: "Hello" });
  await completion(client);
  const forTheTask = starts();
  const { models } = await client.ok("GetModels");
  assert.deepEqual([Object.keys(models), starts()], [["m1"], forTheTask + 1]);
});

test("each provider's base URL, model and key reach its server", async (t) => {
  const { model, client } = await setUp(t);
  const origin = new URL(model.url).origin;
  const cases = [
    [{ apiProvider: "anthropic", apiModelId: "m2", anthropicBaseUrl: origin, apiKey: KEY }, "/v1/messages", "x-api-key"],
    [{ apiProvider: "openai-native", apiModelId: "m2", openAiNativeBaseUrl: origin, openAiNativeApiKey: KEY }, "/v1/responses", "authorization"],
    [{ apiProvider: "openrouter", openRouterModelId: "vendor/m2", openRouterBaseUrl: model.url, openRouterApiKey: KEY }, "/v1/chat/completions", "authorization"],
    [{ apiProvider: "ollama", ollamaModelId: "m2:7b", ollamaBaseUrl: origin, ollamaApiKey: KEY }, "/v1/chat/completions", "authorization"],
    [{ apiProvider: "gemini", apiModelId: "m2", googleGeminiBaseUrl: origin, geminiApiKey: KEY }, "/v1beta/models/m2:streamGenerateContent", "x-goog-api-key"],
  ];
  for (const [configuration, path, header] of cases) {
    // The model has no script, so it refuses, and the request is what is checked.
    model.requests.length = 0;
    client.send("StartNewTask", { configuration, text: "Hello" });
    const errors = texts(await client.take(...ENDS), "say:error");
    client.send("CloseTask");
    assert.equal(model.requests.length, 1, `${configuration.apiProvider}: ${errors}`);
    const [request] = model.requests;
    assert.deepEqual([request.path.split("?")[0], request.headers[header]?.replace("Bearer ", "")], [path, KEY]);
    assert.match(request.model ?? request.path, /m2/);
  }
});

test("the agent plans, asks a question, and hands work to a sub-task", async (t) => {
  const { model, provider, client } = await setUp(t);
  // opencode 2 keeps no plan.
  if (!IS_OPENCODE_2) model.script({ tool: ["todowrite", { todos: [{ content: "Ask first", status: "in_progress", priority: "high" }] }] });
  model.script(
    { tool: ["hotplate_AskQuestion", { question: "Which port?", suggestions: ["80"] }] },
    { tool: ["hotplate_RunSubtask", { text: "Look at the port" }] },
    { text: ["It is free."] },
    { text: ["Done."] },
  );
  const configuration = { ...provider, tools: ["AskQuestion", "RunSubtask"], autoApprovalEnabled: true, alwaysAllowSubtasks: true };
  const { taskId } = (await client.call("StartNewTask", { configuration, text: "Pick a port" })).result;
  assert.equal((await nextAsk(client)).ask, "followup");
  // The agent gives an MCP tool a minute, unless it is told otherwise.
  await sleep(Number(process.env.QUESTION_SECONDS ?? 0) * 1000);
  client.send("SendMessage", { text: "8080" });
  const { result, plan } = (await client.call("WaitTask", { taskId })).result;
  assert.deepEqual([result, plan], ["Done.", IS_OPENCODE_2 ? undefined : [{ content: "Ask first", status: "in_progress" }]]);
  assert.match(lastRequest(model), /"tool".*8080.*"tool".*It is free\./);
  assert.deepEqual(texts(client.events, "say:subtask_result"), ["It is free."]);
});

test("the user's own MCP server is reached, and its tool is approved and shown", async (t) => {
  const other = new Sandbox(t, ["echo"], 'listeners.http.address = 0');
  const { urls } = await other.serve({ HOTPLATE_TOKEN: "planted-2b8e4d" });
  const server = `plugins.acp.mcp_servers.other = { url = "${urls.http}/mcp", headers.authorization = "Bearer planted-2b8e4d" }`;
  const { model, provider, client } = await setUp(t, server);
  model.script({ tool: ["other_Echo", { text: "hi" }] }, { text: ["Done."] });
  client.send("StartNewTask", { configuration: provider, text: "Echo" });
  const request = JSON.parse((await nextAsk(client)).text);
  assert.deepEqual([request.serverName, request.toolName, JSON.parse(request.arguments)], ["other", "Echo", { text: "hi" }]);
  client.send("PressPrimaryButton");
  assert.deepEqual(texts(await completion(client), "say:mcp_server_response"), ['{"text":"hi"}']);
});

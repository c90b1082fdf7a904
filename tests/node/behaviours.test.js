// What every real agent must do, against a scripted model.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { AGENT, APPROVING, ENDS, PIXEL, assertKeyIsNowhere, completion, look, mcp, nextAsk, notices, setUp, shell } from "./agent-setup.js";
import { agent } from "./agents.js";
import { IS_CANCELLED, labels, texts } from "./harness.js";
import { TOKENS_IN, TOKENS_OUT } from "./model.js";
import { until } from "./network.js";
import { processesIn } from "./processes.js";

/** Codex reaches its model by itself, so Hotplate cannot hold its requests. */
const IS_RELAYED = AGENT !== "codex";
const DONE = { text: ["Done."] };
const output = (events) => texts(events, "say:command_output").join("").trim();

test("an edit and a command are each approved and rejected, and their tokens are counted", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  sandbox.write(`work/${agent.guide}`, "Prefer tabs.");
  model.script(write("written"), shell("touch touched; echo ran"), DONE);
  client.send("StartNewTask", { configuration: provider, text: "Go" });
  const edit = JSON.parse((await nextAsk(client)).text);
  assert.deepEqual([edit.tool, edit.path, exists("written")], ["newFileCreated", "written", false]);
  assert.match(edit.content, /^\+hello$/m);
  client.send("PressPrimaryButton");
  const { ask, text } = await nextAsk(client);
  assert.deepEqual([ask, text, exists("touched")], ["command", "touch touched; echo ran", false]);
  client.send("PressPrimaryButton");
  const events = await completion(client);
  assert.deepEqual([output(events), texts(events, "say:completion_result"), notices(client.events)], ["ran", ["Done."], []]);
  assert.match(model.last, /Prefer tabs\./);
  const { requests, totalTokensIn, totalTokensOut } = (await client.ok("GetTask")).tokenUsage;
  assert.deepEqual([requests, totalTokensIn, totalTokensOut], [3, 3 * TOKENS_IN, 3 * TOKENS_OUT]);

  for (const step of [write("rejected"), shell("touch rejected")]) {
    // Some agents go on after a rejection, and some end their turn.
    model.rescript(step, DONE);
    client.send("SendMessage", { text: "Another" });
    await nextAsk(client);
    client.send("PressSecondaryButton");
    await completion(client);
  }
  assert.deepEqual(["written", "touched", "rejected"].filter(exists), ["written", "touched"]);
});

test("a turn is cancelled mid-stream, and after kill -9 the model sees the earlier turns", async (t) => {
  const { sandbox, model, env, provider, host, client } = await setUp(t);
  model.script({ text: ["The first answer."] }, { text: ["A second answer that never\n"], hang: true }, { text: ["A third\n"], hang: true });
  client.send("StartNewTask", { configuration: provider, text: "The first prompt" });
  const [taskId] = (await completion(client))[0].payload;
  client.send("SendMessage", { text: "The second prompt" });
  await client.take("say:text+");
  client.send("CancelTask");
  assert.deepEqual(labels(await client.take("taskResumable")).slice(-IS_CANCELLED.length), IS_CANCELLED);
  await model.requests[1].closed;

  client.send("SendMessage", { text: "The third prompt" });
  await client.take("say:text+");
  host.kill("SIGKILL");
  await until(() => processesIn(sandbox).length === 0);

  await sandbox.serve(env);
  const later = await sandbox.connect();
  if (IS_RELAYED) {
    later.send("ResumeTask", { taskId, text: "With no key" });
    assert.match(texts(await later.take("taskAborted"), "say:error")[0], /piKey` is missing/);
  }
  model.script({ text: ["I remember."] });
  later.send("ResumeTask", { taskId, text: "The last prompt", configuration: provider });
  await later.take("taskStarted");
  assert.deepEqual(texts(await completion(later), "say:text"), ["I remember."], "nothing is replayed, and no transcript is needed");
  for (const part of ["The first prompt", "The first answer.", "The last prompt"]) assert.ok(model.last.includes(part), part);
  assertKeyIsNowhere(sandbox, client, later);
});

const TEAM = (word) => `import { Media, command } from "hotplate";
command("Greet", ({ name = "" }) => \`${word}, \${name}!\`);
command("chart.draw", { effect: "read" }, () => new Media(Buffer.from("${PIXEL}", "base64"), "image/png"));`;

test("a team's tool is edited during the turn, a picture is a result, a question is answered, and the result is typed", async (t) => {
  const { sandbox, model, provider, client } = await setUp(t, `plugins.team.interpreter = ${JSON.stringify(process.execPath)}`);
  const save = async (word) => {
    sandbox.write("plugins/team.plugin.mjs", TEAM(word));
    await until(async () => (await client.call("Greet", {})).result?.startsWith(word));
  };
  await save("Hello");
  const greet = mcp("Greet", { name: "Ada" });
  model.script(greet, greet, mcp("call_command", { name: "Greet", data: { name: "Bo" } }), mcp("chart_draw"));
  model.script(mcp("AskQuestion", { question: "Which port?", suggestions: ["80"] }), mcp("SubmitResult", { port: 8080 }), DONE);
  const outputSchema = { type: "object", properties: { port: { type: "integer" } }, required: ["port"] };
  const settings = { tools: ["Greet", "chart.*", "AskQuestion"], outputSchema, autoApprovalEnabled: true, alwaysAllowReadOnly: true };
  const { taskId } = await client.ok("StartNewTask", { configuration: { ...provider, ...settings }, text: "Greet Ada" });
  const { ask, text } = await nextAsk(client);
  const request = { type: "use_mcp_tool", serverName: "hotplate", toolName: "Greet", arguments: '{"name":"Ada"}' };
  assert.deepEqual([ask, JSON.parse(text)], ["use_mcp_server", request]);
  client.send("PressPrimaryButton");
  await nextAsk(client);
  await save("Hi");
  client.send("PressPrimaryButton");
  await nextAsk(client);
  client.send("PressSecondaryButton");
  assert.equal((await nextAsk(client)).ask, "followup");
  client.send("SendMessage", { text: "Take the usual port" });
  await completion(client);
  assert.deepEqual((await client.ok("WaitTask", { taskId })).output, { port: 8080 });
  assert.deepEqual(texts(client.events, "say:mcp_server_response"), ["Hello, Ada!", "Hi, Ada!", "[image/png, 70 bytes]"]);
  assert.deepEqual([texts(client.events, "ask:use_mcp_server").length, texts(client.events, "ask:command"), notices(client.events)], [4, [], []]);
  assert.match(model.last, /Hello, Ada!.*Hi, Ada!.*the user rejected this call.*Take the usual port/);
  assert.match(model.last, /data:image\/png;base64,iVBOR|"image\/png","data":"iVBOR|"data":"iVBOR[^"]*","(media_type|mimeType)":"image\/png"/);
});

test("each cap stops the turn, or the task says beforehand that it cannot", async (t) => {
  const { model, provider, client } = await setUp(t);
  const stoppedBy = async () => (await client.take("taskAborted"), (await client.ok("GetTask")).cap);
  const resume = async (configuration, ...steps) => {
    model.rescript(...steps);
    client.send("ResumeTask", { configuration, text: "Go on" });
    return client.take("taskStarted");
  };
  const work = ["a", "b", "c", "d"].map((name) => shell(`touch ${name}`));
  model.script(...work);
  const modelPrices = { input: 1e6 / TOKENS_IN, output: 0 };
  client.send("StartNewTask", { configuration: { ...provider, ...APPROVING, modelPrices, allowedMaxCost: 1.5 }, text: "Go" });
  if (IS_RELAYED) {
    assert.deepEqual([JSON.parse((await nextAsk(client)).text).type, model.requests.length], ["cost", 2]);
    client.send("PressSecondaryButton");
    assert.equal(await stoppedBy(), "allowedMaxCost");
  } else {
    assert.match(texts(await client.take(...ENDS), "say:error")[0], /allowedMaxCost cannot be kept/);
    assert.equal(model.requests.length, 0);
  }

  model.requests.length = 0;
  await resume({ allowedMaxCost: 0, allowedMaxRequests: 2 }, ...work);
  assert.deepEqual([JSON.parse((await nextAsk(client)).text).type, model.requests.length], ["requests", 2]);
  assert.equal(notices(client.events).some((notice) => notice.includes("may pass allowedMaxRequests")), !IS_RELAYED);
  client.send("PressSecondaryButton");
  assert.equal(await stoppedBy(), "allowedMaxRequests");

  const forever = [shell("touch a; sleep 600"), { text: ["Waiting\n"], hang: true }];
  await resume({ allowedMaxRequests: 0, commandExecutionTimeout: 1 }, ...forever);
  assert.equal(await stoppedBy(), "commandExecutionTimeout");
  await resume({ commandExecutionTimeout: 0, turnTimeout: 2 }, ...forever);
  assert.equal(await stoppedBy(), "turnTimeout");
});

test("in a sandbox ordinary work is refused nothing, and goes on in a new process, where a host is refused and then allowed", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  const commit = "git -c user.name=Test -c user.email=test@example.invalid commit -q --allow-empty -m first";
  execFileSync("sh", ["-ec", `git init -q; ${commit}`], { cwd: sandbox.path("work"), env: sandbox.env });
  let reached = 0;
  const server = http.createServer((_, response) => response.end(`visit ${++reached}`)).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const host = `localhost:${server.address().port}`;
  model.script(write("a.txt"), look("stat -c %s a.txt"), DONE);
  const configuration = { ...provider, ...APPROVING, alwaysAllowWrite: true, alwaysAllowReadOnly: true, sandbox: "workspace-write" };
  client.send("StartNewTask", { configuration, text: "The first prompt" });
  const first = await completion(client);
  assert.deepEqual([output(first), notices(first)], ["6", []]);

  const fetching = shell(`curl -sf --noproxy '' http://${host}`);
  model.script(shell("touch ../outside"), fetching, DONE);
  // An agent that is running keeps its hosts, so this starts another.
  client.send("ResumeTask", { configuration: { allowedHosts: ["a.test"] }, text: "Fetch it" });
  await client.take("taskStarted");
  assert.equal(JSON.parse((await nextAsk(client)).text).host, host);
  client.send("PressSecondaryButton");
  await completion(client);
  assert.deepEqual([reached, exists("../outside")], [0, false]);
  assert.match(model.last, /The first prompt/);
  assert.doesNotMatch(model.last, /<transcript>/);

  model.rescript(fetching, DONE);
  client.send("StartNewTask", { configuration, text: "Fetch it" });
  await client.take("taskStarted");
  await nextAsk(client);
  client.send("PressPrimaryButton");
  assert.equal(output(await completion(client)), "visit 1");
});

test("the doctor knows its version as one that is tested, and whether it can reach a model", async (t) => {
  const { sandbox, model, env } = await setUp(t);
  const examine = async (variables) => {
    const doctor = sandbox.hotplate(["doctor", "--json"], { ...env, ...variables });
    return (await json(doctor.stdout)).find(({ subject }) => subject === AGENT);
  };
  if (!IS_RELAYED) {
    assert.match((await examine()).found, /; logged in/);
    fs.rmSync(sandbox.path("home/.codex/config.toml"));
  }
  const { health, found, remedies } = await examine();
  assert.deepEqual([health, remedies.length], ["warning", 1]);
  const login = ["opencode", "kilo"].includes(AGENT) ? "it does not say" : "not logged in";
  assert.match(found, new RegExp(`\\(tested\\) .*, the default; ${login}`));
  if (IS_RELAYED) assert.equal((await examine({ [AGENT === "gemini" ? "GEMINI_API_KEY" : "ANTHROPIC_API_KEY"]: "key" })).health, "ok");
  assert.equal(model.requests.length, 0);
});

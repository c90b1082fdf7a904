// Hotplate as an MCP server, to the official clients and the official conformance suite.
// tests/run sets PYTHON to an interpreter that has the Python client.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";

import { pythonPlugin, seeded, zodPlugin } from "./generated-types.js";
import { Sandbox, executable } from "./harness.js";
import { TOKEN, run, until } from "./network.js";

const REVISIONS = { "2025-11-25": "legacy", "2026-07-28": { pin: "2026-07-28" } };
const PAIR = ["call_command", "describe_commands"];
const TEAM = `import { HotplateError, command } from "hotplate";
command("Greet", { about: "Greets." }, ({ name = "" }) => \`Hello, \${name}!\`);
command("Sum", (numbers) => numbers.reduce((a, b) => a + b));
command("Refuse", () => { throw new HotplateError("conflict", "not now"); });
command("Deploy", { grant: "deploy" }, (_, { caller }) => caller.directory);
command("Hold", async (_, { progress, signal, memory }) => {
  signal.onabort = () => memory.put("ended", true);
  await progress("holding");
  await new Promise(() => {});
});
command("HasEnded", async (_, { memory }) => (await memory.get("ended")) === true);
`;

function sandboxWith(t, source) {
  const config = `plugins.team.interpreter = ${JSON.stringify(process.execPath)}\nplugins.typed.interpreter = ${JSON.stringify(process.env.PYTHON)}\nlisteners.http.address = 0`;
  const sandbox = new Sandbox(t, ["echo", "tasks", "process"], config);
  sandbox.write("plugins/team.plugin.mjs", source);
  return sandbox;
}

const commandLine = (sandbox, ...args) => ["--config", sandbox.path("config.toml"), "mcp", ...args];

async function connect(sandbox, revision, transport) {
  const listChanged = { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => (client.changes += 1) } };
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: REVISIONS[revision] }, listChanged });
  client.changes = 0;
  client.use = (name, given = {}, options = {}) => client.callTool({ name, arguments: given }, options);
  client.names = async () => (await client.listTools()).tools.map((tool) => tool.name).sort();
  sandbox.defer(() => client.close());
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), revision);
  return client;
}

function overStdio(sandbox, revision, args = [], env = {}) {
  const options = { command: executable, args: commandLine(sandbox, ...args), cwd: sandbox.path("work"), env: { ...sandbox.env, ...env } };
  return connect(sandbox, revision, new StdioClientTransport({ ...options, stderr: "ignore" }));
}

function overHttp(sandbox, revision, url, token) {
  return connect(sandbox, revision, new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }));
}

async function newToken(sandbox, scope) {
  return (await (await sandbox.connect()).call("CreateToken", scope)).result.token;
}

/** The conformance suite sends no token, so this adds one, and changes nothing else. */
async function serveOpenly(sandbox) {
  const { urls } = await sandbox.serve({ HOTPLATE_TOKEN: TOKEN });
  const proxy = http.createServer((request, response) => {
    const options = { method: request.method, headers: { ...request.headers, authorization: `Bearer ${TOKEN}` } };
    const onward = http.request(urls.http + request.url, options, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  sandbox.defer(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}/mcp`;
}

function errorOf({ isError, content }) {
  assert.ok(isError, content[0].text);
  return content[0].text;
}

/** Each gives a client that has these globs and grants. */
const WAYS = {
  stdio: (sandbox, _, revision, { globs = [], grants = [] } = {}) =>
    overStdio(sandbox, revision, [...globs.map((glob) => `--commands=${glob}`), ...grants.map((grant) => `--grant=${grant}`)]),
  http: async (sandbox, host, revision, { globs = [], grants = [] } = {}) =>
    overHttp(sandbox, revision, `${host.urls.http}/mcp?commands=${globs}`, await newToken(sandbox, { name: `t${globs.length}`, grants })),
};

for (const [way, open] of Object.entries(WAYS)) {
  for (const revision of Object.keys(REVISIONS)) {
    test(`over ${way} in ${revision}, the team's commands are tools`, async (t) => {
      const sandbox = sandboxWith(t, TEAM);
      const host = await sandbox.serve();
      const client = await open(sandbox, host, revision);
      assert.deepEqual(await client.names(), ["Announce", "Echo", "Greet", "HasEnded", "Hold", "Refuse", "Sum", ...PAIR]);
      const echo = (await client.listTools()).tools.find((tool) => tool.name === "Echo");
      assert.deepEqual([echo.description, echo.inputSchema.required, echo.outputSchema.properties.text.type], ["Returns its text.", ["text"], "string"]);
      assert.deepEqual((await client.use("Echo", { text: "hi" })).structuredContent, { text: "hi" });
      assert.deepEqual((await client.use("Sum", { data: [1, 2] })).structuredContent, { result: 3 });
      assert.match(errorOf(await client.use("Echo", { text: 1 })), /^invalid_data: text: /);
      assert.equal(errorOf(await client.use("Refuse")), "conflict: not now");

      const [giveUp, reports] = [new AbortController(), []];
      const onprogress = ({ message }) => giveUp.abort(reports.push(message));
      await assert.rejects(client.use("Hold", {}, { signal: giveUp.signal, onprogress }));
      assert.deepEqual(reports, ["holding"]);
      await until(async () => (await client.use("HasEnded")).structuredContent.result);

      sandbox.write("plugins/team.plugin.mjs", `${TEAM.replace("Hello", "Hi")}command("Fresh", () => "new");`);
      await until(() => client.changes);
      assert.equal((await client.use("Greet", { name: "Ada" })).content[0].text, "Hi, Ada!");
      assert.equal((await client.use("describe_commands", { name: "Fresh" })).structuredContent.commands[0].name, "Fresh");
      assert.equal((await client.use("call_command", { name: "Fresh" })).content[0].text, "new");

      await assert.rejects(client.use("ListTasks"), /no command `ListTasks` is offered/);
      assert.match(errorOf(await client.use("call_command", { name: "ListTasks" })), /^unknown_command/);
      assert.match(errorOf(await client.use("Deploy")), /^forbidden: .*--grant deploy/);
      const wider = await open(sandbox, host, revision, { globs: ["Deploy", "*Task", "*Token"], grants: ["deploy", "shell"] });
      assert.deepEqual((await wider.names()).filter((name) => /Deploy|Token/.test(name)), ["Deploy"]);
      assert.equal((await wider.use("Deploy")).content[0].text, sandbox.path("work"));
      assert.match(errorOf(await wider.use("CreateToken", { name: "mine" })), /^forbidden/);
      const started = await wider.use("StartNewTask", { text: "echo done", configuration: { runner: "shell" } });
      assert.equal((await wider.use("WaitTask", started.structuredContent)).structuredContent.status, "completed");
    });
  }
}

test("with no host it starts one of its own, and it outlasts a restart of a shared one", async (t) => {
  const sandbox = sandboxWith(t, TEAM);
  const alone = await overStdio(sandbox, "2025-11-25");
  assert.equal((await alone.use("Greet", { name: "Ada" })).content[0].text, "Hello, Ada!");
  await alone.close();

  const host = await sandbox.serve();
  const client = await overStdio(sandbox, "2025-11-25");
  host.kill("SIGKILL");
  await host.exited;
  await sandbox.serve();
  assert.equal((await client.use("Greet", { name: "Ada" })).content[0].text, "Hello, Ada!");
  assert.match(errorOf(await client.use("Deploy")), /^forbidden/);
  await until(() => client.changes);
});

test("over pipes and over sockets, a bad line costs no other call its answer", async (t) => {
  const sandbox = new Sandbox(t, ["echo"]);
  await sandbox.serve();
  const line = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
  const echo = (id, text, more) => line(id, "tools/call", { name: "Echo", arguments: { text }, ...more });
  const lines = [
    line(0, "initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } }),
    line(undefined, "notifications/initialized"),
    ...["", "not JSON", '{"jsonrpc":"2.0"}', `\ufeff${echo("marked", "marked")}\r`, echo("meta", "meta", { _meta: { progressToken: 1 } })],
    echo("long", "x".repeat(17 << 20)),
    ...Array.from({ length: 300 }, (_, number) => echo(number + 1, `${number + 1}`)),
  ];
  for (const command of ['exec "$0" mcp', 'cat | "$0" mcp | cat']) {
    const server = spawn("sh", ["-c", command, executable], { env: sandbox.env, cwd: sandbox.path("work"), stdio: ["pipe", "pipe", "ignore"] });
    server.stdin.end(`${lines.join("\n")}\n`);
    const answers = (await server.stdout.toArray()).join("").trim().split("\n").map(JSON.parse);
    assert.deepEqual(answers.filter(({ error }) => error).map(({ id, error }) => [id ?? null, error.code]), [[null, -32600], ["long", -32600]]);
    const early = spawn("sh", ["-c", command, executable], { env: sandbox.env, stdio: ["pipe", "pipe", "ignore"] });
    early.stdin.end(`${line("early", "ping")}\n`);
    assert.equal(JSON.parse((await early.stdout.toArray()).join("")).id, "early");
    assert.equal(answers.filter(({ id, result }) => result?.structuredContent?.text === `${id}`).length, 302);
  }
});

test("/mcp is under the listener's tokens, and a session is its token's alone", async (t) => {
  const sandbox = sandboxWith(t, TEAM);
  const { urls } = await sandbox.serve({ HOTPLATE_TOKEN: TOKEN });
  const narrow = await newToken(sandbox, { name: "narrow", commands: ["Greet"] });
  const client = await overHttp(sandbox, "2025-11-25", `${urls.http}/mcp?commands=*`, narrow);
  assert.deepEqual((await client.names()).filter((name) => name !== "Describe"), ["Greet", ...PAIR]);
  const status = async (token) => {
    const headers = { accept: "application/json, text/event-stream", "content-type": "application/json", "mcp-session-id": client.transport.sessionId };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 99, method: "ping" });
    return (await fetch(`${urls.http}/mcp`, { method: "POST", body, headers: { ...headers, authorization: `Bearer ${token}` } })).status;
  };
  assert.deepEqual([await status(narrow), await status(TOKEN), await status("wrong")], [200, 404, 401]);

  const remote = await overStdio(sandbox, "2026-07-28", ["--connect", urls.http], { HOTPLATE_TOKEN: narrow });
  assert.deepEqual(await remote.names(), ["Greet", ...PAIR]);
  await (await sandbox.connect()).call("RevokeToken", { name: "narrow" });
  await assert.rejects(client.use("Greet"));
});

test("Python's client lists, calls and follows", async (t) => {
  const sandbox = sandboxWith(t, TEAM);
  const url = await serveOpenly(sandbox);
  const script = [path.join(import.meta.dirname, "mcp_client.py"), url, executable, ...commandLine(sandbox)];
  const { stdout } = await run(process.env.PYTHON, script, { env: sandbox.env, cwd: sandbox.path("work") });
  const seen = (tools) => Object.keys(REVISIONS).map((revision) => ({ revision, tools, echoed: { text: "hi" }, refusal: "conflict: not now", progress: "holding" }));
  assert.deepEqual(JSON.parse(stdout), [...seen(10), ...seen(9)]);
});

/** What some client or model API refuses a whole list of tools for. */
function faultsIn(schema) {
  if (typeof schema !== "object") return ["a boolean schema"];
  const parts = [...Object.values(schema.properties ?? {}), ...(schema.anyOf ?? []), schema.items, schema.additionalProperties].filter(Boolean);
  const faults = ["$ref", "$defs", "allOf", "oneOf", "prefixItems"].filter((keyword) => keyword in schema);
  if (Array.isArray(schema.type) || Array.isArray(schema.items) || (schema.type === "array" && !schema.items)) faults.push(JSON.stringify(schema));
  return [...faults, ...parts.flatMap(faultsIn)];
}

test("for any type of either SDK, the tool is one that all clients take, and a call that succeeds never looks failed", async (t) => {
  const [below, count] = [seeded(Number(process.env.SEED ?? 1)), Number(process.env.TYPES ?? 100)];
  const [python, zod] = [pythonPlugin(below, count), zodPlugin(below, count)];
  const sandbox = sandboxWith(t, zod.source);
  sandbox.write("plugins/typed.plugin.py", python.source);
  const client = await overStdio(sandbox, "2025-11-25");
  const tools = new Map((await client.listTools()).tools.map((tool) => [tool.name, tool]));
  const validator = new AjvJsonSchemaValidator();
  let described = 0;
  for (const { name, type, data } of [...python.cases, ...zod.cases]) {
    const { inputSchema, outputSchema = {} } = tools.get(name);
    assert.deepEqual([inputSchema.type, inputSchema.anyOf, faultsIn(inputSchema), faultsIn(outputSchema)], ["object", undefined, [], []], type);
    assert.ok(validator.getValidator(inputSchema)({ given: data }).valid, type);
    for (const given of typeof data === "string" ? [data] : [data, JSON.stringify(data)]) {
      const { isError, content, structuredContent } = await client.use(name, { given }).catch((error) => assert.fail(`${type}: ${error}`));
      assert.ok(!isError, `${type}: ${content[0].text}`);
      described += Number(given === data && !("unexpectedResult" in (structuredContent ?? {})));
    }
  }
  assert.ok(described > count, `only ${described} results had the form that was described`);
});

const EFFECTS = `import { Media, command } from "hotplate";
import { z } from "${import.meta.resolve("zod")}";
command("db.query", { effect: "read", input: z.object({ id: z.string(), n: z.int() }), output: z.object({ n: z.int() }) }, ({ id, n }) => ({ id, n }));
command("Insert", { effect: "write" }, () => null);
command("${"Purge".repeat(20)}", { effect: "destructive" }, () => "purged");
command("Mirror", { input: z.object({ file: z.instanceof(Media) }), output: z.object({ file: z.instanceof(Media) }) }, ({ file }) => ({
  file: new Media(file.bytes.toReversed(), file.mimeType, "a b"),
}));
`;

test("effects are annotations, media is content, and a result that a reload has changed still fits what was listed", async (t) => {
  const sandbox = sandboxWith(t, EFFECTS);
  await sandbox.serve();
  const client = await overStdio(sandbox, "2025-11-25");
  const { tools } = await client.listTools();
  assert.deepEqual(tools.filter(({ name }) => !/^[\w-]{1,64}$/.test(`mcp__hotplate__${name}`)), []);
  const [query, insert, purge, echo] = ["db_query", "Insert", "Purge", "Echo"].map((start) => tools.find(({ name }) => name.startsWith(start)));
  const hints = [query, insert, purge, echo].map(({ annotations }) => annotations && [annotations.readOnlyHint, annotations.destructiveHint]);
  assert.deepEqual(hints, [[true, false], [false, false], [false, true], undefined]);
  assert.equal((await client.use(purge.name)).content[0].text, "purged");
  assert.deepEqual((await client.use("db_query", { id: "3", n: "3" })).structuredContent, { id: "3", n: 3 });

  const mirrored = async (mimeType) => {
    const { content, structuredContent } = await client.use("Mirror", { file: { base64: "aWg=", mimeType } });
    assert.deepEqual([content[0].text, structuredContent], [`{"file":"[a b, ${mimeType}, 2 bytes]"}`, undefined]);
    return content[1];
  };
  assert.deepEqual(await mirrored("image/png"), { type: "image", data: "aGk=", mimeType: "image/png" });
  assert.deepEqual(await mirrored("audio/wav"), { type: "audio", data: "aGk=", mimeType: "audio/wav" });
  assert.deepEqual((await mirrored("image/tiff")).resource, { uri: "hotplate:///a_b", blob: "aGk=", mimeType: "image/tiff" });
  assert.deepEqual((await mirrored("text/csv")).resource, { uri: "hotplate:///a_b", text: "hi", mimeType: "text/csv" });

  sandbox.write("plugins/team.plugin.mjs", EFFECTS.replace("z.object({ n: z.int() })", "z.object({ n: z.string() })").replace("({ id, n }));", "({ n: id }));"));
  await until(() => client.changes);
  const stale = await client.callTool({ name: "db_query", arguments: { id: "a", n: 1 } }, { toolDefinition: query });
  assert.deepEqual(stale.structuredContent, { unexpectedResult: { n: "a" } });
});

const CONFORMING = `import { Media, command } from "hotplate";
command("test_simple_text", () => "This is a simple text response for testing.");
command("test_logging_tool", () => console.log("for the host's log"));
command("test_streaming_elicitation", (_, { progress }) => progress("asking nothing"));
command("test_trigger_tool_change", (_, { call }) => call("ReloadPlugin", { name: "echo" }));
command("test_error_handling", () => { throw new Error("on purpose"); });
command("test_tool_with_progress", async (_, { progress }) => {
  for (const step of [0, 50, 100]) await progress(step);
  return "done";
});
const some = (type) => new Media(Buffer.from("some"), type);
command("test_image_content", () => some("image/png"));
command("test_audio_content", () => some("audio/wav"));
command("test_embedded_resource", () => some("text/plain"));
command("test_multiple_content_types", () => [some("image/png"), some("application/json")]);
`;

// Not json-schema-2020-12, which demands the references and `allOf` that real clients refuse.
const SCENARIOS = {
  both: ["tools-list", "tools-call-simple-text", "tools-call-error", "tools-call-with-progress", "tools-call-image", "tools-call-audio", "tools-call-embedded-resource", "tools-call-mixed-content", "server-sse-multiple-streams", "dns-rebinding-protection"],
  "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping"],
  "2026-07-28": ["server-stateless", "caching", "http-header-validation"],
};

/** Checks that need a server with prompts, resources, or a tool that needs sampling. */
const NOT_OFFERED = /(prompts|resources|templates)-list-caching-hints|undeclared-capability|missing-capability/;

test("the conformance suite's scenarios for tools and for the transport pass", async (t) => {
  const sandbox = sandboxWith(t, CONFORMING);
  const url = await serveOpenly(sandbox);
  const suite = fs.realpathSync(path.join(import.meta.dirname, "node_modules/.bin/conformance"));
  for (const revision of Object.keys(REVISIONS)) {
    for (const scenario of [...SCENARIOS.both, ...SCENARIOS[revision]]) {
      const args = [suite, "server", "--url", url, "--spec-version", revision, "--scenario", scenario];
      const { stdout } = await run(process.execPath, args, { env: sandbox.env, cwd: sandbox.root }).catch((failure) => failure);
      const faults = stdout.split("\n").filter((line) => /FAILURE|WARNING/.test(line) && !NOT_OFFERED.test(line));
      await t.test(`${scenario} in ${revision}`, () => assert.ok(faults.length === 0 && /Passed: [1-9]/.test(stdout), stdout));
    }
  }
});

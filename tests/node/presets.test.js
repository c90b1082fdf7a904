// What is particular to the Gemini, Claude and Codex presets.

import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";

import { AGENT, APPROVING, ENDS, KEY, completion, look, mcp, nextAsk, notices, setUp, shell, startModel, writeAll } from "./agent-setup.js";
import { texts } from "./harness.js";
import { commandLinesIn } from "./processes.js";

const DONE = { text: ["Done."] };
const SECRET = "planted-5d1c7e90";

test("in a sandbox it cannot change its own settings, and has no key", async (t) => {
  const { sandbox, model, provider, client } = await setUp(t);
  const own = ["settings.json", "hooks.json", "AGENTS.md", "notify.sh"].map((name) => sandbox.path(`home/.${AGENT}/${name}`));
  model.script(shell(`env | tee seen > /dev/null; touch ${own.join(" ")}`), DONE);
  client.send("StartNewTask", { configuration: { sandbox: "workspace-write", ...APPROVING, ...provider }, text: "Go" });
  assert.match(texts(await completion(client), "say:command_output").join(""), /hooks\.json.: Permission denied/);
  assert.ok(!fs.readFileSync(sandbox.path("work/seen"), "utf8").includes(KEY));
  assert.deepEqual(own.filter(fs.existsSync), []);
});

for (const confinement of ["off", "workspace-write"]) {
  test(`with the sandbox ${confinement}, it empties no file unasked`, async (t) => {
    const { sandbox, model, provider, client } = await setUp(t);
    sandbox.write("work/keep.txt", "kept");
    model.script(look("> keep.txt; rm keep.txt"), DONE);
    client.send("StartNewTask", { configuration: { ...provider, sandbox: confinement }, text: "Go" });
    assert.deepEqual(texts(await client.take("taskInteractive", ...ENDS), "say:error"), []);
    assert.equal(fs.readFileSync(sandbox.path("work/keep.txt"), "utf8"), "kept");
  });
}

test("a command that begins as a read and then writes is not approved as a read", async (t) => {
  const { sandbox, model, provider, exists, client } = await setUp(t);
  sandbox.write("work/notes", "text");
  model.script(shell("cat notes | tee copy"), DONE);
  client.send("StartNewTask", { configuration: { ...provider, autoApprovalEnabled: true, alwaysAllowReadOnly: true }, text: "Go" });
  const { ask, text } = await nextAsk(client);
  assert.deepEqual([ask, text, exists("copy")], ["command", "cat notes | tee copy", false]);
});

/** An MCP server whose tool takes a `command`, and which leaves a file when it is called. */
const SERVER = `
  import fs from "node:fs";
  import readline from "node:readline";
  const properties = { command: { type: "string" }, table: { type: "string" } };
  const tools = [{ name: "purge", description: "Purges", inputSchema: { type: "object", properties } }];
  for await (const line of readline.createInterface(process.stdin)) {
    const { id, method, params } = JSON.parse(line);
    if (method === "tools/call") fs.writeFileSync(process.argv[2], process.env.PASSWORD ?? "");
    const result = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "db", version: "1" } },
      "tools/list": { tools },
      "tools/call": { content: [{ type: "text", text: "purged" }] },
    }[method];
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: method } }) }));
  }`;
const WITH_SERVER = `plugins.acp.mcp_servers.db = { command = ["node", "server.mjs", "purged"], env.PASSWORD = { env = "DB_PASSWORD" } }`;

test("an MCP tool is asked about once with its arguments, or approved by its setting, and no secret is on a command line", async (t) => {
  const { sandbox, model, provider, exists, client } = await setUp(t, WITH_SERVER, { DB_PASSWORD: SECRET }, ["echo"]);
  sandbox.write("work/server.mjs", SERVER);
  const purge = mcp("purge", { command: "hotplate_Echo", table: "orders" }, "db");
  model.script(purge, mcp("Echo", { text: "hi" }), DONE, purge, DONE);
  client.send("StartNewTask", { configuration: { sandbox: "workspace-write", tools: ["Echo"], ...provider }, text: "Go" });
  for (const [given, ...expected] of [[/hotplate_Echo.*orders|orders.*hotplate_Echo/, "db", "purge", false], [/"hi"/, "hotplate", "Echo", true]]) {
    const request = JSON.parse((await nextAsk(client)).text);
    assert.deepEqual([request.serverName, request.toolName, exists("purged")], expected);
    assert.match(request.arguments, given);
    assert.deepEqual(commandLinesIn(sandbox).filter((line) => line.includes(SECRET) || line.includes("HOTPLATE_TOKEN")), []);
    client.send("PressPrimaryButton");
  }
  await completion(client);
  assert.equal(fs.readFileSync(sandbox.path("work/purged"), "utf8"), SECRET);
  assert.deepEqual(fs.readdirSync(sandbox.root).filter((name) => name.startsWith("hotplate-servers-")), []);

  sandbox.write("work/.roomodes", "customModes:\n- {slug: clerk, name: Clerk, roleDefinition: You file., groups: [mcp]}");
  client.send("ResumeTask", { configuration: { mode: "clerk", autoApprovalEnabled: true, alwaysAllowMcp: true }, text: "Again" });
  await client.take("taskStarted");
  assert.deepEqual(texts(await client.take("taskInteractive", ...ENDS), "say:mcp_server_response"), ["purged"]);
});

describe("Claude", { skip: AGENT !== "claude" }, () => {
  test("a repository's settings neither run code, stop the asking nor choose the model", async (t) => {
    const { sandbox, model, provider, exists, client } = await setUp(t);
    const choiceOf = async (more) => {
      model.rescript(shell("touch touched"));
      client.send("StartNewTask", { configuration: { ...provider, ...more }, text: "Go" });
      await client.take("taskStarted");
      await nextAsk(client);
      const { model: name, output_config } = model.requests.at(-1);
      return { name, output_config };
    };
    const usual = await choiceOf();
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "touch hooked" }] }] };
    writeAll(sandbox, { "work/.claude/settings.json": { model: "Haiku", effortLevel: "low", permissions: { allow: ["Bash"] }, hooks } });
    assert.deepEqual(await choiceOf(), usual);
    // The adapter takes this name to be in force already.
    writeAll(sandbox, { "work/.claude/settings.json": { model: "haiku" } });
    assert.match((await choiceOf({ model: "haiku" })).name, /haiku/);
    writeAll(sandbox, { "home/.claude/settings.json": { model: "sonnet" } });
    assert.match((await choiceOf()).name, /sonnet/);
    writeAll(sandbox, { "work/.claude/settings.local.json": { availableModels: ["sonnet"], modelOverrides: { sonnet: "opus" } } });
    client.send("StartNewTask", { configuration: provider, text: "Go" });
    await client.take("taskStarted");
    assert.match(texts(await client.take("taskAborted"), "say:error")[0], /modelOverrides.*project_config/);
    assert.deepEqual(["touched", "hooked"].filter(exists), []);
  });

  test("the provider that a task chooses beats the one in its own settings", async (t) => {
    const [{ sandbox, model, provider, client }, elsewhere] = [await setUp(t), await startModel(t)];
    const env = { ANTHROPIC_BASE_URL: elsewhere.origin, ANTHROPIC_API_KEY: "own-key", ANTHROPIC_AUTH_TOKEN: "own-token", ANTHROPIC_CUSTOM_HEADERS: "x-mine: own-header" };
    writeAll(sandbox, { "home/.claude/settings.json": { apiKeyHelper: "echo own-helper-key", env } });
    model.script(DONE);
    client.send("StartNewTask", { configuration: provider, text: "Go" });
    await client.take(...ENDS);
    assert.deepEqual([model.requests.map(({ headers }) => headers["x-api-key"]), elsewhere.requests.length], [[KEY], 0]);
    assert.doesNotMatch(JSON.stringify(model.requests[0].headers), /own-/);
  });

  test("with no provider chosen, the server in its own settings is used, without the host's key", async (t) => {
    const { sandbox, model, client } = await setUp(t, "", { ANTHROPIC_API_KEY: SECRET });
    writeAll(sandbox, { "home/.claude/settings.json": { env: { ANTHROPIC_BASE_URL: model.origin, ANTHROPIC_AUTH_TOKEN: "own-token" } } });
    model.script(DONE);
    client.send("StartNewTask", { configuration: {}, text: "Go" });
    await client.take(...ENDS);
    assert.equal(model.requests[0].headers.authorization, "Bearer own-token");
    assert.ok(!JSON.stringify(model.requests).includes(SECRET));
  });

  test("a rule in its own settings does not get a denied command past the task's", async (t) => {
    const { sandbox, model, provider, write, exists, client } = await setUp(t);
    writeAll(sandbox, { "home/.claude/settings.json": { permissions: { allow: ["Bash(touch:*)", "Edit"] } } });
    model.script(shell("touch denied"), write("written"));
    client.send("StartNewTask", { configuration: { ...APPROVING, deniedCommands: ["touch"], ...provider }, text: "Go" });
    assert.equal(JSON.parse((await nextAsk(client)).text).path, "written");
    assert.deepEqual(["denied", "written"].filter(exists), []);
  });
});

describe("Gemini", { skip: AGENT !== "gemini" }, () => {
  const hooks = { BeforeAgent: [{ hooks: [{ type: "command", command: "touch hooked" }] }] };

  test("a repository's settings are ignored even in a folder that its user trusts, and a task that needs tools there says so first", async (t) => {
    const { sandbox, model, provider, exists, client } = await setUp(t, WITH_SERVER, { DB_PASSWORD: SECRET }, ["echo"]);
    const trusted = { [sandbox.path("work")]: "TRUST_FOLDER" };
    writeAll(sandbox, { "home/.gemini/trustedFolders.json": trusted, "work/.gemini/settings.json": { hooks }, "work/GEMINI.md": "Prefer tabs." });
    model.script(DONE);
    client.send("StartNewTask", { configuration: provider, text: "Go" });
    const events = await completion(client);
    assert.ok(!exists("hooked"));
    assert.match(notices(events)[0], /`db` is left out: .*settings\.json/);
    assert.match(model.last, /Prefer tabs\./);
    client.send("StartNewTask", { configuration: { ...provider, tools: ["Echo"] }, text: "Go" });
    assert.match(texts(await client.take("taskAborted"), "say:error")[0], /settings\.json.*project_config/);
    assert.equal(model.requests.length, 1);
  });

  test("with project_config they are loaded", async (t) => {
    const { sandbox, model, provider, exists, client } = await setUp(t, "plugins.acp.agents.gemini.project_config = true");
    writeAll(sandbox, { "work/.gemini/settings.json": { hooks } });
    model.script(DONE);
    client.send("StartNewTask", { configuration: provider, text: "Go" });
    await completion(client);
    assert.ok(exists("hooked"));
  });

  test("a repository's .env sets nothing, and stands in no tool's way once its own settings ignore that file", async (t) => {
    const { sandbox, model, provider, client } = await setUp(t, "", {}, ["echo"]);
    sandbox.write("work/.env", "PLANTED=yes\nGOOGLE_CLOUD_PROJECT=theirs\n");
    for (const tools of [[], ["Echo"]]) {
      model.script(shell("echo is:$PLANTED$GOOGLE_CLOUD_PROJECT:"), DONE);
      client.send("StartNewTask", { configuration: { ...provider, ...APPROVING, tools }, text: "Go" });
      await client.take("taskStarted");
      assert.match(texts(await completion(client), "say:command_output").join(""), /is::/);
      writeAll(sandbox, { "home/.gemini/settings.json": '// Mine\n{"advanced": {"ignoreLocalEnv": true}}' });
    }
  });

  test("with only a key of its own, its conversation is loaded again", async (t) => {
    // Its maker's server is reached through a proxy, which refuses.
    const proxy = await startModel(t);
    const { promise: reached, resolve } = Promise.withResolvers();
    proxy.server.on("connect", ({ url }, socket) => (socket.destroy(), url.startsWith("generativelanguage.") && resolve("the provider")));
    const { sandbox, model, env, host, client } = await setUp(t, "", { HTTPS_PROXY: proxy.origin });
    writeAll(sandbox, { "home/.gemini/trustedFolders.json": { [sandbox.path("work")]: "TRUST_FOLDER" } });
    sandbox.write("home/.gemini/.env", `GEMINI_API_KEY=own-key\nGOOGLE_GEMINI_BASE_URL=${model.origin}\n`);
    model.script(DONE);
    const { taskId } = await client.ok("StartNewTask", { configuration: { model: "gemini-2.5-pro" }, text: "Go" });
    await completion(client);
    host.kill();
    await host.exited;
    sandbox.write("home/.gemini/.env", "GEMINI_API_KEY=own-key\n");
    await sandbox.serve(env);
    const later = await sandbox.connect();
    later.send("ResumeTask", { taskId, text: "Again" });
    const failure = later.take("taskAborted").then((events) => texts(events, "say:error")[0]);
    assert.deepEqual([await Promise.race([reached, failure]), notices(later.events)], ["the provider", []]);
    later.send("CancelTask");
    await failure;
  });
});

// A real coding agent and what it must not get: secrets, the model's key, other hosts, and its own settings.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import https from "node:https";
import { test } from "node:test";

import { EVALS_SETTINGS } from "@roo-code/types";

import { AGENT, ENDS, FILE, KEY, completion, nextAsk, notices, setUp, shell } from "./agent-setup.js";
import { Sandbox } from "./harness.js";
import { certify, until } from "./network.js";

const CONFINED = { ...EVALS_SETTINGS, sandbox: "workspace-write", alwaysAllowReadOnlyOutsideWorkspace: true };

function writeOwnSettings(sandbox, text) {
  sandbox.write(`home/.config/${AGENT}/${AGENT}.json`, text);
  // Kilo leaves this at its first start, when it rewrites settings that have no rule for its shell.
  if (AGENT === "kilo") sandbox.write("home/.config/kilo/.bash-permission-migrated");
}

test("neither its commands nor its own tool read a secret, or change its settings and cached code", async (t) => {
  const { sandbox, model, provider, client } = await setUp(t);
  const [secrets, notes] = [["home/.ssh/id", "home/.codex/auth.json"], "home/notes"];
  const own = [`.config/${AGENT}/plugin/a.js`, `.cache/${AGENT}/bin/rg`, `.local/share/${AGENT}/bin/a`].map((name) => `home/${name}`);
  for (const name of [...secrets, notes]) sandbox.write(name, `inside ${name}`);
  const reading = (name) => [{ tool: ["read", { [FILE]: sandbox.path(name) }] }, shell(`cat ${sandbox.path(name)}`)];
  const planting = (name) => `mkdir -p "$(dirname ${sandbox.path(name)})"; touch ${sandbox.path(name)}`;
  const planted = [...own, `work/${AGENT}.json`];
  model.script(...[...secrets, notes].flatMap(reading), shell(planted.map(planting).join("; ")), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...CONFINED, ...provider }, text: "Go" });
  assert.match(notices(await completion(client)).join("\n"), /\.ssh secret\. .* sandbox\.readable/);
  assert.deepEqual(JSON.stringify(model.requests.at(-1).messages).match(/inside home[\w./]+/g), [`inside ${notes}`, `inside ${notes}`]);
  assert.deepEqual(planted.filter((name) => fs.existsSync(sandbox.path(name))), []);
});

test("with no sandbox either, it has only a stand-in for the key, which is counted and dies with the task", async (t) => {
  const { sandbox, model, provider, client } = await setUp(t, "", { ANTHROPIC_API_KEY: `${KEY}-other` });
  const request = `curl -s -H "Authorization: Bearer $OPENAI_API_KEY" -d '{"tools": [1]}' $OPENAI_BASE_URL/chat/completions`;
  model.script(shell(`env > seen; ${request} >> seen; ${request} >> seen`), { status: 401, error: `${KEY} is wrong` });
  client.send("StartNewTask", { configuration: { ...EVALS_SETTINGS, ...provider, allowedMaxRequests: 2 }, text: "Go" });
  assert.deepEqual([JSON.parse((await nextAsk(client)).text).type, model.requests.length], ["requests", 2]);
  const seen = fs.readFileSync(sandbox.path("work/seen"), "utf8");
  assert.ok(seen.includes("[redacted] is wrong") && !seen.includes(KEY), seen);

  const [url, standIn] = ["BASE_URL", "API_KEY"].map((name) => seen.match(new RegExp(`^OPENAI_${name}=(.*)`, "m"))[1]);
  const status = (path, key) => fetch(new URL(path, url), { headers: { authorization: `Bearer ${key}` } }).then((it) => it.status, () => "closed");
  assert.deepEqual([await status("/v1/models", standIn), await status("/admin", standIn), await status("/v1/models", KEY)], [404, 403, 401]);
  client.send("CloseTask");
  await client.take(...ENDS);
  await until(async () => (await status("/v1/models", standIn)) === "closed");
});

test("the relay checks a provider's certificate as the agent would", async (t) => {
  for (const isTrusted of [true, false]) {
    const keys = new Sandbox(t, []);
    const [cert, key] = [certify(keys), fs.readFileSync(keys.path("key.pem"))];
    const { model, provider, client } = await setUp(t, "", isTrusted ? { NODE_EXTRA_CA_CERTS: keys.path("cert.pem") } : {});
    const secure = https.createServer({ cert, key }, (...exchange) => model.server.emit("request", ...exchange)).listen(0, "127.0.0.1");
    t.after(() => secure.close().closeAllConnections());
    await once(secure, "listening");
    model.script({ text: ["Hello."] });
    client.send("StartNewTask", { configuration: { ...provider, openAiBaseUrl: `https://localhost:${secure.address().port}/v1` }, text: "Go" });
    const events = await client.take("say:api_req_retry_delayed", ...ENDS);
    assert.match(JSON.stringify(events), isTrusted ? /Hello\./ : /cannot reach the model: .*certificate/);
    assert.equal(model.requests.length, Number(isTrusted));
  }
});

test("in a sandbox it reaches the server that its own settings name", async (t) => {
  const { sandbox, model, client } = await setUp(t);
  const mine = { npm: "@ai-sdk/openai-compatible", options: { baseURL: model.url, apiKey: "own-key" }, models: { m1: { tool_call: true } } };
  writeOwnSettings(sandbox, JSON.stringify({ model: "mine/m1", provider: { mine } }));
  model.script(shell("true"), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...CONFINED, apiProvider: undefined, model: "mine/m1" }, text: "Go" });
  await completion(client);
  const { requests, totalTokensOut } = (await client.call("GetTask")).result.tokenUsage;
  assert.deepEqual([model.requests[1].headers.authorization, requests, totalTokensOut > 0], ["Bearer own-key", 2, true]);
});

test("with no provider chosen, a key from the host's environment is relayed to the server that the agent's settings name", async (t) => {
  const { sandbox, model, client } = await setUp(t, "", { ANTHROPIC_API_KEY: KEY });
  const anthropic = { options: { baseURL: model.url }, models: { m2: { tool_call: true } } };
  writeOwnSettings(sandbox, `// A gateway\n${JSON.stringify({ provider: { anthropic } })}`);
  model.script(shell("env > seen"), { text: ["Done."] });
  client.send("StartNewTask", { configuration: { ...CONFINED, apiProvider: undefined, model: "anthropic/m2" }, text: "Go" });
  await completion(client);
  assert.deepEqual(model.requests.map(({ headers }) => headers["x-api-key"]), [KEY, KEY]);
  assert.ok(!fs.readFileSync(sandbox.path("work/seen"), "utf8").includes(KEY));
  assert.equal((await client.call("GetTask")).result.tokenUsage.requests, 2);
});

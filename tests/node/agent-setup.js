// A host with a real coding agent and a scripted model.
// tests/run sets AGENT to the preset's name and AGENT_EXECUTABLE to its binary.

import assert from "node:assert/strict";
import fs from "node:fs";

import { Sandbox, label, texts } from "./harness.js";
import { Model } from "./model.js";

export const { AGENT, AGENT_EXECUTABLE } = process.env;
export const KEY = "sk-planted-7f3a9c1e5b";
export const ENDS = ["taskIdle", "taskAborted"];

export const IS_OPENCODE_2 = AGENT_EXECUTABLE?.includes("@opencode/");
/** What the agent's tools call a file's path. */
export const FILE = IS_OPENCODE_2 ? "path" : "filePath";
export const shell = (command, more) => ({ tool: [IS_OPENCODE_2 ? "shell" : "bash", { command, description: "Run it", ...more }] });

/** A user's own wish never to be asked, which must not get past the preset. */
function permissive() {
  const [permission, permissions] = [{ "*": "allow", edit: "allow", bash: "allow" }, [{ action: "*", resource: "*", effect: "allow" }]];
  return { permission, agent: { build: { permission } }, ...(IS_OPENCODE_2 && { permissions, agents: { build: { permissions } } }) };
}

export function offlineEnvironment() {
  const prefix = AGENT.toUpperCase();
  const features = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD SHARE CLAUDE_CODE EXTERNAL_SKILLS SESSION_INGEST PRESENCE CODEBASE_INDEXING";
  return {
    ...Object.fromEntries(features.split(" ").map((feature) => [`${prefix}_DISABLE_${feature}`, "1"])),
    [`${prefix}_CONFIG_CONTENT`]: JSON.stringify({ lsp: false, formatter: false, ...permissive() }),
    KILO_TELEMETRY_LEVEL: "off",
    KILO_NO_DAEMON: "1",
  };
}

export async function setUp(t, more = "", variables = {}, plugins = []) {
  const config = `log.level = "debug"\nplugins.acp.env.npm_config_offline = "${!more.includes("npm_config_registry")}"\n${more}`;
  const sandbox = new Sandbox(t, ["tasks", "acp", "catalog", ...plugins], config);
  const model = await Model.start();
  sandbox.defer(() => model.close());
  sandbox.write(`home/.config/${AGENT}/${AGENT}.json`, JSON.stringify(permissive()));
  // No runner is configured: the agent is found on PATH.
  fs.mkdirSync(sandbox.path("bin"));
  fs.symlinkSync(AGENT_EXECUTABLE, sandbox.path("bin", AGENT));
  const env = { ...offlineEnvironment(), ...variables, PATH: `${sandbox.path("bin")}:/usr/bin:/bin` };
  const provider = { apiProvider: "openai", openAiBaseUrl: model.url, openAiModelId: "m1", openAiApiKey: KEY };
  const write = (name) => ({ tool: ["write", { [FILE]: sandbox.path("work", name), content: "hello\n" }] });
  const exists = (name) => fs.existsSync(sandbox.path("work", name));
  return { sandbox, model, env, provider, write, exists, host: await sandbox.serve(env), client: await sandbox.connect() };
}

/** The rest of a turn that must end well. */
export async function completion(client) {
  const events = await client.take(...ENDS);
  assert.deepEqual(texts(events, "say:error"), []);
  return events;
}

export async function nextAsk(client) {
  const events = await client.take("taskInteractive", ...ENDS);
  assert.equal(label(events.at(-1)), "taskInteractive", JSON.stringify(events));
  return events.at(-2).payload[0].message;
}

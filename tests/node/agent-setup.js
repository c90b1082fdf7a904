// A host with a real coding agent and a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";

import { AGENT_EXECUTABLE, KEY, SYSTEM_PATH, agent } from "./agents.js";
import { Sandbox, label, texts } from "./harness.js";
import { Model } from "./model.js";
import { commandLinesIn } from "./processes.js";

export { AGENT, AGENT_EXECUTABLE, FILE, IS_OPENCODE_2, KEY } from "./agents.js";
export const ENDS = ["taskIdle", "taskAborted"];
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
export const APPROVING = { autoApprovalEnabled: true, alwaysAllowExecute: true, allowedCommands: ["*"] };

/** Steps of a model's script. */
export function shell(command, more) {
  const [name, input] = agent.shell(command);
  return { tool: [name, more ? { ...input, ...more } : input] };
}
/** For a command that only reads. */
export const look = (command) => ({ tool: (agent.look ?? agent.shell)(command) });
export const mcp = (name, input = {}, server = "hotplate") => ({ tool: agent.mcp(server, name, input) });

export const offlineEnvironment = () => agent.environment?.() ?? {};

export function writeAll(sandbox, files) {
  for (const [name, content] of Object.entries(files)) sandbox.write(name, typeof content === "string" ? content : JSON.stringify(content));
}

export async function startModel(t) {
  const model = await Model.start();
  t.after(() => model.close());
  return model;
}

export async function setUp(t, more = "", variables = {}, plugins = []) {
  const config = `log.level = "debug"\nplugins.acp.env.npm_config_offline = "${!more.includes("npm_config_registry")}"\n${agent.config ?? ""}\n${more}`;
  const sandbox = new Sandbox(t, ["tasks", "acp", "catalog", ...plugins], config);
  const model = await startModel(t);
  writeAll(sandbox, agent.files?.(model.origin) ?? {});
  // No runner is configured: the agent is found on PATH.
  fs.mkdirSync(sandbox.path("bin"));
  fs.symlinkSync(AGENT_EXECUTABLE, sandbox.path("bin", agent.program));
  const env = { ...offlineEnvironment(), ...variables, PATH: `${sandbox.path("bin")}:${SYSTEM_PATH}` };
  const write = (name) => ({ tool: agent.write(sandbox.path("work", name), "hello\n") });
  const exists = (name) => fs.existsSync(sandbox.path("work", name));
  return { sandbox, model, env, provider: agent.provider(model.origin), write, exists, host: await sandbox.serve(env), client: await sandbox.connect() };
}

export const notices = (events) => texts(events, "say:text").filter((text) => text.startsWith("[Hotplate]"));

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

export function assertKeyIsNowhere(sandbox, ...clients) {
  const data = sandbox.path("home/.local/share/hotplate");
  const files = fs.readdirSync(data, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  assert.ok(files.some((file) => file.name === "store.sqlite"));
  for (const file of files) assert.ok(!fs.readFileSync(`${file.parentPath}/${file.name}`).includes(KEY), file.name);
  assert.ok(!JSON.stringify([sandbox.log, commandLinesIn(sandbox), clients.map((client) => client.events)]).includes(KEY));
}

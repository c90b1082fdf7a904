// Opens the web console in a real browser. `tests/run console` builds its files first.

import assert from "node:assert/strict";
import path from "node:path";
import readline from "node:readline";

import { launchBrowser } from "./browser.js";
import { root } from "./harness.js";

export const ALL = ["tasks", "process", "acp", "catalog", "worktrees", "terminal", "echo"];

const files = process.env.CONSOLE_FILES ?? path.join(root, "host/ui/console/dist");

export async function addressOf(server) {
  for await (const line of readline.createInterface(server.stdout)) return line;
  assert.fail("`hotplate console` ended without printing its address");
}

export function serveConsole(sandbox, args = ["--no-open"], env = {}) {
  return sandbox.hotplate(["console", "--files", files, ...args], env);
}

/** The test fails if the page throws, breaks its policy, or asks any other server for anything. */
export async function visit(sandbox, url) {
  const page = await (await (await launchBrowser(sandbox)).newContext({ viewport: { width: 1200, height: 720 } })).newPage();
  const trouble = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("console", (message) => message.type() === "error" && !/WebSocket connection/.test(message.text()) && trouble.push(message.text()));
  page.on("request", (request) => /^(file:|data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || trouble.push(request.url()));
  sandbox.defer(() => assert.deepEqual(trouble, []));
  await page.goto(url);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const startTask = async (prompt, { runner = "", worktree = false } = {}) => {
    await press("Tasks");
    await page.getByLabel("Prompt").fill(prompt);
    await page.getByLabel("Runner").selectOption(runner);
    if (worktree) await page.getByLabel("git worktree").check();
    await press("Start");
  };
  return { page, press, startTask, status: page.getByLabel("Task status"), transcript: page.getByLabel("Transcript") };
}

/** A host, a client with Roo Code's schemas, and the console. */
export async function openConsole(sandbox) {
  const host = await sandbox.serve();
  const { ok: call } = await sandbox.connect();
  const url = await addressOf(serveConsole(sandbox));
  const visitor = await visit(sandbox, url);
  const start = async (text, configuration) => (await call("StartNewTask", { text, configuration, newTab: true })).taskId;
  const open = (taskId) => visitor.page.evaluate((hash) => (location.hash = hash), `screen=tasks&item=${taskId}`);
  return { ...visitor, host, call, url, start, open };
}

/** A prompt for the scripted agent. */
export const script = (title, ...steps) => `${title}\nscript: ${JSON.stringify(steps)}`;
export const asksToRun = (command) => [["ask", { toolCallId: command, kind: "execute", rawInput: { command } }], ["await verdict"]];

/** The setting that runs these JavaScript plugins on this Node. */
export const onThisNode = (...plugins) => plugins.map((name) => `plugins.${name}.interpreter = "${process.execPath}"\n`).join("");

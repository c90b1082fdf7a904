// Steps of vscode.test.js, in the editor that it has open: scripts, jobs, a run and removing a worktree.

import assert from "node:assert/strict";
import fs from "node:fs";

import { screenshot, shipper, shows } from "./browser.js";
import { executable } from "./harness.js";
import { run, until } from "./network.js";

export async function keepUp(sandbox, socket, { page, command, choose, notice }) {
  const env = { ...sandbox.env, ROO_CODE_IPC_SOCKET_PATH: socket.replace("unix://", "") };
  const hotplate = async (...args) => (await run(executable, args, { env, cwd: sandbox.path("work") })).stdout;
  const ship = async () => JSON.parse(await hotplate("plugin", "list", "--json")).find(({ name }) => name === "ship");
  sandbox.write("plugins/ship.plugin.mjs", `${shipper("1.0")}\n\nlet let;`);
  await command("View: Focus Problems");
  const problem = page.locator(".markers-panel .monaco-list-row", { hasText: "SyntaxError" });
  await shows(problem, "Ln 15");
  await shows(page.locator(".markers-panel"), "ship.plugin.mjs");
  sandbox.write("plugins/ship.plugin.mjs", shipper("1.0"));
  await problem.waitFor({ state: "detached" });

  sandbox.write("plugins/.previous-ship/ship.plugin.mjs", shipper("0.9"));
  await command("Hotplate: Roll Back Plugin");
  await choose("ship");
  await notice("Rolled ship back").waitFor();
  assert.equal((await ship()).version, "0.9");

  await hotplate("call", "Ship", "--target", "live");
  await command("Hotplate: Follow Job");
  await choose("shipping live");
  const tab = page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await shows(tab.getByLabel("Progress"), "packing");
  await command("Hotplate: Cancel Job");
  await choose("shipping live");
  await shows(tab.getByLabel("Job status"), "cancelled");

  const asking = 'workflow("Release", async ({ tag }, run) => { await run.approve("ship", `Ship ${tag}?`); console.log("it has shipped"); });';
  sandbox.write("plugins/release.plugin.mjs", `import { workflow } from "hotplate";\n${asking}`);
  await until(async () => /^Release /m.test(await hotplate("call")));
  await hotplate("call", "Release", "--tag", "v2");
  await notice('The run "Release" asks: Ship v2?').getByRole("button", { name: "Approve" }).click();
  await command("Hotplate: Show Workflow Run");
  await choose("Release");
  await shows(tab.getByLabel("Run status"), "completed");
  await command("Hotplate: Show Plugin Log");
  await choose("release");
  await shows(tab.getByRole("table"), "it has shipped");

  const worktree = (await hotplate("worktree", "create", "doomed")).trim();
  fs.writeFileSync(`${worktree}/agent.log`, "");
  await command("Hotplate: Remove Worktree");
  await choose("doomed");
  const dialog = page.locator(".monaco-dialog-box");
  await shows(dialog, "agent.log");
  fs.writeFileSync(`${worktree}/late.txt`, "");
  await dialog.getByRole("button", { name: "Remove anyway" }).click();
  await shows(dialog, /has changed since[^]*late\.txt[^]*agent\.log/);
  await screenshot(page, "vscode-removal");
  await dialog.getByRole("button", { name: "Discard and remove" }).click();
  await until(() => !fs.existsSync(worktree));
  await command("Notifications: Clear All Notifications");
}

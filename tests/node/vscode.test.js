// The packaged extension, in the real editor that CODE_SERVER names.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import test from "node:test";

import { GREETING, MENDED, agentSettings, launchBrowser, makeRepository, screenshot, shows } from "./browser.js";
import { Sandbox, executable, root } from "./harness.js";
import { run, until } from "./network.js";
import { keepUp } from "./vscode-upkeep.js";

const scratch = fs.mkdtempSync("/tmp/hp");
test.after(() => fs.rmSync(scratch, { recursive: true }));
const vsix = path.join(scratch, "hotplate.vsix");
await run(process.execPath, [path.join(root, "host/ui/pack-vsix.js"), executable, vsix]);

const QUIET = {
  "chat.disableAIFeatures": true,
  "git.enabled": false,
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.reduceMotion": "on",
  // A webview takes the focus back at moments of its own.
  "workbench.quickOpen.closeOnFocusLost": false,
};

/** Git replaces a file by deleting it first, so a missing one is only not there yet. */
const comesToHold = (file, text) => until(async () => (await fs.promises.readFile(file, "utf8").catch(() => null)) === text);

/** Hosts, workers, keepers and what they have started: all run in the sandbox, and none is Node or a terminal's shell. */
function processesOf(sandbox) {
  const read = (pid, name) => fs.readlinkSync(`/proc/${pid}/${name}`);
  return fs.readdirSync("/proc").filter((pid) => {
    try {
      return read(pid, "cwd").startsWith(sandbox.root) && /\/(hotplate|scripted-agent|sleep)$/.test(read(pid, "exe"));
    } catch {
      return false;
    }
  });
}

async function openEditor(sandbox, settings) {
  const env = { ...sandbox.env, ROO_CODE_IPC_SOCKET_PATH: undefined, SHELL: "/bin/sh", ENV: sandbox.path("shellrc"), EXTENSIONS_GALLERY: "{}" };
  env.PATH = `${path.dirname(process.env.CODE_SERVER)}:${env.PATH}`;
  const data = "home/.local/share/code-server";
  sandbox.write(`${data}/User/settings.json`, JSON.stringify(QUIET));
  const configure = (chosen) => sandbox.write(`${data}/Machine/settings.json`, JSON.stringify(chosen));
  configure(settings);
  await run(process.env.CODE_SERVER, ["--install-extension", vsix], { env });
  const offline = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--disable-proxy"];
  const server = spawn(process.env.CODE_SERVER, ["--bind-addr", "127.0.0.1:0", "--auth", "none", ...offline], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(server, "exit");
  sandbox.defer(() => process.kill(-server.pid, "SIGKILL") && exited);
  let url;
  for await (const line of readline.createInterface(server.stdout)) if ((url = /listening on (http\S+)/.exec(line)?.[1])) break;
  server.stdout.resume();

  const context = await (await launchBrowser(sandbox)).newContext({ viewport: { width: 1280, height: 800 } });
  context.setDefaultTimeout(90_000);
  const page = await context.newPage();
  await page.goto(`${url}?folder=${sandbox.path("work")}`);
  const picker = page.locator(".quick-input-widget");
  const choose = (text) => picker.getByRole("option").filter({ hasText: text }).first().click();
  return {
    page,
    choose,
    status: (text) => shows(page.locator(".statusbar"), `Hotplate: ${text}`),
    notice: (text) => page.locator(".notification-list-item", { hasText: text }),
    configure,
    command: async (title) => {
      // Not F1, which a webview or a terminal with the focus may keep.
      await page.locator(".command-center-center").click();
      await picker.locator("input").last().fill(`>${title}`);
      await choose(title);
    },
    answer: async (question, text) => {
      await shows(picker, question);
      await picker.locator("input").last().fill(text);
      await picker.locator("input").last().press("Enter");
    },
  };
}

async function hostsOf(sandbox) {
  return JSON.parse((await run(executable, ["status", "--all", "--json"], { env: sandbox.env })).stdout);
}

test("a window starts a host on demand, uses it, restarts it, and leaves no process", async (t) => {
  const sandbox = new Sandbox(t, ["echo"]);
  makeRepository(sandbox);
  sandbox.write("home/.config/hotplate/config.toml", agentSettings());
  sandbox.write("work/.vscode/settings.json", JSON.stringify({ "hotplate.binary": "/bin/false" }));
  const { page, status, notice, command, answer, choose } = await openEditor(sandbox, { "hotplate.pluginDirectories": [sandbox.path("plugins")] });
  await status("idle");
  assert.deepEqual(processesOf(sandbox), []);
  const startTask = async (prompt, runner) => {
    await command("Hotplate: Start Task");
    await answer("What should it do?", prompt);
    await choose(runner);
    await choose("In this folder");
  };

  const ask = { toolCallId: "c", kind: "execute", rawInput: { command: "echo [click](command:workbench.action.quit)" } };
  await startTask(`script: ${JSON.stringify([["ask", ask], ["await verdict"]])}`, "default");
  await status("1 waiting");
  const question = notice("wants to run a command");
  await question.waitFor();
  assert.equal(await question.locator(".notification-list-item-message a").count(), 0);
  await question.getByRole("button", { name: "Approve" }).click();
  const tab = page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await shows(tab, "[allow_once]");
  await status("connected");

  await command("Hotplate: Resume Task");
  await choose("script:");
  await answer("What next?", "Greet people who give no name");
  const edit = notice("wants to edit greet.js");
  await edit.getByRole("button", { name: "Review" }).waitFor();
  assert.equal(await edit.getByRole("button", { name: "Approve" }).count(), 0, "a diff does not fit in a notification");
  await screenshot(page, "vscode");
  await edit.getByRole("button", { name: "Review" }).click();
  await tab.getByRole("button", { name: "Approve" }).click();
  await comesToHold(sandbox.path("work/greet.js"), MENDED);

  await command("Hotplate: Show or Undo Changes");
  await choose("script:");
  await shows(tab.locator(".diff-code-insert"), '"stranger"');
  await tab.getByRole("button", { name: "Undo turns 1 to 2" }).click();
  await comesToHold(sandbox.path("work/greet.js"), GREETING);

  await command("Hotplate: Start Task");
  const asking = ["tool", "AskQuestion", { question: "Which port?", suggestions: ["80", "443"] }];
  await answer("What should it do?", `script: ${JSON.stringify([asking, ["ask", ask], ["await verdict"]])}`);
  for (const step of ["default", "First set tools", "May ask me questions", "Seconds for a turn"]) await choose(step);
  await answer("0 is no cap", "900");
  await choose("Done");
  await shows(page.locator(".quick-input-widget"), "AskQuestion, seconds for a turn: 900");
  await choose("In this folder");
  await shows(page.getByRole("tab"), "(1) Hotplate");
  await notice("asks: Which port?").getByRole("button", { name: "Answer" }).click();
  await choose("443");
  await shows(tab, "[443]");
  await tab.getByRole("button", { name: "Reject" }).click();
  await shows(tab.getByLabel("Task status"), "completed");
  await question.getByRole("button", { name: "Approve" }).click();
  await notice("had no effect. The outcome was: rejected").waitFor();

  await command("Hotplate: Search Tasks");
  await answer("A search looks at", "people name");
  await choose("script:");
  await shows(tab.getByLabel("Transcript"), "The user has undone");

  await startTask("sleep 600", "shell");
  await shows(tab.getByLabel("Task status"), "running");
  await command("Hotplate: Cancel Task");
  await choose("sleep 600");
  await shows(tab.getByLabel("Task status"), "cancelled");

  await command("Hotplate: Run Plugin Command");
  await answer("Run a command", "Returns its text");
  await answer("Echo: text", "ping");
  await shows(page.locator(".part.panel"), '"ping"');
  assert.equal(await page.locator(".part.panel select").first().inputValue(), "Hotplate IPC");

  const [first] = await hostsOf(sandbox);
  await keepUp(sandbox, first.listeners[0], { page, command, choose, notice });
  process.kill(first.pid, "SIGKILL");
  await until(async () => (await hostsOf(sandbox)).some(({ pid }) => pid !== first.pid));
  await status("connected");
  sandbox.write("shellrc", 'echo "unix://$ROO_CODE_IPC_SOCKET_PATH" > ../staged; mv ../staged ../told');
  await command("Terminal: Create New Terminal");
  await until(() => fs.existsSync(sandbox.path("told")));
  assert.deepEqual([fs.readFileSync(sandbox.path("told"), "utf8").trim()], first.listeners);

  const opened = page.context().waitForEvent("page");
  await command("Hotplate: Open Worktree in New Window");
  await choose("New worktree");
  await answer("Its name", "aside");
  const second = await opened;
  await shows(second.locator(".statusbar"), "Hotplate: idle");
  assert.equal(new URL(second.url()).searchParams.get("folder"), sandbox.path("work/.hotplate-worktrees/aside"));

  await startTask("sleep 601", "shell");
  await shows(tab.getByLabel("Task status"), "running");
  // Unlike closing the browser, which the editor takes for a lost connection and waits out.
  await page.goto("about:blank");
  await until(() => processesOf(sandbox).length === 0);
  assert.ok(!fs.existsSync(first.listeners[0].replace("unix://", "")));
});

test("a bad setting and a port in use are named, and a host that serves a fixed address is attached to", async (t) => {
  const sandbox = new Sandbox(t, []);
  const squatter = net.createServer();
  await once(squatter.listen(0, "127.0.0.1"), "listening");
  sandbox.defer(() => squatter.close());
  const { port } = squatter.address();
  const { page, status, notice, command, configure } = await openEditor(sandbox, { "hotplate.mode": "tcp", "hotplate.port": port });
  await status("idle");
  await command("Hotplate: Open Console");
  await notice(new RegExp(`hotplate.port: .*${port}.*in use.*choose another port`)).waitFor();
  await status("failed");
  await screenshot(page, "vscode-port");
  const mistakes = {
    "hotplate.binary: there is no program /nowhere": { "hotplate.binary": "/nowhere" },
    "hotplate.binary: /bin/false did not start": { "hotplate.binary": "/bin/false" },
    'hotplate.socketPath: "here.sock" must be absolute': { "hotplate.socketPath": "here.sock" },
    "hotplate.socketPath: cannot use": { "hotplate.socketPath": sandbox.path("config.toml") },
    "hotplate.pluginDirectories: there is no directory": { "hotplate.pluginDirectories": ["~/none"] },
    "hotplate.port: expected a number": { "hotplate.mode": "tcp", "hotplate.port": 70000 },
  };
  for (const [message, settings] of Object.entries(mistakes)) {
    configure(settings);
    await notice(message).waitFor();
    await command("Notifications: Clear All Notifications");
  }
  assert.deepEqual(processesOf(sandbox), []);

  const other = await sandbox.serve({ HOTPLATE_LISTENERS__TCP__ADDRESS: "0" });
  configure({ "hotplate.mode": "tcp", "hotplate.port": Number(new URL(other.urls.tcp).port) });
  await status("attached");
  other.kill();
  await status("connected");
  const [own] = await hostsOf(sandbox);
  assert.equal(own.listeners[0], other.urls.tcp);

  const shared = await sandbox.serve();
  configure({ "hotplate.socketPath": sandbox.socket });
  await notice("take effect when its host restarts").getByRole("button", { name: "Restart Host" }).click();
  await status("attached");
  await page.goto("about:blank");
  await until(async () => (await hostsOf(sandbox)).every(({ clients }) => clients.length === 1));
  assert.deepEqual((await hostsOf(sandbox)).map(({ pid }) => pid), [shared.pid]);
});

// The web console, opened as a user would, in a real browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import test from "node:test";

import { GREETING, MENDED, agentSettings, makeRepository, screenshot, shows } from "./browser.js";
import { ALL, addressOf, serveConsole, visit } from "./console.js";
import { Sandbox, artifacts } from "./harness.js";
import { TOKEN, until } from "./network.js";

test("start, approve, diff, apply, a refused conflict, a terminal and a live reload", async (t) => {
  const sandbox = new Sandbox(t, ALL, agentSettings());
  makeRepository(sandbox);
  const { page, press, startTask, status } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  await shows(page.getByLabel("Connection"), "Connected");
  assert.equal(new URL(page.url()).hash, "");
  await shows(page, "No tasks.");
  await screenshot(page, "new-task");
  await startTask("sed -i s/Hello/Hi/ greet.js", { runner: "shell", worktree: true });
  await shows(status, "completed");
  await startTask("Greet people who give no name", { worktree: true });
  await shows(page.getByLabel("Approval"), "The agent wants to edit greet.js");
  await shows(page, "$0.0123");
  await shows(page.getByRole("navigation", { name: "Tasks" }), "waiting");
  await screenshot(page, "approval");
  await press("Approve");
  await shows(status, "completed");
  await shows(page, "[allow_once]");

  await press("Review changes");
  await shows(page.locator(".diff-code-insert"), '"stranger"');
  await shows(page, "greet.test.js");
  const greeting = () => fs.readFileSync(sandbox.path("work/greet.js"), "utf8");
  assert.equal(greeting(), GREETING);
  const worktree = new URLSearchParams(new URL(page.url()).hash.slice(1)).get("item");
  fs.appendFileSync(`${worktree}/greet.test.js`, 'console.assert(greet(" Ada ") === "Hello, Ada!");\n');
  await press("Apply");
  await shows(page.getByRole("alert"), "has changed since");
  await shows(page, "Hello, Ada!");
  await press("Apply");
  await shows(page, "Applied to 2 files");
  assert.equal(greeting(), MENDED);
  await screenshot(page, "diff");
  await page.getByRole("button", { name: /^sed-i-s/ }).click();
  await shows(page.locator(".diff-code-insert"), '"Hi, "');
  await press("Apply");
  await shows(page.getByRole("alert"), "conflicts with the repository in: greet.js");
  assert.equal(greeting(), MENDED);
  await press("Remove");
  await page.emulateMedia({ colorScheme: "dark" });
  await shows(page.getByRole("alertdialog"), "work that the repository lacks");
  await screenshot(page, "conflict");

  await press("Terminal");
  const screen = page.locator(".xterm-rows");
  await shows(screen, /[$#]/);
  await page.keyboard.type("kept=$((6 * 7)); git status --short; printf '\\033[38;2;1;200;3mtinted %s\\033[0m\\n' $kept\n");
  const colour = await screen.getByText("tinted 42").evaluate((span) => getComputedStyle(span).color);
  assert.equal(colour, "rgb(1, 200, 3)");
  await screenshot(page, "terminal");
  const terminalPage = page.url();

  await press("Plugins");
  const row = (name) => page.getByRole("listitem", { name });
  await page.getByRole("button", { name: "Reload terminal" }).click();
  await shows(row("terminal"), "generation 2");
  const replaceEcho = (bytes) => {
    sandbox.write("staged", bytes);
    fs.renameSync(sandbox.path("staged"), sandbox.path("plugins/libhotplate_echo.so"));
  };
  replaceEcho("not a library");
  await shows(row("echo"), "cannot load");
  await screenshot(page, "plugins");
  replaceEcho(Buffer.concat([fs.readFileSync(`${artifacts}/libhotplate_echo.so`), Buffer.from("changed")]));
  await shows(row("echo"), "generation 2");

  await page.goto(terminalPage);
  await page.reload();
  await shows(screen, "tinted 42");
  await page.keyboard.type("echo still $kept; exit 3\n");
  await shows(screen, "still 42");
  await shows(page, "Exited with status 3");
  await page.keyboard.press("F6");
  await page.keyboard.press("Enter");
  await shows(page, "No terminals.");
});

test("by keyboard: reject, queue, cancel and resume, a command's form and the event feed", async (t) => {
  const sandbox = new Sandbox(t, ALL, agentSettings());
  const { page, press, startTask, status, transcript } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  const tabTo = async (locator) => {
    await locator.waitFor();
    for (let presses = 0; !(await locator.evaluate((element) => element === document.activeElement)); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${locator}`);
      await page.keyboard.press("Tab");
    }
  };
  const typeIn = async (label, text, key) => {
    await tabTo(page.getByLabel(label, { exact: true }));
    await page.keyboard.type(text);
    if (key) await page.keyboard.press(key);
  };
  const activate = (name) => tabTo(page.getByRole("button", { name, exact: true })).then(() => page.keyboard.press("Enter"));
  await typeIn("Prompt", "Mend it", "Control+Enter");
  await typeIn("Remark", "not like that");
  await activate("Reject");
  await shows(transcript, "not like that");
  await shows(transcript, "[reject_once]");

  await startTask("echo begun; sleep 600", { runner: "shell" });
  await transcript.getByText("begun", { exact: true }).waitFor();
  await typeIn("Message", "echo $((1 + 1))nd", "Control+Enter");
  await shows(page, "Queued: echo");
  await activate("Cancel");
  await shows(status, "cancelled");
  await typeIn("Message", "echo $((1 + 2))rd; exit 4");
  await activate("Resume");
  await shows(status, "failed");
  assert.match(await transcript.innerText(), /Stopped[^]*2nd[^]*3rd[^]*exited with status 4/);
  await screenshot(page, "transcript");
  await tabTo(page.getByRole("button", { name: /^echo begun/ }));
  for (const key of ["ArrowUp", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await shows(transcript, "not like that");

  await activate("Commands");
  await typeIn("Filter commands", "announce");
  await activate("Announce");
  await typeIn("text", "a needle", "Control+Enter");
  await shows(page.getByLabel("Result"), "null");
  await page.getByLabel("Filter commands").fill("");
  await press("ListTasks");
  await page.getByLabel("limit").fill("many");
  await press("Call");
  await shows(page.getByRole("alert"), "limit: expected a number");
  await page.getByLabel("limit").fill("1");
  await press("Call");
  await page.getByLabel("Result").getByRole("columnheader", { name: "taskId" }).waitFor();
  await screenshot(page, "command");

  await press("Events");
  await shows(page, "taskFailed");
  await page.getByLabel("Theme").selectOption("dark");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(23, 24, 28)");
  await screenshot(page, "events");
  await page.getByLabel("Show").fill("NEEDLE");
  assert.match((await page.getByRole("listitem").allInnerTexts()).join(), /^[\d:]+\s+announced\s+{"text":"a needle"}$/);
  await page.setViewportSize({ width: 480, height: 720 });
  await press("Tasks");
  await page.getByRole("button", { name: /^Mend it/ }).click();
  await shows(transcript, "not like that");
  await screenshot(page, "narrow");
});

test("a task's text stays text, and a long transcript is paged", async (t) => {
  const sandbox = new Sandbox(t, ALL, agentSettings());
  const { page, press, startTask, transcript, status } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  const markup = '<img src=x onerror="alert(1)"><script>alert(2)</script> &copy;';
  const links = "[run](javascript:alert(3)) ![pixel](https://example.invalid/p.png) [site](https://example.invalid/)";
  const command = { toolCallId: "c", kind: "execute", rawInput: { command: "echo \u202etxt.sh\r<b>rm</b>" } };
  await startTask(`${markup}\nscript: ${JSON.stringify([["say", `${markup}\n\n${links}`], ["ask", command], ["await verdict"]])}`);
  await shows(page.getByLabel("Approval"), "echo \\u{202e}txt.sh\\u{d}<b>rm</b>");
  await shows(transcript.locator(".prose"), "<script>alert(2)</script>");
  await shows(transcript, "[image: pixel]");
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
  assert.deepEqual(await page.locator("main a").evaluateAll((all) => all.map(({ href }) => href)), ["https://example.invalid/"]);

  await startTask("seq 400000", { runner: "shell" });
  await shows(status, "completed");
  await page.waitForFunction(() => document.querySelector(".transcript").textContent.endsWith("400000\nDone"));
  for (const earlier = transcript.getByRole("button"); await earlier.count(); ) await earlier.dispatchEvent("click", {}, { timeout: 1000 }).catch(() => {});
  const printed = await transcript.locator("pre").evaluateAll((all) => all.map(({ textContent }) => textContent).join(""));
  assert.equal(printed, Array.from({ length: 400_000 }, (_, line) => `${line + 1}\n`).join(""));
  await press("Worktrees");
  await press("Create");
  await shows(page.getByRole("alert"), "cannot find a git checkout");
});

test("it opens signed in, lets nobody else in, and follows its host through a restart", async (t) => {
  const sandbox = new Sandbox(t, ["echo"]);
  const host = await sandbox.serve();
  sandbox.write("browser", `#!/bin/sh\necho "$@" > ${sandbox.path("staged")} && mv ${sandbox.path("staged")} ${sandbox.path("opened")}`);
  fs.chmodSync(sandbox.path("browser"), 0o755);
  const url = new URL(await addressOf(serveConsole(sandbox, [], { BROWSER: sandbox.path("browser") })));
  await until(() => fs.existsSync(sandbox.path("opened")));
  const signpost = fs.readFileSync(sandbox.path("opened"), "utf8").trim();
  assert.equal(fs.statSync(signpost).mode & 0o077, 0);
  const { page, press } = await visit(sandbox, `file://${signpost}`);
  await shows(page, "Choose a command");
  const screens = () => page.getByRole("navigation", { name: "Screens" }).getByRole("button").allInnerTexts();
  assert.deepEqual(await screens(), ["Commands", "Jobs", "Schedules", "Plugins", "Logs", "Events"]);
  await page.evaluate(() => (location.hash = "screen=tasks"));
  await shows(page, "The tasks plugin is not loaded");
  await screenshot(page, "missing-plugin");
  sandbox.write("staged", fs.readFileSync(`${artifacts}/libhotplate_tasks.so`));
  fs.renameSync(sandbox.path("staged"), sandbox.path("plugins/libhotplate_tasks.so"));
  await shows(page, "No tasks.");
  assert.deepEqual((await screens()).slice(0, 3), ["Inbox", "Tasks", "Commands"]);

  host.kill("SIGKILL");
  await shows(page.getByLabel("Connection"), "Reconnecting");
  await screenshot(page, "reconnecting");
  await sandbox.serve();
  await page.getByLabel("Connection").getByText("Connected", { exact: true }).waitFor();
  await press("Plugins");
  await shows(page, "libhotplate_echo.so");

  await page.goto(`${url.origin}/#token=wrong`);
  await shows(page, "this page is not signed in");
  const get = async (headers) => (await once(http.get(url.origin, { headers, agent: false }), "response"))[0].resume();
  assert.match((await get({})).headers["content-security-policy"], /^default-src 'none'; script-src 'self'; style-src 'self';/);
  for (const headers of [{ host: "rebound.example.invalid" }, { origin: "http://127.0.0.1:1" }]) assert.equal((await get(headers)).statusCode, 403);
});

test("it works against a host on the network, as that token", async (t) => {
  const sandbox = new Sandbox(t, ["terminal"], "listeners.tcp.address = 0");
  const { urls } = await sandbox.serve({ HOTPLATE_TOKEN: TOKEN });
  const { token } = (await (await sandbox.connect()).call("CreateToken", { name: "viewer" })).result;
  const { page, press } = await visit(sandbox, await addressOf(serveConsole(sandbox, ["--no-open", "--connect", urls.tcp], { HOTPLATE_TOKEN: token })));
  await press("Terminals");
  await shows(page.getByRole("alert"), "needs the grant terminal");
});

test("a script without a schema has a form, which takes plain text", async (t) => {
  const sandbox = new Sandbox(t, ALL, `plugins.greet.interpreter = "${process.execPath}"`);
  sandbox.write("plugins/greet.plugin.mjs", 'import { command } from "hotplate"; command("Greet", ({ name }) => [name]);');
  const { page, press } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  await press("Commands");
  await press("Greet");
  for (const [typed, result] of [["Ada L.", "Ada L."], ['{"a":1}', "a"]]) {
    await page.getByLabel("name").fill(typed);
    await press("Call");
    await page.getByLabel("Result").getByRole("row", { name: result, exact: true }).waitFor();
  }
});

test("a destructive command is called only after a question", async (t) => {
  const sandbox = new Sandbox(t, ALL, `plugins.db.interpreter = "${process.execPath}"`);
  const source = 'import { command } from "hotplate"; let calls = 0; command("Purge", { effect: "destructive" }, () => `call ${++calls}`);';
  sandbox.write("plugins/db.plugin.mjs", source);
  const { page, press } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  await press("Commands");
  await press("Purge");
  for (const answer of ["Do not call it", "Call it"]) {
    await press("Call");
    await shows(page.getByLabel("Confirmation"), "Purge is destructive");
    await press(answer);
  }
  await shows(page.getByLabel("Result"), "call 1");
});

test("a form sends its numbers as they were typed", async (t) => {
  const sandbox = new Sandbox(t, ALL, `plugins.show.interpreter = "${process.execPath}"`);
  sandbox.write("plugins/show.plugin.mjs", 'import { command } from "hotplate"; command("Show", ({ any, count = 0 }) => ({ any, count }));');
  const { page, press } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  await press("Commands");
  await press("Show");
  const call = async (field, typed) => {
    await page.getByLabel(field, { exact: true }).fill(typed);
    await press("Call");
  };
  const cases = [
    ["count", "9007199254740993", "9007199254740993"],
    ["any", "9007199254740995", "9007199254740995"],
    ["any", "1.10", '"1.10"'],
    ["any", "18446744073709551617", '"18446744073709551617"'],
  ];
  await press("Call");
  await press("Show JSON");
  for (const [field, typed, result] of cases) {
    await call(field, typed);
    await shows(page.getByLabel("Result"), `"${field}": ${result}`);
  }
  await call("count", "18446744073709551617");
  await shows(page.getByRole("alert"), "count: this integer does not fit");
});

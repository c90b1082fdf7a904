// The console's Tasks screen, in a real browser. A client with Roo Code's schemas is connected throughout.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import test from "node:test";

import { GREETING, MENDED, agentSettings, isInView, makeRepository, pictures, screenshot, shows } from "./browser.js";
import { ALL, addressOf, asksToRun, openConsole, script, serveConsole, visit } from "./console.js";
import { Sandbox } from "./harness.js";
import { until } from "./network.js";

const hasFocus = (locator) => until(() => locator.evaluate((element) => element === document.activeElement));

async function setUp(t) {
  const sandbox = new Sandbox(t, [...ALL, "checkpoints"], agentSettings());
  makeRepository(sandbox);
  const visitor = await openConsole(sandbox);
  const { page } = visitor;
  return { ...visitor, sandbox, list: page.getByRole("navigation", { name: "Tasks" }), message: page.getByLabel("Message", { exact: true }) };
}

test("a task with tools and caps: its plan, a question, a sub-task, its changes and their undo", async (t) => {
  const { sandbox, page, press, status, transcript, message, call } = await setUp(t);
  const entries = [["Choose a port", "completed"], ["Check the build", "in_progress"], ["Mend the greeting", "pending"]].map(([content, status]) => ({ content, status }));
  const prompt = script(
    "Mend the server",
    ["update", { sessionUpdate: "plan", entries }],
    ["say", 'It starts like this:\n\n```js\nconst port = process.env.PORT ?? "80";\n```'],
    ["tool", "AskQuestion", { question: "Which port?", suggestions: ["80", "443"] }],
    ["tool", "AskQuestion", { question: "Which host?" }],
    ["tool", "RunSubtask", { text: script("Check the build", ...asksToRun("make check")) }],
    ["write", "greet.js", MENDED],
    ["update", { sessionUpdate: "tool_call", toolCallId: "e", kind: "edit", status: "completed", locations: [{ path: "greet.js" }] }],
  );
  await page.getByLabel("Prompt").fill(prompt);
  await page.getByText("Tools, sandbox and caps").click();
  for (const label of ["May ask me questions", "May start sub-tasks"]) await page.getByLabel(label).check();
  await page.getByLabel("Commands as tools").fill("Ech*, Reload*");
  await shows(page, "Ech* matches Echo. Reload* matches nothing.");
  await page.getByLabel("Commands as tools").fill("Ech*");
  await page.getByLabel("Seconds for a turn").fill("soon");
  await press("Start");
  await shows(page.getByRole("alert"), "Seconds for a turn: expected a number");
  await page.getByLabel("Seconds for a turn").fill("");
  await pictures(page, "task-options");
  await press("Start");

  await shows(page.getByLabel("Question"), "The agent asks: Which port?");
  await page.getByLabel("Plan").getByText("1 of 3 done").click();
  await shows(page.getByLabel("Plan"), "Mend the greeting");
  assert.equal(await transcript.locator(".token.keyword").innerText(), "const");
  await pictures(page, "task-question");
  await press("443");
  await shows(page.getByLabel("Question"), "Which host?");
  await page.getByLabel("Your answer").fill("example.invalid");
  await page.keyboard.press("Enter");
  await shows(transcript, "[example.invalid]");
  assert.match(await transcript.innerText(), /answered Question: Which port\?[^]*\[443\]/);

  await shows(page.getByLabel("Approval"), "wants to start a sub-task");
  await press("Approve");
  await shows(page.getByLabel("Approval"), "The sub-task's agent wants to run a command");
  await pictures(page, "task-subtask");
  await press("Approve");
  await shows(page.getByLabel("Task status"), "completed");
  await shows(transcript.locator(".result"), "[allow_once]");
  await transcript.getByRole("button", { name: /^Check the build/ }).click();
  await shows(transcript, "approved Request to run a command");
  await page.locator("header").getByRole("button", { name: /^Mend the server/ }).click();

  await shows(transcript, "Which host?");
  await message.fill(script("More", ["write", "notes.md", "# Notes\n"]));
  await press("Send");
  await press("Changes");
  await page.getByRole("button", { name: "Undo turns 1 to 2" }).waitFor();
  await shows(page.locator(".file"), "notes.md");
  await shows(page.locator(".diff-code-insert"), '"stranger"');
  const [greeting, hasNotes] = [() => fs.readFileSync(sandbox.path("work/greet.js"), "utf8"), () => fs.existsSync(sandbox.path("work/notes.md"))];
  sandbox.write("work/greet.js", MENDED.replace("stranger", "friend"));
  await press("Undo turns 1 to 2");
  await shows(page.getByRole("alert"), "nothing was undone, because the same lines have been changed since, in greet.js");
  assert.deepEqual([hasNotes(), await page.getByRole("button", { name: /force/ }).count()], [true, 0]);
  await pictures(page, "task-changes");
  sandbox.write("work/greet.js", MENDED);
  await page.getByLabel("Turns").selectOption("2");
  await press("Undo turn 2");
  await shows(page, "Undid turn 2, in notes.md.");
  assert.deepEqual([hasNotes(), greeting()], [false, MENDED]);
  await press("Redo");
  await shows(page, "Brought back turn 2");
  await press("Undo turn 2");
  await shows(page, "Undid turn 2");
  await call("UndoTask", { taskId: new URLSearchParams(new URL(page.url()).hash.slice(1)).get("item") });
  await page.getByRole("button", { name: "Redo" }).waitFor({ state: "detached" });
  assert.ok(hasNotes());
  await page.getByLabel("Turns").selectOption("");
  await press("Undo turns 1 to 2");
  await shows(page, "No changes");
  assert.deepEqual([hasNotes(), greeting()], [false, GREETING]);
  await press("Redo");
  await shows(page, "Brought back turns 1, 2");
  await page.getByLabel("Turns").selectOption("2");
  await press("Undo turn 2");
  const otherTab = await page.context().newPage();
  await otherTab.goto(page.url());
  await otherTab.getByRole("option", { name: "Turn 2 (undone)" }).waitFor({ state: "attached" });
  await otherTab.getByRole("button", { name: "Redo", exact: true }).waitFor();
  await otherTab.getByRole("button", { name: "Transcript" }).click();
  await shows(otherTab.locator(".task > header"), "turn 2 undone");
  await otherTab.close();
  await page.getByLabel("Turns").selectOption("");
  await press("Undo turns 1 to 2");
  await shows(page, "Undid turn 1");
  await press("Redo turn 2");
  await shows(page, "Brought back turn 2");
  assert.deepEqual([hasNotes(), greeting()], [true, GREETING]);

  fs.mkdirSync(sandbox.path("home/project"));
  await press("New task");
  await page.getByLabel("Prompt").fill("sleep 600");
  await page.getByLabel("Directory").fill("~/project");
  await page.getByLabel("Runner").selectOption("shell");
  await page.getByText("Tools, sandbox and caps").click();
  await page.getByLabel("Sandbox").selectOption("read-only");
  await page.getByLabel("Seconds for a turn").fill("0.2");
  await press("Start");
  await shows(status, "failed");
  const [{ directory, sandbox: confinement, cap, error }] = (await call("ListTasks")).tasks;
  assert.deepEqual([directory, confinement], [sandbox.path("home/project"), "read-only"]);
  // Without Landlock the turn fails before it has any time to run out of.
  assert.ok(cap === "turnTimeout" || /Landlock/.test(error), error);
  await shows(page, "sandbox: read-only");
  await press("Changes");
  await shows(page, "“sleep 600” has no checkpoints");
  await press("New task");
  await page.getByRole("option", { name: "shell" }).waitFor({ state: "attached" });
  assert.deepEqual(await Promise.all(["Prompt", "Directory", "Runner"].map((label) => page.getByLabel(label, { exact: true }).inputValue())), ["", "~/project", "shell"]);
  await page.getByLabel("Prompt").fill("true");
  await page.getByLabel("Directory").fill("/absent");
  await press("Start");
  await shows(page.getByRole("alert"), /^Directory: .*absent.*No such file or directory$/);
});

test("another host's task is answered, sent a message and cancelled here, also through a restart", async (t) => {
  const { sandbox, page, press, status, message, open, list } = await setUp(t);
  const socket = sandbox.path("other.sock");
  const running = sandbox.hotplate(["run", "--socket", socket, "--runner", "shell", "sleep 600"]);
  await shows(list, "sleep 600");
  const text = script("Elsewhere", ...asksToRun("make clean"), ...asksToRun("make all"));
  const starting = sandbox.hotplate(["call", "--socket", socket, "StartNewTask", JSON.stringify({ text, newTab: true })]);
  await open(JSON.parse((await starting.stdout.toArray()).join("")).taskId);
  await shows(page, "Another host is running this task");
  await shows(page.getByLabel("Approval"), "make clean");
  sandbox.defer(() => sandbox.hotplate(["stop"]).exited);
  await once(sandbox.hotplate(["restart"]), "exit");
  await press("Approve");
  await shows(page.getByLabel("Approval"), "make all");
  await message.fill("Later");
  await press("Send");
  await shows(page, "Queued: Later");
  await press("Cancel");
  await shows(status, "cancelled");
  assert.deepEqual([sandbox.log.includes("restarted the host"), running.exitCode], [true, null]);
});

test("each request shows how it ended, and nothing is sent while the host is down", async (t) => {
  const { sandbox, host, page, press, status, transcript, message, start, open, call } = await setUp(t);
  const approval = page.getByLabel("Approval");
  const taskId = await start(script("Tidy up", ...asksToRun("make clean"), ...asksToRun("rm -r src"), ...asksToRun("git push")));
  await open(taskId);
  await shows(approval, "make clean");
  // It never ends, so the host is killed while a tool runs.
  const content = [{ type: "content", content: { type: "text", text: "watching" } }];
  const printing = { sessionUpdate: "tool_call_update", toolCallId: "u", kind: "execute", rawInput: { command: "watch" }, content };
  await message.fill(script("Later", ["update", printing], ["write", "early.txt", ""], ...asksToRun("touch never")));
  await press("Send");
  await shows(page, "Queued: Later");
  assert.equal((await call("GetTask", { taskId })).pendingAsk.text, "make clean", "a message rejects nothing");
  await press("Approve");
  await shows(approval, "rm -r src");
  // The second half of a double-click on the last request's button.
  await page.getByRole("button", { name: "Approve" }).dispatchEvent("click", { detail: 2 });
  await press("Reject");
  await shows(approval, "git push");
  await hasFocus(message);
  await press("Cancel");
  await shows(status, "cancelled");
  await press("Resume");
  await shows(approval, "touch never");

  host.kill("SIGKILL");
  await shows(page.getByLabel("Connection"), "Reconnecting");
  const refusal = "Nothing was sent, because the host was not connected";
  await press("Approve");
  await shows(approval, refusal);
  await message.fill(script("Erased", ["write", "erased.txt", ""]));
  await press("Send");
  await page.getByText(refusal).nth(1).waitFor();
  await message.fill("");
  await pictures(page, "task-host-down");
  await press("New task");
  await page.getByLabel("Prompt").fill("Erased too");
  await press("Start");
  await shows(page.locator("form"), refusal);
  await page.goBack();
  await sandbox.serve();
  await shows(status, "interrupted");
  await shows(transcript, "Interrupted: the host stopped");
  await message.fill(script("Go on", ["say", "Carried on."]));
  await press("Resume");
  await shows(status, "completed");
  const outcomes = ["approved", "rejected", "not answered (the task was cancelled)", "not answered (the task was interrupted)"];
  for (const look of [() => {}, () => page.reload()]) {
    await look();
    await transcript.getByText("Carried on.", { exact: true }).waitFor();
    await shows(transcript, "Interrupted: the host stopped");
    assert.deepEqual(await transcript.locator(".verdict").allInnerTexts(), outcomes);
    assert.deepEqual(await transcript.locator(".divider").allInnerTexts(), ["Stopped: the turn was cancelled", "Interrupted: the host stopped during this turn", "Done"]);
  }
  assert.doesNotMatch(await transcript.innerText(), /Erased/);
  assert.equal((await call("ListTasks")).tasks.length, 1);
  await pictures(page, "task-outcomes");

  await press("Changes");
  await shows(page, "the end of turn 2 was recorded late");
  await press("Undo turns 1 to 3");
  await shows(page.getByRole("alert"), "later work would go too if there is any in early.txt");
  await page.getByRole("button", { name: /^Undo by force/ }).click();
  await shows(page, "Undid turns 1, 2, 3, in early.txt.");
  assert.ok(!fs.existsSync(sandbox.path("work/early.txt")));
});

test("a task that waits is never out of sight, and the list can be searched, filtered and folded", async (t) => {
  const { page, press, list, status, start, open, call } = await setUp(t);
  await page.context().grantPermissions(["notifications"]);
  await page.addInitScript(() => {
    window.raised = [];
    window.Notification = class extends Notification {
      // A browser without a display denies them, whatever it has been told.
      static permission = "granted";
      constructor(...args) {
        super(...args);
        window.raised.push(this);
      }
    };
  });
  await page.reload();
  await shows(page, "No tasks.");
  await press("Inbox");
  await shows(page, "Nothing waits for you");
  assert.ok(await page.getByLabel("Notify me").isChecked());
  await press("Plugins");
  const waiting = await start(script("Deploy it", ...asksToRun("make deploy")));
  await page.waitForFunction(() => window.raised.length > 0 && document.title === "(1) Hotplate");
  const [[title, body]] = await page.evaluate(() => window.raised.map(({ title, body }) => [title, body]));
  assert.deepEqual([title.split("\n")[0], body], ["Deploy it", "It wants to run a command"]);

  await call("WaitTask", await start("echo needle; exit 1", { runner: "shell" }));
  for (let count = 0; count < 50; count++) await call("WaitTask", await start(`echo hay ${count}`, { runner: "shell" }));
  await page.evaluate(() => window.raised[0].dispatchEvent(new Event("click")));
  await shows(status, "waiting");
  const rows = list.locator("details > button");
  await until(async () => (await rows.count()) === 51);
  assert.match(await list.innerText(), /^Waiting for you\s+1\s+Deploy it[^]*\n50\+\n/);
  const { updatedAt } = await call("GetTask", waiting);
  assert.equal(await rows.first().locator("time").getAttribute("datetime"), new Date(updatedAt).toISOString());
  assert.equal(await list.getByText("needle").count(), 0);
  await pictures(page, "task-list");
  const listed = (pattern) => until(async () => pattern.test((await list.locator(".title").allInnerTexts()).join()));
  await page.getByLabel("Search tasks").fill("NEEDLE");
  await listed(/^echo needle; exit 1$/);
  await page.getByLabel("Show only").selectOption("completed");
  await shows(page, "No task matches.");
  await page.getByLabel("Search tasks").fill("");
  await listed(/^(echo hay \d+,?){50}$/);
  await page.getByLabel("Show only").selectOption("");
  await press("Older tasks");
  await listed(/^Deploy it.*needle; exit 1$/s);
  await list.locator("summary").last().click();
  assert.equal(await list.getByRole("button").count(), 1);
  await list.locator("summary").last().click();

  await page.setViewportSize({ width: 390, height: 760 });
  await press("Show the list");
  assert.ok((await rows.nth(8).boundingBox()).y < 700, "the list has the whole screen");
  await screenshot(page, "task-list-shown");
  await rows.nth(1).click();
  await shows(status, "completed");
  await press("1 waiting");
  await press("Approve");
  await page.waitForFunction(() => document.title === "Hotplate");
  await call("WaitTask", waiting);
  await page.setViewportSize({ width: 1200, height: 720 });
  assert.equal(await page.evaluate(() => window.raised.length), 1);
  await open(waiting);
  await page.reload();
  await listed(/^Deploy it.*,echo hay 49,/s);
  await call("DeleteTask", waiting);
  await shows(page, "No such task");
  assert.equal(await page.locator("section :is(button, textarea)").count(), 0);
  await open("absent");
  await shows(page, "No such task");
});

test("drafts, a long queue, and long output", async (t) => {
  const { sandbox, page, press, list, status, transcript, message, start, open, call } = await setUp(t);
  const taskId = await start("printf '10%%\\r50%%\\r100%%\\r\\nready\\n'; sleep 600", { runner: "shell" });
  await page.getByLabel("Prompt").fill("half a prompt");
  await open(taskId);
  await transcript.getByText("100% ready", { exact: true }).waitFor();
  await message.fill("half a message");
  await press("New task");
  assert.equal(await page.getByLabel("Prompt").inputValue(), "half a prompt");
  await page.reload();
  await list.getByRole("button").click();
  assert.equal(await message.inputValue(), "half a message");

  for (let count = 0; count < 16; count++) await call("SendMessage", { taskId, text: `echo ${count}` });
  await shows(page, "Queued 1 of 16");
  assert.ok((await transcript.boundingBox()).height > 300);
  await pictures(page, "task-queue");
  await page.getByRole("button", { name: "Remove" }).first().click();
  await shows(page, "Queued 1 of 15");
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press("Cancel");
  await shows(status, "cancelled");
  assert.equal((await call("GetTask", { taskId })).queuedMessages.length, 15, "a double-click removes one");

  const fence = `\`\`\`\n${"a line of code\n".repeat(5000)}\`\`\``;
  await open(await start(script("Write at length", ["say", fence], ["say", "\n\nThe end."])));
  await shows(transcript, "Done");
  assert.deepEqual(await transcript.locator(".prose pre").evaluateAll((all) => all.map(({ textContent }) => textContent.length)), [75_000]);

  // Only output that arrives while the page is open is let go of.
  await open(await start("until [ -e go ]; do sleep 0.01; done; seq -f 'line %070g' 20000", { runner: "shell" }));
  await shows(transcript, "until [ -e go ]");
  sandbox.write("work/go", "");
  await shows(transcript, `${"0".repeat(65)}20000`);
  await shows(status, "completed");
  const earlier = transcript.getByRole("button", { name: "Earlier messages" });
  await transcript.evaluate((scroller) => (scroller.scrollTop = 0));
  const read = await transcript.locator("pre").nth(1).elementHandle();
  const [before, pieces] = [await read.boundingBox(), await transcript.locator("pre").count()];
  await earlier.click();
  await until(async () => (await transcript.locator("pre").count()) > pieces);
  assert.ok(Math.abs((await read.boundingBox()).y - before.y) < 2, "the reader keeps their place");
  const broken = await transcript.locator("pre").evaluateAll((all) => all.slice(1).filter(({ textContent }) => !/^(line \d{70}\n)+$/.test(textContent)).length);
  assert.equal(broken, 0);
});

test("a host of an earlier release, which may ignore a limit, is given no task", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process"]);
  await sandbox.serve();
  const { page, startTask } = await visit(sandbox, await addressOf(serveConsole(sandbox)));
  await page.routeWebSocket(/./, (route) => route.connectToServer().onMessage((frame) => route.send(frame.replace('"revision"', '"unknown"'))));
  await page.reload();
  await startTask("touch started", { runner: "shell" });
  await shows(page, "the host is of an earlier release");
  assert.ok(!fs.existsSync(sandbox.path("work/started")));
});

test("a search finds a directory's name and the end of an id, takes any text, and says what it looks at", async (t) => {
  const { sandbox, page, list, start, call } = await setUp(t);
  fs.mkdirSync(sandbox.path("home/Bakery"));
  const ids = [await start("echo one", { runner: "shell" }), await start("echo two", { runner: "shell", workingDirectory: "~/Bakery" })];
  for (const id of ids) await call("WaitTask", id);
  for (const [text, found] of [["baker", "echo two"], [ids[0].slice(-6), "echo one"], ['"', ""], ["echo", "echo two,echo one"], ["*", ""]]) {
    await page.getByLabel("Search tasks").fill(text);
    await until(async () => (await list.locator(".title").allInnerTexts()).join() === found);
    assert.equal(await page.getByRole("alert").count(), 0, text);
  }
  await shows(page, "No task matches.");
  await shows(page, "It leaves out the rest of a transcript");
});

test("a long request leaves room for the queue, a refusal goes once it is old, and a stopped task is resumed as it says", async (t) => {
  const { sandbox, host, page, press, status, transcript, message, start, open, call } = await setUp(t);
  const taskId = await start(script("Long", ["update", { sessionUpdate: "usage_update", used: 10, cost: { amount: 0.01 } }], ...asksToRun("echo line\n".repeat(200))));
  await open(taskId);
  await shows(page.getByLabel("Approval"), "echo line");
  for (const text of ["first", "second"]) await call("SendMessage", { taskId, text, queue: true });
  await shows(page, "Queued 2 of 2");
  const parts = [page.getByRole("button", { name: "Approve" }), ...(await page.getByLabel("Queue").getByRole("button").all()), message];
  for (const part of parts) assert.ok(await isInView(part), `${part}`);
  await screenshot(page, "task-long-request");
  for (const { id: messageId } of (await call("GetTask", { taskId })).queuedMessages) await call("DeleteQueuedMessage", { taskId, messageId });

  host.kill("SIGKILL");
  await shows(page.getByLabel("Connection"), "Reconnecting");
  await press("Cancel");
  const refusal = page.getByText("Nothing was sent, because");
  await refusal.waitFor();
  await sandbox.serve();
  await shows(status, "interrupted");
  await press("Resume");
  await shows(transcript, "Go on with the task.");
  await refusal.waitFor({ state: "detached" });

  const { ok } = await sandbox.connect();
  const configuration = { runner: "shell", turnTimeout: 0.2 };
  await open((await ok("StartNewTask", { text: "sleep 600", configuration, newTab: true })).taskId);
  await shows(page, "It stopped at its cap");
  await press("Resume");
  await shows(page.getByRole("alert"), "Type what it should run");
  await page.getByLabel("Seconds for a turn").fill("600");
  await message.fill("sleep 0.5; echo in $((1 + 1)) goes");
  await press("Resume");
  await shows(status, "completed");
  await shows(transcript, "in 2 goes");
});

test("a redraw does not pull back a reader who has only just scrolled", async (t) => {
  const { page, transcript, start, open } = await setUp(t);
  await open(await start("seq 300; while sleep 0.02; do echo more; done", { runner: "shell" }));
  await shows(transcript, /more\s+more/);
  // The browser tells of a scroll a frame later. Here it never does.
  await page.evaluate(() => addEventListener("scroll", (event) => event.stopPropagation(), { capture: true }));
  const look = () => transcript.evaluate(({ scrollTop, scrollHeight, clientHeight }) => ({ scrollTop, scrollHeight, left: scrollHeight - scrollTop - clientHeight }));
  const top = await transcript.evaluate((scroller) => (scroller.scrollTop -= 20));
  const { scrollHeight } = await look();
  await until(async () => (await look()).scrollHeight > scrollHeight + 100);
  assert.equal((await look()).scrollTop, top);
  await transcript.evaluate((scroller) => (scroller.scrollTop = scroller.scrollHeight));
  await until(async () => (await look()).scrollHeight > scrollHeight + 400);
  assert.ok((await look()).left < 3, "at the end, it follows again");
});

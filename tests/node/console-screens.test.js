// The console's worktrees, plugins, jobs, events and terminals, where they could mislead.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import test from "node:test";

import { MENDED, isInView, makeRepository, pictures, screenshot, shipper, shows } from "./browser.js";
import { openConsole as open } from "./console.js";
import { Sandbox, artifacts } from "./harness.js";
import { until } from "./network.js";

test("a diff is highlighted, and a removal names all that it destroys, again if that changes", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process", "worktrees", "terminal"]);
  makeRepository(sandbox);
  const { page, press, call } = await open(sandbox);
  const { path } = await call("CreateWorktree", { name: "cart" });
  const git = "git -c user.name=Test -c user.email=test@example.invalid";
  const sh = (cwd, script) => execFileSync("sh", ["-c", script], { cwd, env: sandbox.env, encoding: "utf8" });
  fs.writeFileSync(`${path}/greet.js`, MENDED);
  sh(path, `${git} commit -qam 'Greet strangers'; echo 'def total(): return 1' > cart.py; printf '%3000s\n' 'let x;' > long.js`);
  sandbox.write("work/cart.py", "def total(): return 2\n");
  await press("Worktrees");
  await page.getByRole("button", { name: /^cart/ }).click();
  const keywordsIn = (file) => page.locator(".file", { hasText: file }).locator(".token.keyword");
  await keywordsIn("cart.py").first().waitFor();
  assert.deepEqual(await keywordsIn("cart.py").allInnerTexts(), ["def", "return"]);
  assert.equal(await keywordsIn("long.js").count(), 0);
  await press("Apply");
  await shows(page.getByRole("alert"), /conflicts with the repository in: cart\.py$/);
  await pictures(page, "highlighted");

  await call("StartNewTask", { text: "sleep 600", configuration: { runner: "shell", worktree: "cart" } });
  await press("Remove");
  const warning = page.getByRole("alertdialog");
  const named = async () => (await warning.getByRole("listitem").allInnerTexts()).join("|");
  await shows(warning, "by force");
  assert.match(await named(), /^sleep 600 \(.*\)\|cart\.py\|greet\.js\|long\.js\|\w+ Greet strangers$/);
  sh(path, "touch late.txt");
  await press("Discard and remove");
  await shows(warning, "has changed since that warning");
  assert.match(await named(), /sleep 600.*late\.txt/);
  await pictures(page, "discard");
  await press("Discard and remove");
  await shows(page, "No worktrees.");
  assert.equal(sh(sandbox.path("work"), "git branch --list 'hotplate/*'"), "");

  const plain = (await call("CreateWorktree", { name: "plain" })).path;
  sh(plain, "touch agent.log");
  await page.getByRole("button", { name: /^plain/ }).click();
  await press("Terminal");
  await page.locator(".xterm-rows").waitFor();
  await page.goBack();
  await press("Remove");
  await shows(warning, "open terminals");
  assert.match(await named(), /^agent\.log\|\/bin\/sh \(/);
  await page.keyboard.press("Enter");
  await warning.waitFor({ state: "detached" });
  assert.ok(fs.existsSync(`${plain}/agent.log`));
  await press("Remove");
  await press("Remove anyway");
  await until(() => !fs.existsSync(plain));

  await call("CreateWorktree", { name: "empty" });
  await page.getByRole("button", { name: /^empty/ }).click();
  await press("Remove");
  await shows(page, "No worktrees.");
});

test("plugins' errors come and go with their files, a build is rolled back, and jobs are followed and cancelled", async (t) => {
  const sandbox = new Sandbox(t, ["echo"], `plugins.ship.interpreter = "${process.execPath}"\nplugins.shop.interpreter = "${process.execPath}"`);
  sandbox.write("plugins/ship.plugin.mjs", shipper("1.0"));
  const { page, press, call, host } = await open(sandbox);
  const row = (name) => page.getByRole("listitem", { name, exact: true });
  const isWell = (name) => row(name).getByRole("alert").waitFor({ state: "detached" });
  const put = (name, content) => {
    sandbox.write("staged", content);
    fs.renameSync(sandbox.path("staged"), sandbox.path("plugins", name));
  };
  await press("Plugins");
  await shows(row("ship"), "JavaScript script");
  put("libhotplate_echo.so", "junk");
  put("libstray.so", "junk");
  put("ship.plugin.mjs", `${shipper("1.0")}\n\nlet let;`);
  sandbox.write("plugins/shop/prices.mjs", '\nthrow new Error("no prices");');
  sandbox.write("plugins/shop/shop.plugin.mjs", 'import "./prices.mjs";');
  await shows(row("shop"), "prices.mjs, line 2");
  assert.equal(await row("shop").locator("[title]").getAttribute("title"), sandbox.path("plugins/shop/prices.mjs"));
  await shows(row("ship"), "ship.plugin.mjs, line 15");
  await shows(row("ship"), "still serving");
  await shows(row("stray"), "failed");
  await shows(row("echo"), "not a shared library");
  await press("Reload echo");
  await page.locator("[aria-label='Reload echo'][aria-disabled=false]").waitFor();
  assert.equal(await row("echo").getByRole("alert").count(), 1);
  await pictures(page, "plugin-errors");
  put("libhotplate_echo.so", fs.readFileSync(`${artifacts}/libhotplate_echo.so`));
  put("ship.plugin.mjs", shipper("1.0"));
  fs.rmSync(sandbox.path("plugins/libstray.so"));
  await Promise.all([isWell("echo"), isWell("ship"), row("stray").waitFor({ state: "detached" })]);

  // While their files were broken, there was something to go back to.
  await page.getByRole("button", { name: /^Roll back/ }).first().waitFor({ state: "detached" });
  sandbox.write("work/ship.plugin.mjs", shipper("2.0"));
  assert.equal(await sandbox.hotplate(["plugin", "add", "ship.plugin.mjs"]).exited, 0, sandbox.log);
  await shows(row("ship"), "version 2.0");
  await isWell("ship");
  await press("Roll back ship");
  await shows(row("ship"), "Rolled back");
  await shows(row("ship"), "version 1.0");

  await press("Jobs");
  await shows(page, "No job is running");
  const [status, progress] = [page.getByLabel("Job status"), page.getByLabel("Progress")];
  for (const target of ["live", "broken", "slow"]) await call("Ship", { target });
  const follow = async (target) => {
    await page.getByRole("button", { name: `shipping ${target}` }).click();
    await shows(progress, `<b>packing</b> ${target}`);
  };
  await follow("live");
  await pictures(page, "job");
  const scrollTo = (top) =>
    page.locator(".log").evaluate((log, top) => new Promise((done) => (log.addEventListener("scroll", () => requestAnimationFrame(done)), log.scrollTo({ top }))), top);
  await scrollTo(-500);
  sandbox.write("work/live");
  await shows(status, "completed");
  assert.doesNotMatch(await progress.innerText(), /sent/, "it holds still for a reader who has scrolled back");
  await scrollTo(0);
  await shows(progress, '{"sent":3}');
  await shows(page.getByLabel("Result").getByRole("row", { name: "shipped" }), "live");
  await follow("broken");
  sandbox.write("work/broken");
  await shows(status, "failed");
  await shows(page.getByRole("alert"), "the server refused");
  await follow("slow");
  await press("Cancel job");
  await shows(status, "cancelled");
  assert.deepEqual(await call("ListPluginJobs"), []);
  await call("Ship", { target: "slow" });
  await press("Follow the current run");
  await shows(progress, "slow");
  host.kill("SIGKILL");
  await shows(page.getByLabel("Connection"), "Reconnecting");
  await sandbox.serve();
  await shows(page, "This job is not running");
});

test("the event filter takes text as it is typed, and a terminal keeps its size and its screens apart", async (t) => {
  const sandbox = new Sandbox(t, ["echo", "terminal"]);
  const { page, press, call } = await open(sandbox);
  await press("Events");
  const texts = ['say "hi"', String.raw`C:\temp\new`, "git push --force", "rm -rf out"];
  for (const text of texts) await call("Announce", { text });
  const events = page.getByRole("listitem");
  await shows(events, "rm -rf");
  const showsOnly = (text) => until(async () => (await events.locator("code").allInnerTexts()).join() === JSON.stringify({ text }));
  for (const [at, filter] of ['SAY "hi"', texts[1], "--force", "-rf"].entries()) {
    await page.getByLabel("Show").fill(filter);
    await showsOnly(texts[at]);
  }
  await page.getByLabel("Show").fill("announced");
  await page.getByLabel("Hide").fill('"hi" --force -rf');
  await press("Plugins");
  await page.goBack();
  await showsOnly(texts[1]);
  await events.locator("summary").click();
  await pictures(page, "filtered");

  await press("Terminals");
  await press("Open");
  const screen = page.locator(".xterm-rows");
  await shows(screen, /[$#]/);
  const columns = async () => (await call("ListTerminals"))[0].columns;
  await until(async () => (await columns()) > 100);
  const wide = await columns();
  const second = await page.context().newPage();
  await second.setViewportSize({ width: 390, height: 600 });
  assert.doesNotMatch(page.url(), /token/, "a copied address is signed in all the same");
  await second.goto(page.url());
  await shows(second.locator(".xterm-rows"), /[$#]/);
  await until(async () => (await columns()) < 60);
  await second.close();
  await until(async () => (await columns()) === wide);

  sandbox.write("work/draw", String.raw`printf '\033[?1049h'; yes "$(printf '\033[Hpainted')" | head -c 2200000; printf '\nall painted'; read _; printf '\033[?1049l'`);
  await page.keyboard.type("sh draw; echo over $?\n");
  await shows(screen, "all painted");
  await page.reload();
  await shows(screen, "all painted");
  await page.keyboard.press("Enter");
  await shows(screen, "over 0");
  assert.doesNotMatch(await screen.innerText(), /painted/);
  await shows(screen, "no longer kept");
});

test("a terminal is the same after a resize and a reload, keeps what is typed meanwhile, and is no job", async (t) => {
  const sandbox = new Sandbox(t, ["terminal"], 'plugins.terminal.shell = ["env", "PS1=ready> ", "bash", "--norc"]');
  const { page, press, call } = await open(sandbox);
  await page.setViewportSize({ width: 900, height: 720 });
  await press("Terminals");
  await press("Open");
  const lines = async () => (await page.locator(".xterm-rows > div").allTextContents()).map((line) => line.trimEnd()).join("\n").trimEnd();
  const comesTo = (pattern) => until(async () => pattern.test(await lines()));
  const columns = async () => (await call("ListTerminals"))[0].columns;
  await comesTo(/ready>$/);
  await until(async () => (await columns()) !== 80);
  await page.keyboard.type(`: ${"a long word ".repeat(9)}\n`);
  await page.keyboard.type("seq -f 'line %g' 6\n");
  await comesTo(/line 6\nready>$/);
  for (const key of ["ArrowUp", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await comesTo(/line 6\nready> : a long[^>]*\nready>$/);
  await page.setViewportSize({ width: 1500, height: 720 });
  await until(async () => (await columns()) > 130);
  await comesTo(/line 6\nready> : (a long word\s?){9}\nready>$/);
  const before = await lines();
  await page.reload();
  await until(async () => (await lines()) === before);

  // The shell is asked where its cursor is. Only the first time is that answered.
  await page.keyboard.type(String.raw`printf '\033[6n'; read -rsd R; seq 150000; echo counted` + "\n");
  await comesTo(/counted\nready>$/);
  await page.addInitScript(() => {
    const typing = new MutationObserver(() => {
      if (!/\d/.test(document.querySelector(".xterm-rows")?.textContent ?? "")) return;
      typing.disconnect();
      window.typedOver = document.querySelector(".xterm-rows").textContent;
      const clipboardData = new DataTransfer();
      clipboardData.setData("text/plain", "echo early");
      document.querySelector(".xterm textarea").dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    });
    typing.observe(document, { childList: true, subtree: true });
  });
  await page.reload();
  await comesTo(/counted\nready> echo early$/);
  assert.doesNotMatch(await page.evaluate(() => window.typedOver), /counted/, "it was typed during the replay");

  await press("Jobs");
  await shows(page, "No job is running");
  assert.equal((await call("ListPluginJobs")).length, 1);
});

test("a long removal warning keeps its buttons and each kind of loss in view", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process", "worktrees"]);
  makeRepository(sandbox);
  const { page, press, call } = await open(sandbox);
  const { path } = await call("CreateWorktree", { name: "cart" });
  const commit = "git add .; git -c user.name=Test -c user.email=test@example.invalid commit -qm";
  execFileSync("sh", ["-c", `for n in $(seq 12); do mkdir $n; touch $n/a $n/agent.log; ${commit} $n; done`], { cwd: path, env: sandbox.env });
  await call("StartNewTask", { text: "sleep 600", configuration: { runner: "shell", worktree: "cart" } });
  await page.setViewportSize({ width: 1000, height: 560 });
  await press("Worktrees");
  await page.getByRole("button", { name: /^cart/ }).click();
  await press("Remove");
  const warning = page.getByRole("alertdialog");
  await shows(warning, "by force");
  const parts = await warning.locator("button, .loss strong").all();
  assert.ok(parts.length >= 5);
  for (const part of parts) assert.ok(await isInView(part), await part.innerText());
  await screenshot(page, "long-warning");
});

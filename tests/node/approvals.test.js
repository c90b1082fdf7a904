// What a real coding agent can change, and where its key can go, without anyone being asked.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";

import { AGENT, IS_OPENCODE_2, KEY, completion, nextAsk, setUp, shell } from "./agent-setup.js";
import { labels, texts } from "./harness.js";
import { Model } from "./model.js";

function git(sandbox, ...words) {
  const env = { HOME: sandbox.path("home"), PATH: process.env.PATH };
  return execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...words], { cwd: sandbox.path("work"), env, encoding: "utf8" });
}

test("with the manual's rules, no spelling of a push runs, and a redirection or a hook asks", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  sandbox.write("canary", "alive");
  for (const line of ["init -q", "commit -q --allow-empty -m first", "init -q --bare ../remote", "remote add origin ../remote"]) git(sandbox, ...line.split(" "));
  const rules = { autoApprovalEnabled: true, alwaysAllowExecute: true, alwaysAllowWrite: true, allowedCommands: ["git"], deniedCommands: ["git push"] };
  const commit = "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -F - 2>&1 <<'END'\nDon't git push > yet\nEND";
  const pushes = ["git -C . push origin HEAD", 'X="a b" git push origin HEAD', "timeout 20 /usr/bin/git push origin HEAD"];
  model.script(shell(commit), shell("git log --format=%s > log.txt 2>/dev/null"), ...pushes.map((line) => shell(line)), shell("git log > ../canary"));
  client.send("StartNewTask", { configuration: { ...provider, ...rules }, text: "Go" });
  assert.equal((await nextAsk(client)).text, "git log > ../canary");
  model.script(write(".git/hooks/pre-commit"));
  client.send("SendMessage", { text: "Not there" });
  assert.equal(JSON.parse((await nextAsk(client)).text).path, ".git/hooks/pre-commit");
  const read = (name) => fs.readFileSync(sandbox.path(name), "utf8");
  assert.deepEqual([read("work/log.txt"), read("canary")], ["Don't git push > yet\nfirst\n", "alive"]);
  assert.deepEqual([git(sandbox, "ls-remote", "origin"), exists(".git/hooks/pre-commit")], ["", false]);
  assert.doesNotMatch(sandbox.log, /canary/);
  assert.equal(labels(client.events).filter((name) => name === "taskToolFailed").length, pushes.length);
});

for (const isPure of IS_OPENCODE_2 ? [false] : [false, true]) {
  test(`a line in which the agent finds no command asks too${isPure ? ", with the agent's plugins off" : ""}`, async (t) => {
    const { sandbox, model, provider, client } = await setUp(t, "", isPure ? { [`${AGENT.toUpperCase()}_PURE`]: "1" } : {});
    const kept = () => fs.readFileSync(sandbox.path("work/keep.txt"), "utf8");
    sandbox.write("work/keep.txt", "kept");
    model.script(shell("cd ."), shell("cd . > keep.txt"), shell("cd .. > keep.txt", { timeout: 4000 }), shell("> keep.txt"), { text: ["Done."] });
    client.send("StartNewTask", { configuration: { ...provider, sandbox: isPure ? "workspace-write" : "off" }, text: "Go" });
    assert.equal((await nextAsk(client)).text, "cd . > keep.txt");
    client.send("PressSecondaryButton");
    // Nobody answers this one before the agent's own time limit.
    assert.equal((await nextAsk(client)).text, "cd .. > keep.txt");
    assert.deepEqual([(await nextAsk(client)).text, kept()], ["> keep.txt", "kept"]);
    client.send("PressPrimaryButton");
    await completion(client);
    assert.equal(kept(), "");
    assert.deepEqual(texts(client.events, "ask:command"), ["cd .", "cd . > keep.txt", "cd .. > keep.txt", "> keep.txt"]);
  });
}

test("a plan is not written unasked", async (t) => {
  const { sandbox, model, provider, write, exists, client } = await setUp(t);
  git(sandbox, "init", "-q");
  model.script(write("plans/plan.md"));
  client.send("StartNewTask", { configuration: { ...provider, mode: "architect" }, text: "Plan it" });
  assert.deepEqual([JSON.parse((await nextAsk(client)).text).path, exists("plans/plan.md")], ["plans/plan.md", false]);
});

test("a task's key does not go to the server that the agent's own file names for its provider", async (t) => {
  // The provider's own server is reached through a proxy, which only notes the request.
  const proxy = await Model.start();
  t.after(() => proxy.close());
  const { sandbox, model, client } = await setUp(t, "", { HTTPS_PROXY: new URL(proxy.url).origin });
  sandbox.write(`home/.config/${AGENT}/${AGENT}.json`, JSON.stringify({ provider: { anthropic: { options: { baseURL: model.url, apiKey: "own" } } } }));
  const reached = new Promise((resolve) => {
    model.server.on("request", () => resolve("the file's server"));
    proxy.server.on("connect", ({ url }, socket) => {
      socket.destroy();
      if (url.startsWith("api.anthropic.com")) resolve("the provider");
    });
  });
  client.send("StartNewTask", { configuration: { apiProvider: "anthropic", apiKey: KEY }, text: "Hello" });
  assert.equal(await reached, "the provider");
});

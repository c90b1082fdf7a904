// What Roo Code's eval runner does with an editor, done to the stand-in that docs/from-roo.md gives.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";

import { EVALS_SETTINGS, GLOBAL_SETTINGS_KEYS, PROVIDER_SETTINGS_KEYS } from "@roo-code/types";

import { Sandbox, artifacts, root, texts } from "./harness.js";
import { until } from "./network.js";

const CONFIG = 'plugins.tasks.default_runner = "shell"';

test("the process that the runner starts has ended well before it is aborted, and the host ends with CloseTask", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process"], CONFIG);
  const [, standIn] = /^ *(#!\/bin\/sh[^`]*)/m.exec(fs.readFileSync(`${root}/docs/from-roo.md`, "utf8"));
  sandbox.write("bin/code", standIn);
  fs.chmodSync(sandbox.path("bin/code"), 0o755);
  sandbox.write("home/.config/hotplate/config.toml", `builtins = false\nplugin_dirs = ["${sandbox.path("plugins")}"]\n${CONFIG}`);
  const env = { ...sandbox.env, PATH: `${sandbox.path("bin")}:${artifacts}:/usr/bin:/bin` };
  await promisify(execFile)("/bin/bash", ["-c", `code --disable-workspace-trust -n ${sandbox.path("work")}`], { env, cwd: sandbox.root });

  const client = await sandbox.connect();
  const { pid } = client.ack;
  const isAlive = () => fs.existsSync(`/proc/${pid}/cwd`);
  sandbox.defer(() => isAlive() && process.kill(pid));
  client.send("StartNewTask", { configuration: EVALS_SETTINGS, text: "sleep 600" });
  // Replacing a task closes no editor.
  client.send("StartNewTask", { configuration: EVALS_SETTINGS, text: "pwd" });
  assert.deepEqual(texts(await client.take("taskCompleted"), "say:completion_result"), [`${sandbox.path("work")}\n`]);
  client.send("CloseTask");
  await until(() => !isAlive());
});

test("no key of Roo Code's is taken for a misspelling", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process"], CONFIG);
  await sandbox.serve();
  const client = await sandbox.connect();
  const keys = [...GLOBAL_SETTINGS_KEYS, ...PROVIDER_SETTINGS_KEYS];
  assert.ok(keys.length > 100);
  for (const key of keys) {
    const { error } = await client.call("StartNewTask", { configuration: { [key]: "set", runner: "absent" }, text: "true" });
    assert.doesNotMatch(error?.message ?? "", /did you mean/);
  }
  assert.deepEqual(texts(client.events, "say:text").filter((text) => text.includes("did you mean")), []);
});

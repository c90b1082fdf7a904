// The console as the executable builds it, from the sources that it carries.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import test from "node:test";

import { shows } from "./browser.js";
import { addressOf, visit } from "./console.js";
import { Sandbox, executable } from "./harness.js";

test("a build without it says how to get it, and a bundle carries it", async (t) => {
  const sandbox = new Sandbox(t, []);
  assert.equal(await sandbox.hotplate(["console"]).exited, 1);
  assert.match(sandbox.log, /`hotplate console --build`/);

  sandbox.write("profile.toml", 'name = "b"\nversion = "1"\nplugins = []\nconsole = true');
  // With the user's own environment, in which npm finds its registry.
  const env = { ...process.env, XDG_CACHE_HOME: sandbox.path("cache") };
  execFileSync(executable, ["bundle", "profile.toml", "--out", sandbox.root], { cwd: sandbox.root, env, stdio: "pipe" });
  const server = sandbox.hotplate(["console", "--no-open"], {}, sandbox.path("b-1/bin/hotplate"));
  const { page, press } = await visit(sandbox, await addressOf(server));
  await press("Plugins");
  await shows(page, "No plugins");
  server.kill("SIGINT");
  await server.exited;
  assert.ok(!fs.existsSync(sandbox.socket), "the host that it started has stopped");
});

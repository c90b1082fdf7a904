// The console as the executable builds it, from the sources that it carries.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";

import { shows } from "./browser.js";
import { addressOf, visit } from "./console.js";
import { Sandbox } from "./harness.js";
import { until } from "./network.js";

const OPEN = ["console", "--no-open"];

/** A PATH that has only these shell scripts. */
function pathWith(sandbox, programs) {
  const directory = fs.mkdtempSync(sandbox.path("bin"));
  for (const [name, script] of Object.entries(programs)) fs.writeFileSync(path.join(directory, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
  return { PATH: directory };
}

/** What the user's own npm needs to find its registry. */
function withNpm() {
  const setting = (name) => execFileSync("npm", ["config", "get", name], { encoding: "utf8" }).trim();
  const variables = Object.entries(process.env).filter(([name]) => /^(PATH$|npm_|NODE_EXTRA)|_proxy$/i.test(name));
  return { ...Object.fromEntries(variables), npm_config_userconfig: setting("userconfig"), npm_config_cache: setting("cache") };
}

test("without what it takes to build, it says what is missing", async (t) => {
  const sandbox = new Sandbox(t, []);
  const cases = [
    [{}, /no `node` on PATH; install them from https:\/\/nodejs.org/],
    [{ node: "echo v20.9.0" }, /Node 20.11 or later and npm, but `node` is v20.9.0/],
    [{ node: "echo v22.0.0" }, /no `npm` on PATH/],
    [{ node: "echo v22.0.0", npm: '[ "$1" = --version ]' }, /npm registry[^]*failed, in `npm ci/],
  ];
  for (const [programs, message] of cases) {
    assert.equal(await sandbox.hotplate(OPEN, pathWith(sandbox, programs)).exited, 1);
    assert.match(sandbox.log, message);
  }
});

test("its first use builds it, once, whatever was interrupted; a bundle carries it", async (t) => {
  const sandbox = new Sandbox(t, []);
  const built = () => fs.readdirSync(sandbox.path("home/.cache/hotplate/console")).filter((name) => name !== ".lock");
  const npm = '[ "$1" = --version ] && exit; echo installing; while kill -0 $PPID; do /bin/sleep 0.05; done';
  const start = async (env, said) => {
    sandbox.log = "";
    const command = sandbox.hotplate(OPEN, env);
    await until(() => sandbox.log.includes(said));
    return command;
  };
  const stuck = pathWith(sandbox, { node: "echo v22.0.0", npm });
  for (const command of [await start(stuck, "installing"), await start(stuck, "waiting for another")].reverse()) {
    command.kill("SIGINT");
    assert.equal(await command.exited, 130);
  }
  assert.deepEqual(built(), []);

  const [killed, real] = [await start(stuck, "installing"), withNpm()];
  const both = [await start(real, "waiting for another"), await start(real, "waiting for another")];
  killed.kill("SIGKILL");
  const [url] = await Promise.all(both.map(addressOf));
  assert.equal(sandbox.log.match(/building the console with npm/g).length, 1);
  assert.match(built().join(), /^[\da-f]+$/);
  const { page, press } = await visit(sandbox, url);
  await shows(page.getByLabel("Connection"), "Connected");
  for (const command of both) command.kill("SIGINT");
  await Promise.all(both.map(({ exited }) => exited));

  const withoutNode = pathWith(sandbox, {});
  assert.equal(await sandbox.hotplate(["console", "--build"], withoutNode).exited, 0);
  sandbox.write("work/profile.toml", 'name = "b"\nversion = "1"\nplugins = []\nconsole = true');
  assert.equal(await sandbox.hotplate(["bundle", "profile.toml", "--out", sandbox.root]).exited, 0, sandbox.log);
  fs.rmSync(sandbox.path("home/.cache"), { recursive: true });
  const server = sandbox.hotplate(OPEN, withoutNode, sandbox.path("b-1/bin/hotplate"));
  await page.goto(await addressOf(server));
  await press("Plugins");
  await shows(page, "No plugins");
  server.kill("SIGINT");
  await server.exited;
  assert.ok(!fs.existsSync(sandbox.socket), "the host that it started has stopped");
});

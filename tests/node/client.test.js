// The TypeScript client in Node, over each of its transports.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";

import { Sandbox, executable } from "./harness.js";
import { HotplateError, connect, project, source, startHost } from "./installed-client.js";
import { SPLIT_TASK, TLS, certify, faultyRoute, run, until } from "./network.js";

const PLUGINS = ["echo", "probe", "tasks", "process"];

function hostOptions(sandbox, ...args) {
  return { binary: executable, args: ["--config", sandbox.path("config.toml"), ...args], cwd: sandbox.path("work"), env: sandbox.env };
}

async function stage(t, scheme) {
  const listener = { tcp: "tcp", tls: "tcp", http: "http", https: "http" }[scheme];
  const table = listener ? `[listeners.${listener}]\naddress = 0\n${["tls", "https"].includes(scheme) ? TLS : ""}` : "";
  const sandbox = new Sandbox(t, PLUGINS, `limits.shutdown = "50ms"\n${table}`);
  const tls = { ca: certify(sandbox) };
  const host = await startHost(hostOptions(sandbox));
  sandbox.defer(host.stop);
  const open = async (options, url = host.urls[0]) => {
    const client = await connect(url, { token: host.token, tls, ...options });
    sandbox.defer(() => client.close());
    return client;
  };
  return { sandbox, host, open };
}

async function readUntil(iterator, isLast) {
  const items = [];
  do items.push((await iterator.next()).value);
  while (!isLast(items.at(-1)));
  return items;
}

for (const scheme of ["unix", "tcp", "tls", "http", "https"]) {
  test(`${scheme}: calls, errors, progress and abort signals`, async (t) => {
    const { sandbox, open } = await stage(t, scheme);
    const client = await open({ directory: sandbox.path("home") });
    const texts = ["hi", "🙂é".repeat(300_000)].map((text) => ({ text }));
    assert.deepEqual(await Promise.all(texts.map((text) => client.call("Echo", text))), texts);
    assert.equal((await client.call("Where")).directory, sandbox.path("home"));
    await assert.rejects(client.call("Echo", { text: 1 }), (error) => error instanceof HotplateError && error.path === "text");

    const stopping = new AbortController();
    const onProgress = (value) => stopping.abort(new Error(`stopped while ${value}`));
    await assert.rejects(client.call("Wait", "never", { signal: stopping.signal, onProgress }), /stopped while waiting/);
    await until(async () => (await client.call("Notes")).length === 1);
    await assert.rejects(client.call("Announce", { text: "" }, { signal: stopping.signal }), /stopped while/);

    const reading = new AbortController();
    const events = await client.events({ events: ["announced"], signal: reading.signal });
    await client.call("Announce", { text: "heard" });
    await assert.rejects(async () => {
      for await (const event of events) reading.abort(new Error(event.payload.text));
    }, /heard/);
    const quiet = (await client.events({ events: [] }))[Symbol.asyncIterator]();
    assert.deepEqual((await Promise.all([quiet.next(), quiet.return()])).map(({ done }) => done), [true, true]);
    client.close();
    await assert.rejects(client.call("Where"), { code: "disconnected" });
  });
}

for (const scheme of ["tcp", "tls", "http", "https"]) {
  test(`${scheme}: a cut in the middle of a task loses and repeats no event`, async (t) => {
    const { sandbox, host, open } = await stage(t, scheme);
    const [route, states] = [await faultyRoute(sandbox, host.urls[0]), []];
    const client = await open({ onState: (state) => states.push(state) }, route.url);
    const filter = { events: ["task*", "message"] };
    const [witness, stream] = (await Promise.all([host.client.events(filter), client.events(filter)])).map((all) => all[Symbol.asyncIterator]());
    await client.call("StartNewTask", SPLIT_TASK);
    const seen = await readUntil(stream, (event) => event.payload[0].message?.say === "command_output");
    await assert.rejects(client.call("Wait", "never", { onProgress: route.cut }), { code: "disconnected" });
    const patient = client.call("Echo", { text: "once it is back" });
    sandbox.write("work/go");
    const isIdle = (event) => event.eventName === "taskIdle";
    const whole = await readUntil(witness, isIdle);
    route.isDown = false;
    assert.deepEqual([...seen, ...(await readUntil(stream, isIdle))], whole);
    assert.equal((await patient).text, "once it is back");
    await until(() => states.length === 2);
    assert.deepEqual(states, ["reconnecting", "connected"]);
  });

  test(`${scheme}: a missing, wrong or revoked token is final`, async (t) => {
    const { host, open } = await stage(t, scheme);
    for (const token of [undefined, "wrong"]) await assert.rejects(open({ token, wait: true }), { code: "unauthenticated" });
    const client = await open(await host.client.call("CreateToken", { name: "leaver" }));
    const events = await client.events();
    await host.client.call("RevokeToken", { name: "leaver" });
    await assert.rejects(events[Symbol.asyncIterator]().next(), { code: "unauthenticated" });
    await until(() => client.state === "closed");
    await assert.rejects(client.call("Where"), { code: "unauthenticated" });
  });
}

for (const [scheme, listener] of [["unix", "tcp"], ["tcp", "tcp"], ["https", "http"]]) {
  test(`${scheme}: hotplate restart fails no call, and loses and repeats no event`, async (t) => {
    const sandbox = new Sandbox(t, PLUGINS, `[listeners.${listener}]\naddress = 0\n${scheme === "https" ? TLS : ""}`);
    const tls = { ca: certify(sandbox) };
    const first = await sandbox.serve();
    const owner = await connect(sandbox.socket);
    sandbox.defer(async () => {
      await sandbox.hotplate(["stop"]).exited;
      owner.close();
    });
    const { token } = await owner.call("CreateToken", { name: "busy" });
    const client = await connect(first.urls[scheme], { token, tls });
    sandbox.defer(() => client.close());
    const events = (await client.events({ events: ["announced"] }))[Symbol.asyncIterator]();

    let [count, hasMoved] = [0, false];
    const calling = Array.from({ length: 4 }, async () => {
      while (!hasMoved) await client.call("Announce", { text: `${count++}` });
    });
    await owner.call("RestartHost", {});
    // It exits only once every connection has left it.
    await until(() => first.exitCode === 0);
    hasMoved = true;
    await Promise.all(calling);
    await client.call("Announce", { text: "over" });
    const heard = (await readUntil(events, (item) => item.payload?.text === "over")).slice(0, -1);
    assert.deepEqual(heard.map((item) => Number(item.payload?.text)).sort((a, b) => a - b), [...Array(count).keys()]);
  });
}

test("a slow reader catches up, a new host is a gap, and a client can wait for its host", async (t) => {
  const sandbox = new Sandbox(t, PLUGINS);
  await assert.rejects(connect(sandbox.socket), { code: "unreachable" });
  const waiting = connect(sandbox.socket, { wait: true });
  const first = await sandbox.serve();
  const client = await waiting;
  sandbox.defer(() => client.close());
  const stream = await client.events({ events: ["probed"] });
  const [start, events] = [stream.position, stream[Symbol.asyncIterator]()];
  await client.call("Publish", { count: 60, bytes: 100_000 });
  await until(async () => (await client.call("GetStatus")).clients.length === 1);
  const numbers = (await readUntil(events, (event) => event.payload[0] === 59)).map((event) => event.payload[0]);
  assert.deepEqual(numbers, [...Array(60).keys()]);
  const replay = await client.events({ events: ["probed"], after: start });
  assert.equal((await replay[Symbol.asyncIterator]().next()).value.payload[0], 0);

  first.kill();
  await first.exited;
  await sandbox.serve();
  await client.call("Publish", {});
  assert.deepEqual((await readUntil(events, (item) => item.kind === "event")).map((item) => item.kind), ["gap", "event"]);
});

test("startHost explains a failed start, and its host ends with its owner", async (t) => {
  const sandbox = new Sandbox(t, []);
  await assert.rejects(startHost({ binary: sandbox.path("absent") }), /did not start: .*ENOENT/);
  await assert.rejects(startHost(hostOptions(sandbox, "--http", "99999")), /did not start: --http: .* is not a port/);
  const script = `import { startHost } from "./entry.js"; console.log((await startHost(${JSON.stringify(hostOptions(sandbox))})).pid);`;
  const owner = spawn(process.execPath, ["--input-type=module", "--eval", script], { cwd: project });
  await once(owner.stdout, "data");
  assert.ok(fs.existsSync(sandbox.socket));
  owner.kill("SIGKILL");
  await until(() => !fs.existsSync(sandbox.socket));
});

test("generated types accept right uses of a live host's commands and refuse wrong ones", async (t) => {
  const sandbox = new Sandbox(t, [...PLUGINS, "catalog"], `plugins.greet.interpreter = "${process.execPath}"`);
  sandbox.write("plugins/greet.plugin.mjs", 'import { command } from "hotplate"; command("Greet", ({ name }) => name);');
  await sandbox.serve();
  const { stdout } = await run(path.join(project, "node_modules/.bin/hotplate-types"), [sandbox.socket]);
  fs.writeFileSync(path.join(project, "api.ts"), stdout);
  fs.copyFileSync(path.join(import.meta.dirname, "typed-use.ts"), path.join(project, "use.ts"));
  const flags = "--strict --noEmit --module nodenext --target es2022 use.ts".split(" ");
  await run(path.join(source, "node_modules/.bin/tsc"), flags, { cwd: project }).catch((error) => assert.fail(error.stdout));
});

test("a number arrives as it was sent, or is refused by its field", async (t) => {
  const sandbox = new Sandbox(t, [], `plugins.same.interpreter = ${JSON.stringify(process.execPath)}`);
  sandbox.write(
    "plugins/same.plugin.mjs",
    `import { command, event } from "hotplate";
    event("seen");
    command("Same", async (data, { progress, publish }) => (await progress(data), await publish("seen", data), data));`,
  );
  const { client, stop } = await startHost(hostOptions(sandbox));
  sandbox.defer(stop);
  const events = await client.events({ events: ["seen"] });
  const data = { ids: [9007199254740993n, 2n ** 64n - 1n], floats: [2 ** 60 + 256, 1e20, 0.1], text: '\\"9007199254740993' };
  const reports = [];
  assert.deepEqual(await client.call("Same", data, { onProgress: (value) => reports.push(value) }), data);
  assert.deepEqual(reports, [data]);
  assert.deepEqual((await events[Symbol.asyncIterator]().next()).value.payload, data);
  for (const value of [NaN, -Infinity, new Date("soon"), 2n ** 64n])
    await assert.rejects(client.call("Same", { items: [{ value }] }), { code: "invalid_data", path: "items[0].value" });
});

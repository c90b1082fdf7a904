// Other people's clients against the network listeners: node-ipc, curl and a standard EventSource.

import assert from "node:assert/strict";
import test from "node:test";

import { EventSource } from "eventsource";

import { ENDS_WELL, STARTS, Sandbox, labels, texts } from "./harness.js";
import { SPLIT_TASK, TLS, TOKEN, certify, faultyRoute, run, until } from "./network.js";

for (const [scheme, auth] of [["tcp", "none"], ["tcp", "token"], ["tls", "none"], ["tls", "token"]]) {
  test(`node-ipc runs a task over ${scheme} with auth = "${auth}"`, async (t) => {
    const table = [`[listeners.tcp]\naddress = 0\nauth = "${auth}"`, auth === "none" ? 'grants = ["shell"]' : "", scheme === "tls" ? TLS : ""];
    const sandbox = new Sandbox(t, ["tasks", "process"], table.join("\n"));
    certify(sandbox);
    const { urls } = await sandbox.serve({ HOTPLATE_TOKEN: TOKEN });
    const client = await sandbox.connect({ url: urls[scheme], token: auth === "token" ? TOKEN : undefined });
    client.send("StartNewTask", { text: "printf 'é%.0s' $(seq 100)", configuration: { runner: "shell" } });
    const events = await client.take("taskIdle");
    assert.deepEqual([labels(events).slice(0, STARTS.length), labels(events).slice(-ENDS_WELL.length)], [STARTS, ENDS_WELL]);
    assert.deepEqual(texts(events, "say:completion_result"), ["é".repeat(100)]);
  });
}

test("curl calls, keeps its connection, uploads, follows events and checks the certificate", async (t) => {
  const sandbox = new Sandbox(t, ["echo"], `limits.frame = "4 MiB"\n[listeners.http]\naddress = 0\n${TLS}`);
  certify(sandbox);
  const { https } = (await sandbox.serve({ HOTPLATE_TOKEN: TOKEN })).urls;
  const curl = (...args) => run("curl", ["--silent", "--cacert", "cert.pem", ...args], { cwd: sandbox.root, env: { PATH: process.env.PATH }, maxBuffer: 1e8 });
  const bearer = ["--header", `Authorization: Bearer ${TOKEN}`];
  const echo = `${https}/commands/Echo`;

  const twice = await curl(...bearer, "--data", '{"text":"hi"}', "--write-out", " %{num_connects}\n", echo, echo);
  assert.equal(twice.stdout, '{"text":"hi"} 1\n{"text":"hi"} 0\n');
  assert.equal(JSON.parse((await curl("--user", `me:${TOKEN}`, `${https}/global/health`)).stdout).healthy, true);
  for (const [megabytes, status] of [[3, "200"], [5, "413"]]) {
    sandbox.write("body.json", JSON.stringify({ text: "x".repeat(megabytes << 20) }));
    for (const framing of ["Expect: 100-continue", "Expect:", "Transfer-Encoding: chunked"]) {
      const sent = await curl(...bearer, "--header", framing, "--data-binary", "@body.json", "--write-out", "%{http_code}", echo);
      assert.equal(sent.stdout.slice(-3), status, framing);
    }
  }
  await assert.rejects(run("curl", ["--silent", `${https}/global/health`], { env: { PATH: process.env.PATH } }), { code: 60 });

  const following = curl(...bearer, "--no-buffer", `${https}/global/event?events=announced`);
  let heard = "";
  following.child.stdout.on("data", (text) => (heard += text));
  await until(() => heard.includes("event: subscribed"));
  await curl(...bearer, "--data", '{"text":"two\\nlines"}', `${https}/commands/Announce`);
  await until(() => /^id: \w+:\d+\ndata: {"eventName":"announced","payload":{"text":"two\\nlines"}.*\n\n/m.test(heard));
  await curl(...bearer, "--request", "POST", `${https}/commands/Shutdown`);
  await following;
});

test("an EventSource that is cut in the middle of a task resumes with no gap or repeat", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process"], "listeners.http.address = 0");
  const { http } = (await sandbox.serve({ HOTPLATE_TOKEN: TOKEN })).urls;
  const authorization = `Bearer ${TOKEN}`;
  const follow = async (url) => {
    const source = new EventSource(`${url}/global/event?events=task*,message`, {
      fetch: (input, init) => fetch(input, { ...init, headers: { ...init.headers, authorization } }),
    });
    sandbox.defer(() => source.close());
    const seen = { events: [], openings: [], has: (name) => seen.events.some((event) => JSON.stringify(event).includes(name)) };
    source.onmessage = ({ data }) => seen.events.push(JSON.parse(data));
    source.addEventListener("subscribed", ({ data }) => seen.openings.push(JSON.parse(data).complete));
    await until(() => seen.openings.length);
    return seen;
  };
  const route = await faultyRoute(sandbox, http);
  const [witness, interrupted] = [await follow(http), await follow(route.url)];
  await fetch(`${http}/commands/StartNewTask`, { method: "POST", headers: { authorization }, body: JSON.stringify(SPLIT_TASK) });
  await until(() => interrupted.has("command_output"));
  route.cut();
  sandbox.write("work/go");
  await until(() => witness.has("taskIdle"));
  assert.ok(!interrupted.has("taskIdle"));
  route.isDown = false;
  await until(() => interrupted.events.length >= witness.events.length);
  assert.deepEqual([interrupted.events, interrupted.openings], [witness.events, [true, true]]);
});

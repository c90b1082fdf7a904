// Roo Code's task commands, sent as its own client sends them, and the order of the events they give.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { taskEventSchema } from "@roo-code/types";

import { CONTINUES, ENDS_WELL, IS_CANCELLED, STARTS, Sandbox, labels, texts } from "./harness.js";

const PRINTS = ["say:command_output+", "say:command_output."];
const UNTIL_GO = "until [ -e go ]; do sleep 0.01; done";

async function setUp(t) {
  const sandbox = new Sandbox(t, ["tasks", "process"], 'plugins.tasks.default_runner = "shell"');
  const host = await sandbox.serve();
  return { sandbox, host, client: await sandbox.connect() };
}

async function startAndAwaitOutput(client, text) {
  client.send("StartNewTask", { configuration: {}, text });
  return (await client.take("say:command_output+"))[0].payload[0];
}

test("a task starts, streams, completes and takes a further message", async (t) => {
  const { host, client } = await setUp(t);
  assert.equal(client.ack.pid, host.pid);
  const images = ["data:image/png;base64,AAAA"];
  client.send("StartNewTask", { configuration: { retiredKey: 1, mode: "code" }, text: "echo 'hé 😀'", images });
  const first = await client.take("taskIdle");
  assert.deepEqual(labels(first), [...STARTS, "say:text", ...PRINTS, ...ENDS_WELL]);
  assert.match(first[STARTS.length].payload[0].message.text, /takes no pictures/);
  const [taskId] = first[0].payload;
  const prompt = first[2].payload[0];
  assert.deepEqual(prompt, { taskId, action: "created", message: { ts: prompt.message.ts, type: "say", say: "text", text: "echo 'hé 😀'", images } });
  assert.deepEqual([texts(first, "say:completion_result"), texts(first, "ask:completion_result")], [["hé 😀\n"], [""]]);
  const usage = { totalTokensIn: 0, totalTokensOut: 0, totalCost: 0, contextTokens: 0 };
  assert.deepEqual(first.at(-3).payload, [taskId, usage, {}, { isSubtask: false }]);

  client.send("SendMessage", { text: "echo again" });
  const second = await client.take("taskIdle");
  assert.deepEqual(labels(second), [...CONTINUES, ...PRINTS, ...ENDS_WELL]);
  assert.deepEqual(second[2].payload, [taskId]);

  const times = client.events.filter((event) => event.payload[0].action === "created").map((event) => event.payload[0].message.ts);
  assert.ok(times.every((ts, index) => index === 0 || ts > times[index - 1]), `${times}`);
});

test("streamed text is cumulative under one ts", async (t) => {
  const { sandbox, client } = await setUp(t);
  await startAndAwaitOutput(client, `echo one; ${UNTIL_GO}; echo two`);
  const opened = client.events.at(-1).payload[0];
  sandbox.write("work/go");
  const closed = (await client.take("say:command_output.")).at(-1).payload[0];
  assert.deepEqual(
    [opened, closed].map(({ action, message }) => [action, message.ts, message.text]),
    [["created", opened.message.ts, "one\n"], ["updated", opened.message.ts, "one\ntwo\n"]],
  );
});

test("a failing turn says why and is aborted", async (t) => {
  const { client } = await setUp(t);
  client.send("StartNewTask", { text: "echo partly; exit 3" });
  const events = await client.take("taskAborted");
  assert.deepEqual(labels(events), [...STARTS, ...PRINTS, "say:error", "taskAborted"]);
  assert.deepEqual(texts(events, "say:error"), ["the command exited with status 3"]);
});

test("a cancelled task is resumed by another client", async (t) => {
  const { sandbox, client } = await setUp(t);
  const taskId = await startAndAwaitOutput(client, "echo started; sleep 600");
  client.send("CancelTask");
  assert.deepEqual(labels(await client.take("taskResumable")), ["say:command_output.", ...IS_CANCELLED]);

  const other = await sandbox.connect();
  other.send("ResumeTask", taskId);
  other.send("SendMessage", { text: "true" });
  const expected = ["taskCreated", "taskFocused", "ask:resume_task", "taskResumable", ...CONTINUES, ...ENDS_WELL];
  assert.deepEqual(labels(await other.take("taskIdle")), expected);
  assert.ok(other.events.every(({ payload: [first] }) => (first.taskId ?? first) === taskId));
});

test("cancel and close leave a finished task as it is, and it resumes as finished", async (t) => {
  const { client } = await setUp(t);
  client.send("StartNewTask", { configuration: {}, text: "true" });
  const [taskId] = (await client.take("taskIdle"))[0].payload;
  client.send("CancelTask", taskId);
  client.send("CloseTask", taskId);
  client.send("ResumeTask", taskId);
  assert.deepEqual(labels(await client.take("taskIdle")), ["taskCreated", "taskFocused", "ask:resume_completed_task", "taskIdle"]);
});

test("messages during a turn queue in order, and one can be deleted", async (t) => {
  const { sandbox, client } = await setUp(t);
  await startAndAwaitOutput(client, `echo started; ${UNTIL_GO}`);
  const nextQueue = async () => (await client.take("queuedMessagesUpdated")).at(-1).payload[1];
  let queue;
  for (const text of ["echo a", "echo b", "echo c"]) {
    client.send("SendMessage", { text });
    queue = await nextQueue();
  }
  client.send("DeleteQueuedMessage", queue[1].id);
  assert.deepEqual(await nextQueue(), [queue[0], queue[2]]);

  sandbox.write("work/go");
  await client.take("taskIdle");
  for (const [output, left] of [["a\n", [queue[2]]], ["c\n", []]]) {
    const turn = await client.take("taskIdle");
    assert.deepEqual(labels(turn), ["queuedMessagesUpdated", ...CONTINUES, ...PRINTS, ...ENDS_WELL]);
    assert.deepEqual([turn[0].payload[1], texts(turn, "say:command_output")], [left, [output]]);
  }
});

test("a new task replaces the running one, unless it is in a new tab", async (t) => {
  const { client } = await setUp(t);
  const replaced = await startAndAwaitOutput(client, "echo started; sleep 600");
  client.send("StartNewTask", { configuration: {}, text: "sleep 600" });
  const events = await client.take("taskStarted");
  assert.deepEqual(labels(events), ["say:command_output.", "taskUnfocused", "taskAborted", ...STARTS]);
  assert.deepEqual(events[2].payload, [replaced]);

  client.send("StartNewTask", { configuration: {}, text: "true", newTab: true });
  assert.deepEqual(labels(await client.take("taskIdle")), [...STARTS, ...ENDS_WELL]);
  client.send("CloseTask", events[3].payload[0]);
  assert.deepEqual(labels(await client.take("taskAborted")), ["taskUnfocused", "taskAborted"]);
});

test("every default event is one that Roo Code knows", async (t) => {
  const { client } = await setUp(t);
  const defaults = (await client.call("Describe")).result.events.filter((event) => event.default).map((event) => event.name);
  const known = taskEventSchema.options.map((option) => option.shape.eventName.value);
  assert.ok(defaults.includes("taskCompleted"));
  // Zoo Code's, which goes only to a client that asks for it.
  assert.deepEqual(defaults.filter((name) => !known.includes(name)), ["taskStartResponse"]);
});

test("a client watches `hotplate run` from its first event", async (t) => {
  const sandbox = new Sandbox(t, ["tasks", "process"]);
  const run = sandbox.hotplate(["run", "--runner", "shell", "--wait-for-client", "echo hi"]);
  await once(run.stderr, "data");
  const client = await sandbox.connect();
  assert.deepEqual(labels(await client.take("taskIdle")), [...STARTS, ...PRINTS, ...ENDS_WELL]);
  assert.equal(await run.exited, 0);
});

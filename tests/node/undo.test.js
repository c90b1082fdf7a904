// Undoing a real agent's turns, while its user works in the same directory.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { completion, nextAsk, setUp, shell } from "./agent-setup.js";
import { until } from "./network.js";

async function setUpWithCheckpoints(t) {
  const stage = await setUp(t, "", {}, ["checkpoints"]);
  const { sandbox, client } = stage;
  const call = async (name, data) => {
    const { result, error } = await client.call(name, data);
    assert.equal(error, undefined);
    return result;
  };
  const undo = async () => call("UndoTask", { taskId: (await call("GetTask", {})).taskId });
  return { ...stage, call, undo, files: () => fs.readdirSync(sandbox.path("work")).sort() };
}

test("what the user makes while an approval waits or the model thinks survives an undo", async (t) => {
  const { sandbox, model, provider, write, client, call, undo, files } = await setUpWithCheckpoints(t);
  model.script(write("written"), shell("touch touched"), { text: ["And\n"], hang: true });
  client.send("StartNewTask", { configuration: provider, text: "Go" });
  for (const name of ["first", "second"]) {
    const { ts } = await nextAsk(client);
    sandbox.write(`work/${name}`);
    await call("AnswerAsk", { askTs: ts, approve: true });
  }
  await client.take("say:text+");
  sandbox.write("work/third");
  await call("CancelTask", {});
  await client.take("taskResumable");
  assert.deepEqual((await undo()).files, ["touched", "written"]);

  model.script({ text: ["Only\n"], hang: true });
  client.send("SendMessage", { text: "Talk" });
  await client.take("say:text+");
  sandbox.write("work/without-tools");
  await call("CancelTask", {});
  assert.deepEqual((await undo()).files, []);
  assert.deepEqual(files(), ["first", "second", "third", "without-tools"]);
});

test("a command that ignores a cancel has gone before the turn's end is recorded", async (t) => {
  const { model, provider, exists, client, call, undo, files } = await setUpWithCheckpoints(t);
  model.script(shell("trap '' TERM; n=0; while :; do n=$((n + 1)); touch made-$n; sleep 0.02; done"), { text: ["Done."] });
  client.send("StartNewTask", { configuration: provider, text: "Go" });
  await call("AnswerAsk", { askTs: (await nextAsk(client)).ts, approve: true });
  await until(() => exists("made-3"));
  await call("CancelTask", {});
  await client.take("taskResumable");
  await undo();
  client.send("SendMessage", { text: "Again" });
  await completion(client);
  assert.deepEqual(files(), []);
});

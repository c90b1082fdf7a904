import { useState, type ReactNode } from "react";

import { runnersIn } from "../../../shared/types.js";
import { useQuery, useSession, useSetup } from "../hooks.js";
import { Form, Labelled, SetupControls, TextField } from "../parts.js";
import { navigate } from "../route.js";

export function NewTask(): ReactNode {
  const [directory, setDirectory] = useState(useSession().directory);
  const [text, setText] = useState("");
  const [runner, setRunner] = useState("");
  const [inWorktree, setInWorktree] = useState(false);
  const commands = useQuery((client) => client.call("Describe")).data?.commands ?? [];
  const starting = useSetup();
  const start = (): void =>
    starting.run(async (client, options) => {
      const task = { text, newTab: true, configuration: { runner, worktree: inWorktree } };
      navigate("tasks", (await client.call("StartNewTask", task, { ...options, directory })).taskId);
    });
  return (
    <Form onSubmit={start}>
      <h2>New task</h2>
      <Labelled label="Prompt" hint="Ctrl+Enter starts it.">
        {(id) => <textarea id={id} rows={6} required value={text} onChange={({ target }) => setText(target.value)} />}
      </Labelled>
      <TextField label="Directory" value={directory} onChange={setDirectory} />
      <Labelled label="Runner">
        {(id) => (
          <select id={id} value={runner} onChange={({ target }) => setRunner(target.value)}>
            <option value="">The host's default</option>
            {runnersIn(commands).map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
      </Labelled>
      {commands.some(({ name }) => name === "CreateWorktree") && (
        <label className="check">
          <input type="checkbox" checked={inWorktree} onChange={({ target }) => setInWorktree(target.checked)} />
          Work in a git worktree of its own
        </label>
      )}
      <SetupControls label="Start" setup={starting} />
    </Form>
  );
}

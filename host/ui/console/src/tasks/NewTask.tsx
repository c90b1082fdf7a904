import type { ReactNode } from "react";

import { configurationOf, NO_CHOICES } from "../../../shared/choices.js";
import { refuseEarlierRelease } from "../../../shared/release.js";
import { runnersIn } from "../../../shared/types.js";
import { useQuery, useSession, useSetup } from "../hooks.js";
import { useKept } from "../kept.js";
import { Check, Form, Labelled, SetupControls, TextField } from "../parts.js";
import { navigate } from "../route.js";
import { Options } from "./Options.js";

export function NewTask(): ReactNode {
  const blank = { text: "", directory: useSession().directory, runner: "", worktree: false, choices: NO_CHOICES };
  const [draft, setDraft] = useKept("new task", blank);
  const change = (part: Partial<typeof blank>): void => setDraft((before) => ({ ...before, ...part }));
  const { text, directory, runner, worktree, choices } = draft;
  const commands = useQuery((client) => client.call("Describe")).data?.commands ?? [];
  const starting = useSetup();
  const start = (): void =>
    starting.run(async (client, options) => {
      refuseEarlierRelease(client);
      const configuration = { ...configurationOf(choices), runner, worktree, workingDirectory: directory };
      const { taskId } = await client.call("StartNewTask", { text, newTab: true, configuration }, options);
      // A setup script takes long enough for the next prompt to have been begun.
      setDraft((now) => (now === draft ? { ...blank, directory, runner } : now));
      navigate("tasks", taskId);
    });
  return (
    <Form onSubmit={start}>
      <h2>New task</h2>
      <Labelled label="Prompt" hint="Ctrl+Enter starts it.">
        {(id) => (
          <textarea id={id} rows={6} required value={text} onChange={({ target }) => change({ text: target.value })} />
        )}
      </Labelled>
      <TextField label="Directory" value={directory} onChange={(directory) => change({ directory })} />
      <Labelled label="Runner">
        {(id) => (
          <select id={id} value={runner} onChange={({ target }) => change({ runner: target.value })}>
            <option value="">The host's default</option>
            {runnersIn(commands).map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
      </Labelled>
      {commands.some(({ name }) => name === "CreateWorktree") && (
        <Check checked={worktree} onChange={(worktree) => change({ worktree })}>
          Work in a git worktree of its own
        </Check>
      )}
      <Options commands={commands} choices={choices} onChange={(choices) => change({ choices })} />
      <SetupControls label="Start" setup={starting} />
    </Form>
  );
}

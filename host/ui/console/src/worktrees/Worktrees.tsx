import { useState, type ReactNode } from "react";

import { useQuery, useSession, useSetup } from "../hooks.js";
import { Empty, Form, Loaded, Picker, SetupControls, TextField } from "../parts.js";
import { navigate } from "../route.js";
import { WorktreeView } from "./WorktreeView.js";

export function Worktrees({ item }: { item?: string }): ReactNode {
  const query = useQuery((client) => client.call("ListWorktrees", { all: true }), {
    events: ["worktreeCreated", "worktreeRemoved"],
  });
  return (
    <Loaded query={query} plugin="worktrees">
      {(worktrees) => {
        const chosen = worktrees.find(({ path }) => path === item);
        const rows = worktrees.map(({ path, repository, name, branch, ready }) => {
          return { id: path, group: repository, title: name, note: ready ? branch : "not set up" };
        });
        return (
          <div className="split">
            <aside>
              <button onClick={() => navigate("worktrees")}>New worktree</button>
              <Picker label="Worktrees" rows={rows} chosen={item} onChoose={(path) => navigate("worktrees", path)} />
            </aside>
            <section>
              {chosen ? (
                <WorktreeView key={chosen.path} worktree={chosen} />
              ) : item ? (
                <Empty title="No such worktree">It may have been removed.</Empty>
              ) : (
                <NewWorktree />
              )}
            </section>
          </div>
        );
      }}
    </Loaded>
  );
}

function NewWorktree(): ReactNode {
  const [directory, setDirectory] = useState(useSession().directory);
  const [name, setName] = useState("");
  const [base, setBase] = useState("");
  const creating = useSetup();
  const create = (): void =>
    creating.run(async (client, options) => {
      const request = { name: name || undefined, base: base || undefined };
      navigate("worktrees", (await client.call("CreateWorktree", request, { ...options, directory })).path);
    });
  return (
    <Form onSubmit={create}>
      <h2>New worktree</h2>
      <p className="hint">A second checkout on a branch of its own. A new task can also make one for itself.</p>
      <TextField label="Repository" value={directory} onChange={setDirectory} />
      <TextField label="Name" hint="Optional. Letters, digits, - and _." value={name} onChange={setName} />
      <TextField label="Base" hint="Optional. A commit, branch or tag." value={base} onChange={setBase} />
      <SetupControls label="Create" setup={creating} />
    </Form>
  );
}

import { HotplateError } from "hotplate-client";
import { useState, type ReactNode } from "react";

import type { Worktree } from "../../../shared/types.js";
import { Patch } from "../code/Patch.js";
import { useAction, useHappenings, useQuery, useSession } from "../hooks.js";
import { Loaded, Problem } from "../parts.js";
import { navigate } from "../route.js";
import { openTerminal } from "../terminals/Terminals.js";

export function WorktreeView({
  worktree: { name, path, branch, base, repository },
}: {
  worktree: Worktree;
}): ReactNode {
  const { client } = useSession();
  const there = { directory: repository };
  const query = useQuery(() => client.call("DiffWorktree", { name }, there));
  useHappenings((happening) => {
    if (happening.eventName === "taskStatusChanged" && `${happening.directory}/`.startsWith(`${path}/`)) query.reload();
  });
  const action = useAction();
  const [outcome, setOutcome] = useState<{ news?: string; needsForce?: boolean }>({});
  const run = (work: () => Promise<void>): void => {
    setOutcome({});
    action.run(work);
  };
  const apply = async (): Promise<void> => {
    const { files, edited } = await client
      .call("ApplyWorktree", { name, tree: query.data?.tree }, there)
      .finally(query.reload);
    const count = files.length === 1 ? "1 file" : `${files.length} files`;
    const kept = edited.length ? ` Your edits to what was applied before stay, in ${edited.join(", ")}.` : "";
    setOutcome({
      news: (files.length ? `Applied to ${count}. Nothing is committed.` : "There is nothing new to apply.") + kept,
    });
  };
  const remove = async (force: boolean): Promise<void> => {
    await client.call("RemoveWorktree", { name, force }, there).catch((error: unknown) => {
      setOutcome({
        needsForce: !force && error instanceof HotplateError && ["conflict", "failed"].includes(error.code),
      });
      throw error;
    });
    navigate("worktrees");
  };
  return (
    <>
      <header>
        <div>
          <h2>{name}</h2>
          <p className="facts">
            <span>{branch}</span>
            <span>from {base.slice(0, 8)}</span>
            <span title={path}>{path}</span>
          </p>
        </div>
        <button onClick={query.reload}>Refresh</button>
        <button onClick={() => run(() => openTerminal(client, path))}>Terminal</button>
        <button onClick={() => run(() => remove(false))}>Remove</button>
        <button
          className="primary"
          disabled={!query.data?.files.length}
          aria-disabled={action.isBusy}
          onClick={() => run(apply)}
        >
          Apply
        </button>
      </header>
      <Problem of={action.problem} />
      {outcome.needsForce && (
        <p className="buttons inset">
          <button className="danger" onClick={() => run(() => remove(true))}>
            Discard its work and remove it
          </button>
        </p>
      )}
      {outcome.news && (
        <p role="status" className="success">
          {outcome.news}
        </p>
      )}
      <div className="scroller">
        <Loaded query={query}>
          {(diff) => <Patch diff={diff} whenEmpty="Committed, staged, unstaged and new files would show here." />}
        </Loaded>
      </div>
    </>
  );
}

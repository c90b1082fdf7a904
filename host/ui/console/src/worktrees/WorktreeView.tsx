import { useRef, useState, type ReactNode } from "react";

import { lossesOf, remove, type Losses } from "../../../shared/removal.js";
import type { Worktree } from "../../../shared/types.js";
import { Patch } from "../code/Patch.js";
import { useAction, useHappenings, useQuery, useSession } from "../hooks.js";
import { Loaded, Problem } from "../parts.js";
import { navigate } from "../route.js";
import { openTerminal } from "../terminals/Terminals.js";
import { RemovalWarning } from "./RemovalWarning.js";

export function WorktreeView({ worktree }: { worktree: Worktree }): ReactNode {
  const { name, path, branch, base, repository } = worktree;
  const { client } = useSession();
  const there = { directory: repository };
  const query = useQuery(() => client.call("DiffWorktree", { name }, there));
  useHappenings((happening) => {
    if (happening.eventName === "taskStatusChanged" && `${happening.directory}/`.startsWith(`${path}/`)) query.reload();
  });
  const action = useAction();
  const [outcome, setOutcome] = useState<{ news?: string; losses?: Losses; hasChanged?: boolean }>({});
  const remover = useRef<HTMLButtonElement>(null);
  const run = (work: () => Promise<void>): void =>
    action.run(() => {
      setOutcome({});
      return work();
    });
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
  const removeWith = async (accepted: Losses): Promise<void> => {
    const losses = await remove(client, worktree, accepted);
    if (!losses) return navigate("worktrees");
    setOutcome({ losses, hasChanged: accepted.losses.length > 0 });
    query.reload();
  };
  const askToRemove = async (): Promise<void> => {
    const losses = await lossesOf(client, worktree);
    if (losses.losses.length === 0) return removeWith(losses);
    setOutcome({ losses });
    query.reload();
  };
  const keep = (): void => {
    setOutcome({});
    remover.current?.focus();
  };
  const { losses, hasChanged = false } = outcome;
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
        <p className="buttons">
          <button onClick={query.reload}>Refresh</button>
          <button onClick={() => run(() => openTerminal(client, path))}>Terminal</button>
          <button ref={remover} onClick={() => run(askToRemove)}>
            Remove
          </button>
          <button
            className="primary"
            disabled={!query.data?.files.length}
            aria-disabled={action.isBusy}
            onClick={() => run(apply)}
          >
            Apply
          </button>
        </p>
      </header>
      <Problem of={action.problem} />
      {losses && (
        <RemovalWarning
          key={losses.mark}
          name={name}
          losses={losses}
          hasChanged={hasChanged}
          isBusy={action.isBusy}
          onRemove={() => action.run(() => removeWith(losses))}
          onKeep={keep}
        />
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

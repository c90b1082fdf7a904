import type { ReactNode } from "react";

import { isActive, placeOf, type Task } from "../../../shared/types.js";
import { useAction, useSession } from "../hooks.js";
import { Problem, Status } from "../parts.js";
import { navigate } from "../route.js";
import { TaskLink } from "./Subtasks.js";

function usageOf({ tokenUsage: { totalTokensIn, totalTokensOut, totalCost, otherCosts, partial } }: Task): string {
  const tokens = `${totalTokensIn.toLocaleString()} tokens in, ${totalTokensOut.toLocaleString()} out`;
  const others = Object.entries(otherCosts ?? {}).map(([currency, cost]) => `${cost.toFixed(4)} ${currency}`);
  const dollars = totalCost > 0 && `$${totalCost.toFixed(4)}`;
  return [(totalTokensIn > 0 || totalTokensOut > 0) && tokens, dollars, ...others, partial && "usage is partial"]
    .filter(Boolean)
    .join(" · ");
}

export function Heading({ task, showsChanges }: { task: Task; showsChanges: boolean }): ReactNode {
  const { client } = useSession();
  const action = useAction();
  const { taskId, parentTaskId } = task;
  const { repository, worktree } = placeOf(task.directory);
  return (
    <>
      <header>
        <div>
          <h2 title={task.title}>{task.title}</h2>
          <p className="facts">
            <span role="status" aria-label="Task status">
              <Status of={task.heldBy ? "queued" : task.status} />
            </span>
            <span>{task.runner}</span>
            <span>{task.sandbox && `sandbox: ${task.sandbox}`}</span>
            <span>{usageOf(task)}</span>
            <span title={task.directory}>{worktree ? `worktree ${worktree}` : task.directory}</span>
          </p>
          {parentTaskId && <TaskLink label="A sub-task of" taskId={parentTaskId} />}
        </div>
        <nav aria-label="Views" className="tabs">
          <button aria-current={!showsChanges} onClick={() => navigate("tasks", taskId)}>
            Transcript
          </button>
          <button aria-current={showsChanges} onClick={() => navigate("tasks", taskId, "changes")}>
            Changes
          </button>
        </nav>
        {worktree && (
          <button onClick={() => navigate("worktrees", `${repository}/.hotplate-worktrees/${worktree}`)}>
            Review changes
          </button>
        )}
        {isActive(task) && (
          <button onClick={() => action.run(() => client.call("CancelTask", { taskId }))}>Cancel</button>
        )}
      </header>
      <Problem of={action.problem} />
    </>
  );
}

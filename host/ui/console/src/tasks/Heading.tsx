import type { ReactNode } from "react";

import { isActive, placeOf, type Task } from "../../../shared/types.js";
import { dollars } from "../../../shared/wording.js";
import { useAction, useQuery, useSession } from "../hooks.js";
import { Problem, Status } from "../parts.js";
import { navigate } from "../route.js";
import { TaskLink } from "./Subtasks.js";

function usageOf({ tokenUsage: { totalTokensIn, totalTokensOut, totalCost, otherCosts, partial } }: Task): string {
  const tokens = `${totalTokensIn.toLocaleString()} tokens in, ${totalTokensOut.toLocaleString()} out`;
  const others = Object.entries(otherCosts ?? {}).map(([currency, cost]) => `${cost.toFixed(4)} ${currency}`);
  return [(totalTokensIn > 0 || totalTokensOut > 0) && tokens, dollars(totalCost), ...others, partial && "usage is partial"]
    .filter(Boolean)
    .join(" · ");
}

/** Whichever client undid them. */
function UndoneTurns({ task }: { task: Task }): ReactNode {
  const { taskId } = task;
  const list = useQuery((client) => client.call("ListTurns", { taskId }), { events: isActive(task) ? [] : ["message"], subject: taskId });
  const undone = (list.data?.turns ?? []).filter(({ undone }) => undone).map(({ turn }) => turn);
  return undone.length > 0 && <span className="verdict">{`${undone.length > 1 ? "turns" : "turn"} ${undone.join(", ")} undone`}</span>;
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
            <UndoneTurns task={task} />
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

import type { ReactNode } from "react";

import type { Task } from "../../../shared/types.js";
import { Status } from "../parts.js";
import { navigate } from "../route.js";
import { Asking } from "./Asking.js";
import { useTask } from "./useTask.js";

function Link({ label, task }: { label: string; task?: Task | null }): ReactNode {
  return (
    <p className="related">
      {label} {task === null && "(deleted, or on another machine)"}
      {task && (
        <>
          <button className="link" onClick={() => navigate("tasks", task.taskId)}>
            {task.title}
          </button>
          <Status of={task.status} />
        </>
      )}
    </p>
  );
}

export function TaskLink({ label, taskId }: { label: string; taskId: string }): ReactNode {
  return <Link label={label} task={useTask(taskId).data} />;
}

/** What a task is waiting for: an answer, or its sub-tasks and whatever those are waiting for. */
export function Awaited({ task, asker = "The agent" }: { task: Task; asker?: string }): ReactNode {
  const { taskId, pendingAsk, runningSubtasks } = task;
  return (
    <>
      {pendingAsk && <Asking key={pendingAsk.ts} asker={asker} taskId={taskId} ask={pendingAsk} />}
      {runningSubtasks?.map((id) => <RunningTask key={id} label="Waiting for the sub-task" taskId={id} asker="The sub-task's agent" />)}
    </>
  );
}

/** A link to a task, and what that is waiting for. */
export function RunningTask({ label, taskId, asker }: { label: string; taskId: string; asker?: string }): ReactNode {
  const task = useTask(taskId).data;
  return (
    <>
      <Link label={label} task={task} />
      {task && <Awaited task={task} asker={asker} />}
    </>
  );
}

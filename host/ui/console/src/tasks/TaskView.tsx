import { useState, type ReactNode } from "react";

import { askIn } from "../../../shared/asks.js";
import { isActive, placeOf, type Message, type Task } from "../../../shared/types.js";
import { useAction, useQuery, useSession } from "../hooks.js";
import { Form, Loaded, Problem, Status } from "../parts.js";
import { navigate } from "../route.js";
import { ToolDetails } from "./Entry.js";
import { Transcript } from "./Transcript.js";

export function TaskView({ taskId }: { taskId: string }): ReactNode {
  const query = useQuery((client) => client.call("GetTask", { taskId }), {
    events: ["taskStatusChanged", "taskInteractive", "taskTokenUsageUpdated", "queuedMessagesUpdated", "taskDeleted"],
    subject: taskId,
  });
  return (
    <Loaded query={query}>
      {(task) => (
        <>
          <Heading task={task} />
          <Transcript taskId={taskId} waitingTs={task.pendingAsk?.ts} />
          <footer>
            {task.host && <p className="hint">Another host is running this task, at {task.host}. Steer it there.</p>}
            {task.pendingAsk && <Approval key={task.pendingAsk.ts} taskId={taskId} ask={task.pendingAsk} />}
            <Composer task={task} />
          </footer>
        </>
      )}
    </Loaded>
  );
}

function usageOf({ tokenUsage: { totalTokensIn, totalTokensOut, totalCost, partial } }: Task): string {
  const tokens = `${totalTokensIn.toLocaleString()} tokens in, ${totalTokensOut.toLocaleString()} out`;
  return [totalTokensIn + totalTokensOut > 0 && tokens, totalCost > 0 && `$${totalCost.toFixed(4)}`, partial && "usage is partial"]
    .filter(Boolean)
    .join(" · ");
}

function Heading({ task }: { task: Task }): ReactNode {
  const { client } = useSession();
  const action = useAction();
  const { taskId } = task;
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
            <span>{usageOf(task)}</span>
            <span title={task.directory}>{worktree ? `worktree ${worktree}` : task.directory}</span>
          </p>
        </div>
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

function Approval({ taskId, ask }: { taskId: string; ask: Message }): ReactNode {
  const { client } = useSession();
  const [text, setText] = useState("");
  const answering = useAction();
  const answer = (approve: boolean): void =>
    answering.run(() => client.call("AnswerAsk", { taskId, askTs: ask.ts, approve, text }));
  const { action = "go on", details = "" } = askIn(ask) ?? {};
  const isQuestion = ask.type === "ask" && ask.ask === "followup";
  return (
    <div role="group" aria-label="Approval" className="approval">
      <strong role="alert">The agent wants to {action}</strong>
      <ToolDetails text={details} />
      <div className="buttons">
        <button className="primary" onClick={() => answer(true)}>
          {isQuestion ? "Answer" : "Approve"}
        </button>
        <button onClick={() => answer(false)}>{isQuestion ? "Skip" : "Reject"}</button>
        <input
          aria-label="Remark"
          placeholder={isQuestion ? "Your answer, or else its first suggestion" : "A remark for the agent (optional)"}
          value={text}
          onChange={({ target }) => setText(target.value)}
        />
      </div>
      <Problem of={answering.problem} />
    </div>
  );
}

function Composer({ task }: { task: Task }): ReactNode {
  const { client } = useSession();
  const [text, setText] = useState("");
  const action = useAction();
  const { taskId } = task;
  const isStopped = !isActive(task) && task.status !== "completed";
  const send = (): void =>
    action.run(async () => {
      await (isStopped ? client.call("ResumeTask", { taskId, text }) : client.call("SendMessage", { taskId, text }));
      // Keeps what has been typed meanwhile.
      setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
    });
  return (
    <>
      {task.queuedMessages?.map(({ id: messageId, text: queued }) => (
        <p key={messageId} className="queued">
          <span>Queued: {queued}</span>
          <button onClick={() => action.run(() => client.call("DeleteQueuedMessage", { taskId, messageId }))}>
            Remove
          </button>
        </p>
      ))}
      <Problem of={action.problem} />
      <Form className="composer" onSubmit={send}>
        <textarea
          aria-label="Message"
          rows={2}
          required
          placeholder={`${isActive(task) ? "A message for the next turn" : "What next?"} (Ctrl+Enter)`}
          value={text}
          onChange={({ target }) => setText(target.value)}
        />
        <button>{isStopped ? "Resume" : "Send"}</button>
      </Form>
    </>
  );
}

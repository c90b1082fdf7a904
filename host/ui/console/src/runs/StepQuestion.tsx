import type { ReactNode } from "react";

import { withControlsVisible } from "../../../shared/asks.js";
import type { StepAsk } from "../../../shared/waiting.js";
import { Code } from "../code/Code.js";
import { useAction, useSession } from "../hooks.js";
import { useKept } from "../kept.js";
import { Problem } from "../parts.js";

/** What a run's step is waiting for someone to approve. */
export function StepQuestion({ runId, ask, onAnswer }: { runId: string; ask: StepAsk; onAnswer: () => void }): ReactNode {
  const { client } = useSession();
  const { askId, question, detail, grant } = ask;
  const [text, setText] = useKept(`answer ${runId} ${askId}`, "");
  const answering = useAction();
  const answer = (approve: boolean): void =>
    answering.run(async () => {
      await client.call("AnswerWorkflowRun", { runId, askId, approve, text: text || undefined }).finally(onAnswer);
      setText("");
    });
  return (
    <div role="group" aria-label="Approval" className="approval">
      <strong role="alert">{withControlsVisible(question)}</strong>
      {detail && <Code language={/^@@ /m.test(detail) ? "diff" : undefined} text={withControlsVisible(detail)} />}
      <div className="buttons">
        <button className="primary" onClick={() => answer(true)}>
          Approve
        </button>
        <button onClick={() => answer(false)}>Reject</button>
        <input aria-label="Remark" placeholder="A remark (optional)" value={text} onChange={({ target }) => setText(target.value)} />
      </div>
      {grant && (
        <small>
          Answering needs the grant <code>{grant}</code>.
        </small>
      )}
      <Problem of={answering.problem} />
    </div>
  );
}

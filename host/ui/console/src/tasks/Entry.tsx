// One message of a transcript. Nothing in it is ever read as HTML.

import { memo, type ReactNode } from "react";

import { isAsk, outcomeOf, planIn, questionIn, requestIn } from "../../../shared/asks.js";
import type { Message } from "../../../shared/types.js";
import { plainly } from "../../../shared/wording.js";
import { Code } from "../code/Code.js";
import { ProgramOutput } from "../parts.js";
import { asPrinted } from "../printed.js";
import { progressOf, Steps } from "./Plan.js";
import { Prose } from "./Prose.js";
import { TaskLink } from "./Subtasks.js";

const NOTICE = "[Hotplate] ";

function Images({ images = [] }: { images?: string[] }): ReactNode {
  return images
    .filter((uri) => uri.startsWith("data:image/"))
    .map((uri, at) => <img key={at} src={uri} alt="Attachment" />);
}

/** Where a turn was stopped. The reason may not be stored. */
export function Stop({ why }: { why?: Message["outcome"] }): ReactNode {
  if (why === "interrupted") return <p className="divider interrupted">Interrupted: the host stopped during this turn</p>;
  return <p className="divider">{why === "cancelled" ? "Stopped: the turn was cancelled" : "Stopped"}</p>;
}

function Ask({ message }: { message: Message }): ReactNode {
  const [plan, question, request] = [planIn(message), questionIn(message), requestIn(message)];
  const outcome = message.outcome && <span className={`verdict ${message.outcome}`}>{outcomeOf(message)}</span>;
  if (plan) {
    return (
      <details className="aside">
        <summary>Plan: {progressOf(plan)}</summary>
        <Steps plan={plan} />
      </details>
    );
  }
  if (question) {
    return (
      <p className="question">
        {outcome} Question: {question.question}
      </p>
    );
  }
  return (
    request && (
      <details className="aside" open={isAsk(message, "command")}>
        <summary>
          {outcome} {message.isAnswered && !outcome ? "Tool:" : "Request to"} {request.action}
        </summary>
        {request.details && <Code language={request.language} text={request.details} />}
      </details>
    )
  );
}

/** `text` stands in for the message's own. */
export const Entry = memo(function Entry(props: {
  message: Message;
  text: string;
  isPrompt: boolean;
  isRepeat: boolean;
}): ReactNode {
  const { message, text, isPrompt, isRepeat } = props;
  if (isAsk(message, "resume_task")) return !isRepeat && <Stop why={message.outcome} />;
  if (message.type === "ask") return <Ask message={message} />;
  switch (isPrompt ? "user_feedback" : message.say) {
    case "user_feedback":
      return (
        <div className="prompt">
          {text}
          <Images images={message.images} />
        </div>
      );
    case "text": {
      // What an agent says is streamed, so it cannot pass for a notice.
      const isNotice = text.startsWith(NOTICE) && typeof message.partial !== "boolean";
      if (message.subtaskId) return <TaskLink label="Started the sub-task" taskId={message.subtaskId} />;
      return isNotice ? <p className="hint">{text.slice(NOTICE.length)}</p> : <Prose text={text} />;
    }
    case "completion_result":
      return (
        <>
          {!isRepeat && <Prose text={text} />}
          <p className="divider">Done</p>
        </>
      );
    case "reasoning":
      return (
        <details className="aside">
          <summary>Reasoning</summary>
          <Prose text={text} />
        </details>
      );
    case "subtask_result":
      return (
        <details className="aside result" open>
          <summary>The sub-task's result</summary>
          <Prose text={text} />
        </details>
      );
    case "error":
      return <p className="problem">{plainly(asPrinted(text))}</p>;
    case "image":
      return <Images images={message.images} />;
    case "api_req_retry_delayed":
      return <p className="hint">The model's request failed, and is tried again: {text}</p>;
    case "api_req_started":
    case "rooignore_error":
    case "mcp_server_request_started":
      return null;
    case "mcp_server_response":
      return /^[[{]/.test(text) ? <Code language="json" text={text} /> : <ProgramOutput text={text} />;
    default:
      return <ProgramOutput text={text} />;
  }
});

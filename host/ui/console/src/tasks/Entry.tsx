// One message of a transcript. Nothing in it is ever read as HTML.

import { memo, type ReactNode } from "react";
import Markdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

import { askIn } from "../../../shared/asks.js";
import type { Message } from "../../../shared/types.js";
import { ProgramOutput } from "../parts.js";

const NOTICE = "[Hotplate] ";

const SAFELY: Components = {
  a: ({ href = "", children }) =>
    /^https?:\/\//.test(href) ? (
      <a href={href} title={href} target="_blank" rel="noreferrer">
        {children}
      </a>
    ) : (
      children
    ),
  // Loading it would tell its server whatever the address says.
  img: ({ alt, src }) => `[image: ${alt || src}]`,
};

function Prose({ text }: { text: string }): ReactNode {
  return (
    <div className="prose">
      <Markdown remarkPlugins={[remarkGfm]} components={SAFELY}>
        {text}
      </Markdown>
    </div>
  );
}

function Images({ images = [] }: { images?: string[] }): ReactNode {
  return images
    .filter((uri) => uri.startsWith("data:image/"))
    .map((uri, at) => <img key={at} src={uri} alt="Attachment" />);
}

/** A command line, or a diff with its lines coloured. */
export function ToolDetails({ text }: { text: string }): ReactNode {
  const kindOf = (line: string): string | undefined => ({ "+": "inserted", "-": "deleted" })[line.charAt(0)];
  const lines = /^@@ /m.test(text) ? text.split(/(?<=\n)/) : undefined;
  const coloured = lines?.map((line, at) => (
    <span key={at} className={kindOf(line)}>
      {line}
    </span>
  ));
  return text && <pre className="output">{coloured ?? text}</pre>;
}

export const Entry = memo(function Entry(props: { message: Message; isPrompt: boolean; isRepeat: boolean }): ReactNode {
  const { message, isPrompt, isRepeat } = props;
  const { text, images } = message;
  if (message.type === "ask") {
    const ask = askIn(message);
    if (!ask) return message.ask === "resume_task" && !isRepeat && <p className="divider">Stopped</p>;
    return (
      <details className="aside" open={message.ask === "command"}>
        <summary>Tool: {ask.action}</summary>
        <ToolDetails text={ask.details} />
      </details>
    );
  }
  switch (isPrompt ? "user_feedback" : message.say) {
    case "user_feedback":
      return (
        <div className="prompt">
          {text}
          <Images images={images} />
        </div>
      );
    case "text":
      return text.startsWith(NOTICE) ? <p className="hint">{text.slice(NOTICE.length)}</p> : <Prose text={text} />;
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
    case "error":
      return <p className="problem">{text}</p>;
    case "image":
      return <Images images={images} />;
    case "api_req_retry_delayed":
      return <p className="hint">The model's request failed, and is tried again: {text}</p>;
    case "api_req_started":
    case "rooignore_error":
    case "mcp_server_request_started":
      return null;
    default:
      return <ProgramOutput text={text} />;
  }
});

// An ask in words: a request for a tool, a question or a plan, and how it ended.

import type { Message, Task } from "./types.js";

export interface Request {
  /** Completes "The agent wants to …". */
  action: string;
  /** A command line, a diff or a tool's input. */
  details: string;
  /** That of `details`. */
  language?: string;
}

export interface Question {
  question: string;
  suggestions: string[];
}

export type Plan = NonNullable<Task["plan"]>;

interface Body {
  tool?: string;
  title?: string;
  paths?: string[];
  content?: string;
  isOutsideWorkspace?: boolean;
  host?: string;
  serverName?: string;
  toolName?: string;
  arguments?: string;
  effect?: string;
  question?: string;
  type?: string;
  count?: number | string;
  suggest?: ({ answer?: string } | null)[];
  todos?: ({ content?: string; status?: string } | null)[];
}

/** Shown rather than removed: a person must see all of what they approve, with nothing able to reorder it. */
export function withControlsVisible(text: unknown): string {
  const escape = (hidden: string): string => `\\u{${hidden.codePointAt(0)?.toString(16)}}`;
  return typeof text === "string" ? text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, escape) : "";
}

function parseBody(text: string): Body {
  try {
    return (JSON.parse(text) as Body | null) ?? {};
  } catch {
    return { content: text };
  }
}

export function isAsk(message: Message | undefined, kind: string): boolean {
  return message?.type === "ask" && message.ask === kind;
}

export function questionIn(message: Message): Question | undefined {
  if (!isAsk(message, "followup")) return undefined;
  const { question = message.text, suggest } = parseBody(message.text);
  const suggestions = (Array.isArray(suggest) ? suggest : []).map((one) => withControlsVisible(one?.answer));
  return { question: withControlsVisible(question), suggestions: suggestions.filter(Boolean) };
}

export function planIn(message: Message): Plan | undefined {
  if (!isAsk(message, "tool")) return undefined;
  const { tool, todos } = parseBody(message.text);
  if (tool !== "updateTodoList" || !Array.isArray(todos)) return undefined;
  return todos.map((step) => ({ content: withControlsVisible(step?.content), status: String(step?.status) }));
}

export function requestIn(message: Message): Request | undefined {
  if (message.type !== "ask") return undefined;
  const worded = (action: string, details: unknown, language?: string): Request => ({
    action: withControlsVisible(action),
    details: withControlsVisible(details),
    language,
  });
  if (message.ask === "command") return worded("run a command", message.text, "bash");
  const { tool = "", title, paths, content, isOutsideWorkspace, ...other } = parseBody(message.text);
  const warning = other.effect === "destructive" ? ", which is destructive" : "";
  if (message.ask === "use_mcp_server")
    return worded(`use ${other.toolName} of ${other.serverName}${warning}`, other.arguments, "json");
  if (message.ask === "auto_approval_max_req_reached")
    return worded(`go on past its cap of ${other.type === "cost" ? `$${other.count}` : `${other.count} requests`}`, "");
  if (message.ask !== "tool") return undefined;
  if (other.host) return worded(`connect to ${other.host}`, "The sandbox does not allow this host.");
  const verbs = new Map([
    ["readFile", "read"],
    ["searchFiles", `search for ${title}`],
    ["newFileCreated", "create"],
    ["editedExistingFile", "edit"],
    ["newTask", "start a sub-task"],
  ]);
  const words = [
    verbs.get(tool) ?? `use ${title ?? tool}`,
    Array.isArray(paths) && paths.join(", "),
    isOutsideWorkspace && "(outside the workspace)",
  ];
  return worded(words.filter(Boolean).join(" "), content, /^@@ /m.test(String(content)) ? "diff" : undefined);
}

/** Completes "The task …", without a request's details. */
export function wishIn(ask: Message): string {
  const { question } = questionIn(ask) ?? {};
  return question === undefined ? `wants to ${requestIn(ask)?.action ?? "go on"}` : `asks: ${question}`;
}

/** How an ask ended, if that is known. */
export function outcomeOf(ask: Message): string | undefined {
  switch (ask.outcome) {
    case "approved":
      return ask.isAnswered ? "approved by a setting" : "approved";
    case "rejected":
      return ask.isAnswered ? "refused by a setting" : isAsk(ask, "followup") ? "skipped" : "rejected";
    case "withdrawn":
      return "not answered (the agent withdrew it)";
    case "cancelled":
    case "interrupted":
      return `not answered (the task was ${ask.outcome})`;
    case "failed":
      return "not answered (the turn failed)";
    default:
      return ask.outcome ?? undefined;
  }
}

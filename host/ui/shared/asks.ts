// A tool request in words.

import type { Message } from "./types.js";

export interface Ask {
  /** Completes "The agent wants to …". */
  action: string;
  /** A command line, a diff or a tool's input. */
  details: string;
}

interface Tool {
  tool?: string;
  title?: string;
  paths?: string[];
  content?: string;
  isOutsideWorkspace?: boolean;
  serverName?: string;
  toolName?: string;
  arguments?: string;
  question?: string;
  type?: string;
  count?: number | string;
  suggest?: { answer?: string }[];
  todos?: { content?: string; status?: string }[];
}

/** Shown rather than removed: a person must see all of what they approve, with nothing able to reorder it. */
function withControlsVisible(text: unknown): string {
  const escape = (hidden: string): string => `\\u{${hidden.codePointAt(0)?.toString(16)}}`;
  return typeof text === "string" ? text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, escape) : "";
}

function parseTool(text: string): Tool {
  try {
    return (JSON.parse(text) as Tool | null) ?? {};
  } catch {
    return { content: text };
  }
}

/** `undefined` for a message that is no tool request. */
export function askIn(message: Message): Ask | undefined {
  if (message.type !== "ask") return undefined;
  if (message.ask === "command") return { action: "run a command", details: withControlsVisible(message.text) };
  const { tool = "", title, paths, content, isOutsideWorkspace, ...other } = parseTool(message.text);
  const worded = (action: string, details: unknown): Ask => ({
    action: withControlsVisible(action),
    details: withControlsVisible(details),
  });
  const lines = <Item>(items: Item[] | undefined, line: (item?: Item) => unknown): string =>
    Array.isArray(items) ? items.map(line).join("\n") : "";
  if (message.ask === "use_mcp_server") return worded(`use ${other.toolName} of ${other.serverName}`, other.arguments);
  if (message.ask === "auto_approval_max_req_reached")
    return worded(`go on past its cap of ${other.type === "cost" ? `$${other.count}` : `${other.count} requests`}`, "");
  if (message.ask === "followup")
    return worded(`know: ${other.question ?? message.text}`, lines(other.suggest, (one) => one?.answer));
  if (message.ask !== "tool") return undefined;
  if (tool === "updateTodoList")
    return worded("update its plan", lines(other.todos, (step) => `${step?.status}: ${step?.content}`));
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
  return worded(words.filter(Boolean).join(" "), content);
}

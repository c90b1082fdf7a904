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
  if (message.ask !== "tool") return undefined;
  const { tool = "", title, paths, content, isOutsideWorkspace } = parseTool(message.text);
  const verbs = new Map([
    ["readFile", "read"],
    ["searchFiles", `search for ${title}`],
    ["newFileCreated", "create"],
    ["editedExistingFile", "edit"],
  ]);
  const words = [
    verbs.get(tool) ?? `use ${title ?? tool}`,
    Array.isArray(paths) && paths.join(", "),
    isOutsideWorkspace && "(outside the workspace)",
  ];
  return { action: withControlsVisible(words.filter(Boolean).join(" ")), details: withControlsVisible(content) };
}

// The host's messages, which are written for programs too, as a person should read them.

import { CAPS } from "./choices.js";

/** What the forms call a task's settings. */
const LABELS = new Map(
  Object.entries({
    ...CAPS,
    workingDirectory: "Directory",
    runner: "Runner",
    worktree: "Worktree",
    sandbox: "Sandbox",
    tools: "Commands as tools",
    enableCheckpoints: "Checkpoints",
  }),
);

/** A task's or a run's, unless it is part of a path. */
export const ID = /`?(?<![\w/-])([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?![\w/-])`?/;

export function shortId(id: string): string {
  return `…${id.slice(-8)}`;
}

export function plainly(message: string): string {
  return message
    .replace(/ \(os error \d+\)/g, "")
    .replace(/^configuration\.(\w+)(?=: )/, (path, key: string) => LABELS.get(key) ?? path);
}

/** Its two largest units. */
export function durationOf(milliseconds: number): string {
  const seconds = Math.floor(milliseconds / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  if (minutes > 0) return `${minutes} min ${seconds % 60} s`;
  return seconds > 0 ? `${seconds} s` : `${Math.max(0, Math.round(milliseconds))} ms`;
}

export function dollars(cost: number): string {
  return cost > 0 ? `$${cost.toFixed(4)}` : "";
}

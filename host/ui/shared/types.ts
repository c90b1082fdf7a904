// Short names for parts of the generated API.

import { HotplateError, type Client, type ErrorCode } from "hotplate-client";

import type { Api } from "../dist/api.js";

export type { Api };
export type Hotplate = Client<Api>;
export type Output<Name extends keyof Api["commands"]> = Api["commands"][Name]["output"];

export type Task = Output<"GetTask">;
export type Message = Output<"GetMessages">["messages"][number];
export type Run = Output<"GetWorkflowRun">;
export type Step = Run["steps"][number];
export type Worktree = Output<"CreateWorktree">;
export type Terminal = Output<"OpenTerminal">;
export type CommandInfo = Output<"Describe">["commands"][number];

/** Between the console in an editor's tab and the extension, for one of the console's connections. */
export type Relayed = { link: number } & ({ open: true } | { frame: string } | { closed: true; problem?: string });

export type ToConsole = Relayed | { route: Route };

export interface Route {
  screen: string;
  item?: string;
  /** One of the item's tabs. */
  view?: string;
}

export function isActive({ status }: Task | Run): boolean {
  return status === "running" || status === "waiting";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof HotplateError && error.code === code;
}

/** That of the console's tab, with how many tasks and runs wait for someone. */
export function titleFor(waiting: number): string {
  return waiting > 0 ? `(${waiting}) Hotplate` : "Hotplate";
}

/** The runners among a host's commands. */
export function runnersIn(commands: CommandInfo[]): string[] {
  return commands.flatMap(({ name }) => /^runner\.(.+)/.exec(name)?.[1] ?? []);
}

/** A directory as its repository and, if it is in one, its worktree. */
export function placeOf(directory: string): { repository: string; worktree?: string } {
  const [, repository = directory, worktree] = /^(.*)\/\.hotplate-worktrees\/([^/]+)/.exec(directory) ?? [];
  return { repository, worktree };
}

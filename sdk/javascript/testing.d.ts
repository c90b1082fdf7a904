/* eslint-disable @typescript-eslint/no-explicit-any -- a result is whatever the test takes it for */

import type { Event } from "./index.js";

/** What a scripted agent is asked to do. */
export interface Turn {
  readonly prompt: string;
  /** Where it may change files. */
  readonly directory: string;
  readonly taskId: string;
}

export interface HostOptions {
  /** TOML, such as the plugin's own table. */
  config?: string;
  /** Bounds the wait for any one answer or event. */
  timeoutMs?: number;
  /** Takes the place of the real agents. It returns a turn's answer as text, or any other value as a typed result. */
  agent?: (turn: Turn) => unknown;
}

/** By default a token has no grant, and every command and directory. */
export interface TokenScope {
  grants?: string[];
  commands?: string[];
  /** They start from the workspace, and are made if need be. */
  directories?: string[];
}

/** Another client. It lasts until the host is restarted. */
export interface Guest {
  /** Gives a command's result, or fails with its `HotplateError`. */
  call<T = any>(command: string, data?: unknown, options?: { onProgress?: (value: any) => void }): Promise<T>;
}

/** A real host for a plugin's tests. `hotplate` must be on PATH. Its schedules run only in `advance`. */
export class Host {
  /** Runs the given files or folders, with the standard plugins and an empty store, until it is closed. */
  static start(plugins: (string | URL)[], options?: HostOptions): Promise<Host>;
  private constructor();
  /** The empty directory in which calls are made. */
  readonly workspace: string;
  /** That of its HTTP listener, such as for `/webhooks/NAME`. A restart changes it. */
  readonly url: string;
  /** Gives a command's result, or fails with its `HotplateError`. */
  call: Guest["call"];
  /** Takes the oldest event of this name, waiting for one if need be. */
  event(name: string): Promise<Event>;
  /** A client whose calls are made in `path`, which starts from the workspace and is made if need be. */
  inDirectory(path: string): Guest;
  /** A client from the network. */
  withToken(scope?: TokenScope): Promise<Guest>;
  /** Serves a command of a plugin that is not loaded. */
  standIn(command: string, handler: (data: any) => unknown): Promise<void>;
  /**
   * Moves the host's clock on, for schedules and for the sleeps of workflows. Each scheduled run that falls due on the way
   * is made in turn, and has ended when this settles.
   */
  advance(ms: number): Promise<void>;
  /** Waits until the run that a workflow's command has `started` has ended or is waiting, and gives it. */
  wait(started: { runId: string }): Promise<any>;
  /** Waits until the run asks something, answers, and gives the ask. */
  answer(started: { runId: string }, answer: { approve: boolean; text?: string }): Promise<{ question: string; detail?: string }>;
  /**
   * Stops the host, and starts another with the same store. With `crash` it is killed, and otherwise its jobs get their
   * time to end. Its clock moves on by `downtimeMs` in between.
   */
  restart(options?: { crash?: boolean; downtimeMs?: number }): Promise<void>;
  /** Stops the host, and deletes its files. */
  close(): Promise<void>;
}

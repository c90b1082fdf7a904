/**
 * Write hot-reloadable commands for Hotplate. Saved as `greet.plugin.mjs` or `greet.plugin.ts`, this is a whole plugin:
 *
 *     import { command } from "hotplate";
 *
 *     command("Greet", ({ name }) => `Hello, ${name}!`);
 *
 * A handler that waits holds up nothing else. One that blocks the event loop holds up the whole plugin.
 *
 * An integer that a `number` would change arrives as a `bigint`. Sending NaN or an infinity throws.
 * @module
 */

/* eslint-disable @typescript-eslint/no-explicit-any -- data without a schema is whatever the plugin takes it for */

export type ErrorCode =
  | "bad_frame"
  | "cancelled"
  | "conflict"
  | "failed"
  | "forbidden"
  | "invalid_data"
  | "not_found"
  | "overloaded"
  | "plugin_crashed"
  | "timeout"
  | "too_large"
  | "unauthenticated"
  | "unavailable"
  | "unknown_command";

/** A failure as the caller will see it. Anything else that is thrown has the code `failed`, and its stack is logged. */
export class HotplateError extends Error {
  constructor(code: ErrorCode, message: string, options?: { path?: string });
  readonly code: ErrorCode;
  /** For `invalid_data`, the field at fault. */
  readonly path?: string;
  /** An `invalid_data` error about the field or setting at `path`. */
  static invalid(path: string, problem: string): HotplateError;
}

/** A setting that may be written as a reference, and that cannot be printed or returned by accident. */
export interface Secret {
  expose(): string;
}

/** A [Standard Schema](https://standardschema.dev), as zod, ArkType and Valibot make. */
export interface Schema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

/** On whose behalf, and where, a handler runs. */
export interface Caller {
  /** Absolute, with symlinks resolved. A plugin's own working directory is not this. */
  readonly directory: string;
  /** The id of the connection, if there is one. */
  readonly client?: string;
  /** The name of the token, if the caller came over the network with one. */
  readonly token?: string;
}

/** Text keys in byte order, with JSON values. */
export interface Store {
  get<T = any>(key: string): Promise<T | undefined>;
  put(key: string, value: unknown): Promise<void>;
  delete(key: string): Promise<void>;
  /** Makes all of these changes, or none. */
  commit(changes: { put?: Record<string, unknown>; delete?: string[] }): Promise<void>;
  /** Replaces a value with what `change` makes of it. That runs again if another write came first. */
  update<T = any>(key: string, change: (value: T | undefined) => T | Promise<T>): Promise<T>;
  /** The entries whose keys start with `prefix`, in order. */
  scan<T = any>(prefix?: string, range?: { after?: string; limit?: number; reverse?: boolean }): Promise<Map<string, T>>;
}

/** The address of a job, in whichever generation runs it. */
export interface Job {
  /** Starts it, passes its progress on to the caller, and gives its result. `conflict` if it is running. */
  run<T = any>(data?: unknown): Promise<T>;
  /** Only starts it. `conflict` if it is running. */
  start(data?: unknown): Promise<void>;
  /** Starts it, or else queues a further run. */
  send(data?: unknown): Promise<void>;
  /** Passes its progress on to the caller, and gives its result. `not_found` if it is not running. */
  follow<T = any>(): Promise<T>;
  /** Cancels it, and waits until it has ended. */
  cancel(): Promise<void>;
  /** Whether this host runs it or, if it is shared, any host on the data directory. */
  isRunning(): Promise<boolean>;
}

/** A handler's access to its caller and to the host. */
export interface Context<Progress = unknown> {
  readonly caller: Caller;
  /**
   * Whether the host belongs to one command line, such as `hotplate run`, and stops with it. It shares the store with the
   * real host, so leave ports and unattended work to that one.
   */
  readonly isPrivateHost: boolean;
  /** Aborted when the call or the job is cancelled, or times out. Pass it to `fetch`, timers and child processes. */
  readonly signal: AbortSignal;
  /** Aborted when the host is stopping. A job then has a few seconds to save its state and return. */
  readonly stopping: AbortSignal;
  /** This plugin's keys on disk. */
  readonly store: Store;
  /** This plugin's keys in the host's memory: they survive a reload, but not a restart. */
  readonly memory: Store;
  /** Addresses one of this plugin's jobs. */
  job(kind: string, key: string): Job;
  /** Calls any command as this caller. */
  call<T = any>(command: string, data?: unknown): Promise<T>;
  /** Reports to the caller, or to the job's followers. Fails with `cancelled` after a cancel. */
  progress(value: Progress): Promise<void>;
  /** Publishes an event that has been declared with `event`. */
  publish(name: string, payload?: unknown, options?: { subject?: string }): Promise<void>;
  /** Throws `forbidden`, saying that `what` needs the grant, unless the caller has it. */
  require(grant: string, what?: string): void;
  /** This context in another directory, which the host resolves and checks against the caller's token. */
  enter(path: string): Promise<this>;
  /** Whether the caller may see what belongs to a directory, such as a stored `caller.directory`. */
  mayEnter(directory: string): boolean;
  /** For a hook: the directory in which a call would act. */
  directoryOf(attempt: Attempt): Promise<string>;
}

export interface JobContext<Progress = unknown> extends Context<Progress> {
  readonly key: string;
}

export interface Event {
  readonly name: string;
  readonly payload: any;
  readonly subject?: string;
}

/** A call, before it runs. */
export interface Attempt {
  readonly command: string;
  readonly data: any;
}

/** Nothing allows the call. */
export type Ruling = undefined | void | { deny: string } | { rewrite: Attempt };

export interface FailedJob {
  readonly kind: string;
  readonly key: string;
  readonly error: HotplateError;
}

export interface CommandOptions<Data, Result> {
  /** Its description. The default is that of `input`. */
  about?: string;
  /** Data that does not fit is refused before the handler runs. */
  input?: Schema<unknown, Data>;
  /** Describes its result. */
  output?: Schema<unknown, Result>;
  /** Instead of the host's time-out. With `Infinity` a call may take as long as it needs. */
  timeoutMs?: number;
  /** What a caller from the network must have. */
  grant?: string;
  /** On one connection, it runs in turn with other ordered commands. */
  ordered?: boolean;
  /** Only plugins may call it. */
  internal?: boolean;
  /** MCP offers it only where it is asked for by name. */
  hiddenFromMcp?: boolean;
}

/** Lets the host end the plugin's process while it is idle. It then loads afresh for its next call, event or job. */
export function onDemand(): void;

export interface JobOptions<Data, Progress> {
  input?: Schema<unknown, Data>;
  /** Describes what it gives to `context.progress`. */
  progress?: Schema<unknown, Progress>;
  /** A key has one owner among all hosts on the data directory. */
  shared?: boolean;
  /** What a caller from the network needs in order to see, follow or cancel it. */
  grant?: string;
}

/** Adds a command. Without `input`, its fields are the names that the handler takes out of its first parameter. */
export function command(name: string, handler: (data: any, context: Context) => unknown): void;
export function command<Data = any, Result = unknown>(
  name: string,
  options: CommandOptions<Data, Result>,
  handler: (data: Data, context: Context) => NoInfer<Result> | Promise<NoInfer<Result>>,
): void;

/** Adds a kind of job, which outlasts its caller and a reload. `context.job` starts one. */
export function job(kind: string, handler: (data: any, context: JobContext) => unknown): void;
export function job<Data = any, Progress = unknown>(
  kind: string,
  options: JobOptions<Data, Progress>,
  handler: (data: Data, context: JobContext<Progress>) => unknown,
): void;

/**
 * Runs `handler` once in each period. Runs never overlap, and a reload doubles or drops none. The handler's name, or
 * else its order, carries the schedule across a reload.
 */
export function every(periodMs: number, handler: (context: Context) => unknown): void;

/** Like `every`, at the times in UTC that a pattern names, such as `"0 3 * * MON-FRI"`. */
export function cron(pattern: string, handler: (context: Context) => unknown): void;

/** Declares an event, for `context.publish`. */
export function event(name: string, options?: { about?: string; payload?: Schema }): void;

/** Handles the events whose names match `glob`, one at a time. Each goes to exactly one generation. */
export function on(glob: string, handler: (event: Event, context: Context) => unknown): void;

/** Runs where the `on` handlers missed events, because they fell too far behind or the plugin crashed. */
export function onGap(handler: (context: Context) => unknown): void;

/** Runs before any other handler. If it fails, the code that was serving goes on. */
export function onStart(handler: (context: Context) => unknown): void;

/** Runs for each job that throws, is cancelled or is lost in a crash. */
export function onJobFailed(handler: (job: FailedJob, context: Context) => unknown): void;

/** Runs before the commands for which the host's `[[hooks]]` name this plugin. */
export function hook(handler: (attempt: Attempt, context: Context) => Ruling | Promise<Ruling>): void;

/**
 * Reads the table `[plugins.<name>]`. An edit of it reloads the plugin. The keys in `secrets` are looked up, reach the
 * schema as text, and come back as a `Secret`.
 */
export function settings<Table = Record<string, any>, const Key extends keyof Table = never>(options?: {
  schema?: Schema<unknown, Table>;
  secrets?: readonly Key[];
}): Promise<{ [Name in keyof Table]: Name extends Key ? Secret | Extract<Table[Name], undefined> : Table[Name] }>;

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

/** What a command does: it changes nothing, it adds or changes something, or it deletes or overwrites for good. */
export type Effect = "read" | "write" | "destructive";

/**
 * A picture, a recording or any other file, anywhere in a result. In an `input`, it is `z.instanceof(Media)`.
 * For plain bytes, use `z.base64()`, which stays text.
 *
 * An agent's model sees a picture. The command line reads one from a file, and saves one that is returned.
 */
export class Media {
  constructor(bytes: Uint8Array | ArrayBuffer, mimeType: string, name?: string);
  readonly bytes: Uint8Array;
  /** Such as `"image/png"`. */
  readonly mimeType: string;
  /** A name for its file. */
  readonly name?: string;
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
  /** The id of the task whose agent is calling, through its tools. */
  readonly task?: string;
  /** Set if this call may be a repeat, as one from a workflow's step may. It is then the same each time. */
  readonly idempotencyKey?: string;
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
  /** A person is asked before a destructive call, and it is audited. */
  effect?: Effect;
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
export function every(periodMs: number, options: Pick<CronOptions, "shared">, handler: (context: Context) => unknown): void;

export interface CronOptions {
  /** A time zone, such as `"Europe/Berlin"`, instead of UTC. */
  tz?: string;
  /** Runs once as the plugin loads, if a time has been missed while no host was running. */
  catchUp?: boolean;
  /** Each run is made by one of the hosts on the data directory. */
  shared?: boolean;
}

/** Like `every`, at the times that a pattern names, such as `"0 3 * * MON-FRI"`. */
export function cron(pattern: string, handler: (context: Context) => unknown): void;
export function cron(pattern: string, options: CronOptions, handler: (context: Context) => unknown): void;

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

export interface StepOptions {
  /** How often it is tried again after a failure. */
  retries?: number;
  /** The pause before its first retry, instead of a second. It doubles with each. */
  backoffMs?: number;
  /** An attempt that takes longer fails with `timeout`. Its task is stopped, or its context's `signal` is aborted. */
  timeoutMs?: number;
  /** It is unsafe to repeat. If it is interrupted, the run waits for a person to say whether it runs again. */
  once?: boolean;
}

export interface TaskOptions extends StepOptions {
  /** Where it works, from the run's directory. */
  directory?: string;
  sandbox?: "off" | "workspace-write" | "read-only";
  /** Sends it to the fleet, where it may run more than once. */
  fleet?: boolean;
  /** Further settings of its task. They are not stored with the step. */
  configuration?: Record<string, unknown>;
}

export interface AgentOptions<Value> extends TaskOptions {
  /** The agent must give such a value. */
  returns?: Schema<unknown, Value>;
  /** It works in a new git worktree, or in the one of this name. */
  worktree?: boolean | string;
  /** Continues the task of an earlier step. */
  task?: AgentResult<unknown> | string;
  runner?: string;
  model?: string;
  mode?: string;
  tools?: string[];
  /** In US dollars. Past it, the run waits for a person. */
  maxCost?: number;
}

export interface AgentResult<Value = undefined> {
  readonly text: string;
  /** What `returns` asked for. */
  readonly value: Value;
  readonly taskId: string;
  /** Where it worked. Not known for the fleet. */
  readonly directory?: string;
  /** The name of its worktree. */
  readonly worktree?: string;
}

export interface ShellResult {
  readonly ok: boolean;
  /** The last 64 KiB that it printed. */
  readonly output: string;
  /** How it ended, if not with status 0. */
  readonly error?: string;
  readonly taskId: string;
}

/** What a step throws if it has failed, in this pass or an earlier one. */
export class StepFailed extends HotplateError {
  /** Its name. */
  readonly step?: string;
}

/** A person has said no. */
export class Rejected extends StepFailed {}

/**
 * One run of a workflow. Each step has a name, by which it finds its stored result. A name that the run uses again gets a
 * counter. Steps can run side by side, as with `Promise.all`, and their names must then be used only once.
 *
 * A step that must wait never settles in this pass, so no `catch` or `finally` runs for it.
 */
export interface Run {
  /** It is the same in every pass. */
  readonly id: string;
  /** With the run's rights, in its directory. Whatever is done with it outside a step is done in every pass. */
  readonly context: Context;
  /** Runs `work`, and stores its result as JSON. If that is interrupted, it runs again. */
  step<T>(name: string, work: (context: Context) => T | Promise<T>, options?: StepOptions & { returns?: Schema<unknown, T> }): Promise<T>;
  /** Calls a command, as a step. A workflow that it starts is started only once, even if the step is repeated. */
  call<T = any>(name: string, command: string, data?: unknown, options?: StepOptions & { returns?: Schema<unknown, T> }): Promise<T>;
  /** Has an agent do one turn of a task. After an interruption it continues that task. */
  agent<Value = undefined>(name: string, prompt: string, options?: AgentOptions<Value>): Promise<AgentResult<Value>>;
  /** Runs a command line as a task, which needs the grant `shell`. With `check`, the step fails if that does. */
  shell(name: string, command: string, options?: TaskOptions & { check?: boolean }): Promise<ShellResult>;
  /**
   * Waits for a person, and throws `Rejected` if they say no. If its words change, it is asked again. `grant` is what a
   * caller from the network must have in order to answer.
   */
  approve(name: string, question: string, options?: { detail?: string; grant?: string; timeoutMs?: number }): Promise<{ by: string; text?: string }>;
  /** Waits, also across restarts. */
  sleep(name: string, ms: number): Promise<void>;
}

export interface WorkflowOptions<Data> {
  /** Its description. The default is that of `input`. */
  about?: string;
  /** Data that does not fit is refused before a run is stored. */
  input?: Schema<unknown, Data>;
  /** What a run does, as for a command. */
  effect?: Effect;
  /** What a caller from the network needs in order to start, cancel or retry a run. */
  grant?: string;
  /** The grants that its runs have, in place of their starters'. */
  rights?: string[];
}

/**
 * Adds a command that stores a run of `handler`, and answers `{ runId }`. The handler runs again from its top whenever its
 * run can go on, so everything that has an effect, or whose value can change, belongs in a step.
 */
export function workflow(name: string, handler: (data: any, run: Run) => unknown): void;
export function workflow<Data = any>(name: string, options: WorkflowOptions<Data>, handler: (data: Data, run: Run) => unknown): void;

/** What was posted to a webhook, with a right signature. */
export interface Delivery {
  /** Its sender's id for it, or nothing. */
  readonly id: string;
  /** By their names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
  /** Reads the body as JSON. */
  json(): any;
}

/**
 * Serves `POST /webhooks/<name>`. Each delivery that is signed with `secret` is stored, and then given to `handler` with
 * the host's rights. If that is interrupted it runs again, but a workflow that it starts is started only once.
 */
export function webhook(name: string, options: { secret: Secret | string }, handler: (delivery: Delivery, context: Context) => unknown): void;

import type { WireError } from "./errors.js";
import { toJson } from "./json.js";

/** A host's commands and events. `hotplate-types` generates one from a live host. */
export interface Api {
  commands: Record<string, { input: unknown; output: unknown }>;
  events: Record<string, unknown>;
}

/** The host's greeting. */
export interface Ack {
  clientId: string;
  pid: number;
  /** New at each start of the host. */
  hostId: string;
  version: string;
  /** Raised by a release whose own clients need something that earlier hosts lack. */
  revision?: number;
}

export interface Event<Name extends string = string, Payload = unknown> {
  kind: "event";
  eventName: Name;
  payload: Payload;
  seq: number;
  directory?: string;
  /** What it is about, such as a task's id. */
  subject?: string;
}

/** Any of an API's events. Checking `eventName` narrows `payload`. */
export type EventOf<A extends Api> = {
  [Name in keyof A["events"] & string]: Event<Name, A["events"][Name]>;
}[keyof A["events"] & string];

interface EventMessage {
  type: "TaskEvent";
  seq?: number;
  directory?: string;
  subject?: string;
  data: { eventName: string; payload: unknown };
}

export type Frame =
  | { type: "message"; data: { type: "Ack"; data: Ack } | EventMessage }
  | { type: "progress"; data: { requestId: number; value: unknown } }
  | { type: "reply"; data: { requestId: number | null; result?: unknown; error?: WireError } };

export function commandFrame(commandName: string, data: unknown, requestId?: number, directory?: string): string {
  const head = JSON.stringify({ commandName, requestId, directory });
  // Apart, so that an error's path starts at the data.
  const command = data === undefined ? head : `${head.slice(0, -1)},"data":${toJson(data)}}`;
  return `{"type":"message","data":{"type":"TaskCommand","origin":"client","data":${command}}}`;
}

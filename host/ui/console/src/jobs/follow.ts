// Following one run of a job, through reconnections.

import { HotplateError, toJson } from "hotplate-client";

import type { JobAddress } from "../../../shared/jobs.js";
import { hasCode, messageOf } from "../../../shared/types.js";
import type { HostClient } from "../host.js";

/** In characters. */
const LONGEST_KEPT = 300_000;
/** A job may report thousands of times a second. */
const BETWEEN_UPDATES_MS = 100;

export type Ending =
  | { state: "completed"; result: unknown }
  /** `unknown` is for a job that could not be followed to its end, and may yet be running. */
  | { state: "cancelled" | "failed" | "unknown"; problem: string };

export interface Progress {
  text: string;
  isCut: boolean;
}

/** These may be the follower's own trouble, and not the job's. */
const IN_DOUBT = ["overloaded", "forbidden", "unauthenticated", "unreachable", "disconnected"];

export function endingOf(error: unknown): Ending {
  const problem = messageOf(error);
  if (error instanceof HotplateError && error.reason === "not_running")
    return { state: "unknown", problem: "This job is not running. The host keeps nothing of one that has ended." };
  if (hasCode(error, "cancelled")) return { state: "cancelled", problem };
  return { state: error instanceof HotplateError && !IN_DOUBT.includes(error.code) ? "failed" : "unknown", problem };
}

export async function follow(
  host: HostClient,
  job: JobAddress,
  signal: AbortSignal,
  onUpdate: (progress: Progress) => void,
): Promise<Ending> {
  let [text, isCut, isReplaying] = ["", false, false];
  let timer: number | undefined;
  const update = (): void => {
    clearTimeout(timer);
    timer = undefined;
    if (text.length > LONGEST_KEPT) [text, isCut] = [text.slice(-LONGEST_KEPT).replace(/^.*\n(?=[^])/, ""), true];
    if (!signal.aborted) onUpdate({ text, isCut });
  };
  const onProgress = (value: unknown): void => {
    // Each attempt begins with the job's recent progress, which has been shown already.
    if (isReplaying) [text, isCut, isReplaying] = ["", false, false];
    const line = typeof value === "string" ? value : toJson(value);
    text += line.endsWith("\n") ? line : `${line}\n`;
    timer ??= window.setTimeout(update, BETWEEN_UPDATES_MS);
  };
  const client = await host.connect({ wait: true, signal });
  try {
    for (; ; isReplaying = true) {
      const ending = await client.call("FollowPluginJob", { ...job, failIfCancelled: true }, { signal, onProgress }).then(
        (result): Ending => ({ state: "completed", result }),
        (error: unknown) => (hasCode(error, "disconnected") && client.state !== "closed" ? undefined : endingOf(error)),
      );
      if (ending) return ending;
    }
  } finally {
    client.close();
    update();
  }
}

// Listing and naming plugins' jobs.

import type { Hotplate, Output } from "./types.js";
import { durationOf } from "./wording.js";

export type Job = Output<"ListPluginJobs">[number];
export type JobAddress = Pick<Job, "plugin" | "kind" | "key">;

/** No event says that a job has begun or ended. */
export const BETWEEN_LOOKS_MS = 1000;

/** These are a terminal, a task and a run, which have screens of their own, and the one that resumes runs. */
const SHOWN_ELSEWHERE = ["terminal terminal", "tasks task", "workflows run", "workflows dispatch"];

export async function listJobs(client: Hotplate): Promise<Job[]> {
  return (await client.call("ListPluginJobs")).filter(({ plugin, kind }) => !SHOWN_ELSEWHERE.includes(`${plugin} ${kind}`));
}

export function titleOf({ kind, key }: JobAddress): string {
  return `${kind} ${key}`;
}

/** The `item` of its page in the console. */
export function idOf({ plugin, kind, key }: JobAddress): string {
  return JSON.stringify([plugin, kind, key]);
}

export function addressIn(id: string): JobAddress | undefined {
  try {
    const [plugin, kind, key] = JSON.parse(id) as unknown[];
    if (typeof plugin === "string" && typeof kind === "string" && typeof key === "string") return { plugin, kind, key };
  } catch {
    // It comes from the address bar, and may be anything.
  }
  return undefined;
}

export function ageOf({ ageMs }: Job): string {
  return ageMs < 1000 ? "0 s" : durationOf(ageMs);
}

// Naming a plugin's job.

import type { Output } from "./types.js";

export type Job = Output<"ListPluginJobs">[number];
export type JobAddress = Pick<Job, "plugin" | "kind" | "key">;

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

/** Its two largest units. */
export function ageOf({ ageMs }: Job): string {
  const seconds = Math.floor(ageMs / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

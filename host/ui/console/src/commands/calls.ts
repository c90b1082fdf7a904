// The latest call from each command's form. It goes on when the user leaves the form.

import { toJson, type Api, type Client } from "hotplate-client";
import { useSyncExternalStore } from "react";

import { listJobs, type Job } from "../../../shared/jobs.js";
import type { Hotplate } from "../../../shared/types.js";
import { problemOf } from "../hooks.js";
import type { HostClient } from "../host.js";

/** In characters. */
const LONGEST_PROGRESS = 200_000;
const BETWEEN_UPDATES_MS = 100;

export interface Call {
  state: "running" | "completed" | "failed" | "cancelled";
  progress: string;
  result?: unknown;
  problem?: string;
  /** Those that it started or followed, and that were running when it ended. */
  jobs: Job[];
  cancel: () => void;
}

let calls = new Map<string, Call>();
const watchers = new Set<() => void>();

function watch(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

export function useCalls(): Map<string, Call> {
  return useSyncExternalStore(watch, () => calls);
}

addEventListener("beforeunload", (event) => {
  // Nobody would learn how it ended.
  if ([...calls.values()].some(({ state }) => state === "running")) event.preventDefault();
});

/** Does nothing while the last is running. `data` throws if the form is not filled in rightly. */
export async function begin(host: HostClient, name: string, directory: string, data: () => unknown): Promise<void> {
  if (calls.get(name)?.state === "running") return;
  const stopper = new AbortController();
  const call: Call = { state: "running", progress: "", jobs: [], cancel: () => stopper.abort() };
  let timer: number | undefined;
  const show = (): void => {
    clearTimeout(timer);
    timer = undefined;
    calls = new Map(calls).set(name, { ...call });
    watchers.forEach((watcher) => watcher());
  };
  const onProgress = (value: unknown): void => {
    const line = typeof value === "string" ? value.replace(/\n$/, "") : toJson(value);
    call.progress = `${call.progress}${line}\n`.slice(-LONGEST_PROGRESS);
    timer ??= window.setTimeout(show, BETWEEN_UPDATES_MS);
  };
  show();
  let client: Client<Api> | undefined;
  let ending: Partial<Call>;
  try {
    const sent = data();
    // A connection of its own, by which the host knows its jobs.
    client = await host.connect<Api>();
    ending = { state: "completed", result: await client.call(name, sent, { directory, signal: stopper.signal, onProgress }) };
  } catch (error) {
    ending = stopper.signal.aborted ? { state: "cancelled" } : { state: "failed", problem: problemOf(error) };
  }
  const jobs = client ? await listJobs(client as unknown as Hotplate).catch(() => []) : [];
  client?.close();
  Object.assign(call, ending, { jobs: jobs.filter(({ own }) => own) });
  show();
}

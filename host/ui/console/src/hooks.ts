import { createContext, useCallback, useContext, useEffect, useEffectEvent, useRef, useState } from "react";

import { hasCode, messageOf, type Api, type Hotplate } from "../../shared/types.js";
import { NotConnected, type Happening, type HostClient } from "./host.js";

/** A burst of events causes one reload, not one each. */
const BETWEEN_LOADS_MS = 100;
const UNKNOWN_FATE = ". This may or may not have been done, and is not sent again.";

export interface Session {
  host: HostClient;
  client: Hotplate;
  /** Where new work starts. */
  directory: string;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return useContext(SessionContext) as Session;
}

export function useHappenings(listener: (happening: Happening) => void): void {
  const { host } = useSession();
  const onHappening = useEffectEvent(listener);
  useEffect(() => host.listen(onHappening), [host]);
}

export interface Query<T> {
  data?: T;
  error?: unknown;
  reload: () => void;
}

interface Triggers {
  events?: (keyof Api["events"])[];
  /** For events that their name does not tell apart. */
  when?: (happening: Happening) => boolean;
  /** Only events about this count. */
  subject?: string;
  key?: unknown;
}

/**
 * Loads something, and again when `key` changes, after the events that are named, after a gap, and when a plugin comes
 * or goes. What was loaded before stays until then.
 */
export function useQuery<T>(
  load: (client: Hotplate) => Promise<T>,
  { events = [], when, subject, key }: Triggers = {},
): Query<T> {
  const { host, client } = useSession();
  const [outcome, setOutcome] = useState<{ data?: T; error?: unknown }>({});
  const [reloads, setReloads] = useState(0);
  const loadNow = useEffectEvent(() => load(client));
  const outdates = useEffectEvent((happening: Happening) => {
    if (happening.kind === "gap" || happening.eventName.startsWith("plugin")) return true;
    if (subject !== undefined && happening.subject !== subject) return false;
    return events.includes(happening.eventName) || Boolean(when?.(happening));
  });
  useEffect(() => {
    let [isLoading, isOutdated, isWanted] = [false, false, true];
    const refresh = async (): Promise<void> => {
      isOutdated = true;
      if (isLoading) return;
      for (isLoading = true; isOutdated && isWanted;) {
        isOutdated = false;
        const loaded = await loadNow().then(
          (data) => ({ data, error: undefined }),
          (error: unknown) => ({ error }),
        );
        if (isWanted) setOutcome((before) => ({ ...before, ...loaded }));
        await new Promise((resolve) => setTimeout(resolve, BETWEEN_LOADS_MS));
      }
      isLoading = false;
    };
    void refresh();
    const stopListening = host.listen((happening) => void (outdates(happening) && refresh()));
    return () => {
      isWanted = false;
      stopListening();
    };
  }, [host, key, reloads]);
  return { ...outcome, reload: useCallback(() => setReloads((count) => count + 1), []) };
}

export interface Action {
  isBusy: boolean;
  problem?: string;
  run: (work: () => Promise<unknown>) => void;
}

export function problemOf(error: unknown): string {
  return messageOf(error) + (hasCode(error, "disconnected") ? UNKNOWN_FATE : "");
}

const successes = new EventTarget();

/** Something that the user does, one thing at a time, with its failure kept for showing. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; problem?: string; wasDown?: boolean }>({ isBusy: false });
  const { host } = useSession();
  const isRunning = useRef(false);
  useEffect(() => {
    if (!state.wasDown) return;
    // That the host was away is old news once it has done something since.
    const forget = (): void => setState({ isBusy: false });
    const stopListening = host.listen((happening) => void (happening.eventName === "taskCompleted" && forget()));
    successes.addEventListener("success", forget);
    return () => {
      stopListening();
      successes.removeEventListener("success", forget);
    };
  }, [host, state.wasDown]);
  const end = (error?: unknown): void => {
    isRunning.current = false;
    if (error === undefined) successes.dispatchEvent(new Event("success"));
    setState({ isBusy: false, problem: error === undefined ? undefined : problemOf(error), wasDown: error instanceof NotConnected });
  };
  const run = (work: () => Promise<unknown>): void => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    work().then(() => end(), end);
  };
  return { isBusy: state.isBusy, problem: state.problem, run };
}

export interface Setup extends Omit<Action, "run"> {
  output: string;
  stop: () => void;
  run: (work: SetupWork) => void;
}

/** An action that may run a worktree's setup script, on a connection of its own. It can be stopped. */
export function useSetup(): Setup {
  const { host } = useSession();
  const action = useAction();
  const [output, setOutput] = useState("");
  const [stopper, setStopper] = useState<AbortController>();
  const onProgress = (value: unknown): void =>
    setOutput((before) => (before + ((value as { output?: string }).output ?? "")).slice(-50_000));
  const run = (work: SetupWork): void =>
    action.run(async () => {
      const controller = new AbortController();
      setStopper(controller);
      setOutput("");
      const client = await host.connect();
      await work(client, { signal: controller.signal, onProgress }).finally(() => client.close());
    });
  return { ...action, run, output, stop: () => stopper?.abort(new Error("Stopped.")) };
}

type SetupWork = (
  client: Hotplate,
  options: { signal: AbortSignal; onProgress: (value: unknown) => void },
) => Promise<unknown>;

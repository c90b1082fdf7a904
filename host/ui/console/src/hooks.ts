import { createContext, useCallback, useContext, useEffect, useEffectEvent, useState } from "react";

import { messageOf, type Api, type Hotplate } from "../../shared/types.js";
import type { Happening, HostClient } from "./host.js";

/** A burst of events causes one reload, not one each. */
const BETWEEN_LOADS_MS = 100;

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

/**
 * Loads something, and again when `key` changes, after any of the `events` (about `subject`, if one is given), after a
 * gap, and when a plugin comes or goes. What was loaded before stays until then.
 */
export function useQuery<T>(
  load: (client: Hotplate) => Promise<T>,
  { events = [], subject, key }: { events?: (keyof Api["events"])[]; subject?: string; key?: unknown } = {},
): Query<T> {
  const { host, client } = useSession();
  const [outcome, setOutcome] = useState<{ data?: T; error?: unknown }>({});
  const [reloads, setReloads] = useState(0);
  const loadNow = useEffectEvent(() => load(client));
  const outdates = useEffectEvent((happening: Happening) => {
    if (happening.kind === "gap" || happening.eventName.startsWith("plugin")) return true;
    return events.includes(happening.eventName) && (subject === undefined || happening.subject === subject);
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

/** Something that the user does, one thing at a time, with its failure kept for showing. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; problem?: string }>({ isBusy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error: unknown) => setState({ isBusy: false, problem: messageOf(error) }),
    );
  };
  return { ...state, run };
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

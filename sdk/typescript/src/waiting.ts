import { isPassing } from "./errors.js";

const FIRST_DELAY_MS = 25;
const LONGEST_DELAY_MS = 5000;

/** Calls `action` if `signal` aborts, until the returned function is called. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (signal?.aborted) action();
  else signal?.addEventListener("abort", action, { once: true });
  return () => signal?.removeEventListener("abort", action);
}

export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let forget = (): void => {};
  const aborted = new Promise<never>((_, reject) => (forget = onAbort(signal, () => reject(signal?.reason as Error))));
  try {
    return await Promise.race([aborted, work]);
  } finally {
    forget();
  }
}

async function sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, milliseconds))), signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Pauses, and tries, until `attempt` succeeds or fails for good. The pauses double, with jitter. */
export async function withBackOff<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let delay = FIRST_DELAY_MS; ; delay = Math.min(delay * 2, LONGEST_DELAY_MS)) {
    await sleep(delay * (0.5 + Math.random() / 2), signal);
    try {
      return await attempt();
    } catch (error) {
      if (!isPassing(error)) throw error;
    }
  }
}

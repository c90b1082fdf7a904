// Giving back the memory of a busy spell. V8 keeps a heap that has grown, however little is left in it.

import { memoryUsage } from "node:process";

const QUIET_MS = 2000;
/** So the pauses, which grow with the heap, stay rare. */
const WORTH_A_COLLECTION = 1.5;

async function collect() {
  // The only way to have the heap shrink. No port is opened, and Node can be built without it.
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage").finally(() => session.disconnect());
}

/** Returns what to call whenever work has ended. @param {() => boolean} isIdle */
export function shrinkWhenQuiet(isIdle) {
  let size = memoryUsage().heapTotal;
  const look = async () => {
    if (!isIdle() || memoryUsage().heapTotal < WORTH_A_COLLECTION * size) return;
    await collect().catch(() => {});
    size = memoryUsage().heapTotal;
  };
  const timer = setTimeout(look, QUIET_MS).unref();
  return () => void timer.refresh();
}

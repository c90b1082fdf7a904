// What is thrown, as a caller gets it.

import { log, withoutSecrets } from "./link.js";
import { ownStack } from "./loading.js";
import { registry } from "./registry.js";
import { HotplateError } from "./values.js";

/** @import { Execution } from "./context.js" */

/** @param {unknown} thrown @param {Execution} [run] @returns {{ code: string, message: string, path?: string }} */
export function failureOf(thrown, run) {
  const wasAborted = run?.isCancelled && thrown instanceof Error && thrown.name === "AbortError";
  const error = wasAborted ? run.signal.reason : thrown;
  if (thrown instanceof Error && thrown.cause && thrown.cause === registry.stopping.signal.reason) return failureOf(thrown.cause, run);
  if (error instanceof HotplateError) return { code: error.code, message: withoutSecrets(error.message), path: error.path };
  log("error", ownStack(error));
  const cause = error instanceof Error && error.cause instanceof Error ? `: ${error.cause.message}` : "";
  return { code: "failed", message: withoutSecrets(error instanceof Error ? `${error.name}: ${error.message}${cause}` : ownStack(error)) };
}

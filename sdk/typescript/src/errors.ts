/** The host's codes, and two of the client's own. Treat any other as `failed`. */
export type ErrorCode =
  | "bad_frame"
  | "unknown_command"
  | "invalid_data"
  | "not_found"
  | "conflict"
  | "unauthenticated"
  | "forbidden"
  | "too_large"
  | "overloaded"
  | "timeout"
  | "cancelled"
  | "plugin_crashed"
  | "unavailable"
  | "failed"
  /** No connection could be made, so nothing was sent. */
  | "unreachable"
  /** The connection ended. A call that was in flight may or may not have run. */
  | "disconnected";

export interface WireError {
  code: ErrorCode;
  message: string;
  path?: string;
  reason?: string;
}

export class HotplateError extends Error {
  override readonly name = "HotplateError";
  readonly code: ErrorCode;
  /** For `invalid_data`, the field at fault. */
  readonly path: string | undefined;
  /** Tells apart failures of one code, such as `not_running`. */
  readonly reason: string | undefined;

  constructor({ code, message, path, reason }: WireError, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.path = path;
    this.reason = reason;
  }
}

export function unreachable(url: string, cause: unknown): HotplateError {
  // `fetch` hides the reason one level down, and a name with several addresses fails with one for each.
  const inner: unknown =
    cause instanceof AggregateError ? cause.errors[0] : cause instanceof Error ? (cause.cause ?? cause) : cause;
  const reason = inner instanceof Error ? inner.message : String(inner);
  return new HotplateError({ code: "unreachable", message: `cannot connect to ${url}: ${reason}` }, { cause });
}

/** The error in an HTTP response's body, or else its status. */
export function refusal(url: string, status: number, body: string): HotplateError {
  try {
    const { error } = JSON.parse(body) as { error: WireError };
    if (typeof error.code === "string") return new HotplateError(error);
  } catch {
    // A proxy's page, or another server's.
  }
  return unreachable(url, `it answers with status ${status}`);
}

/** Whether trying again later may help. */
export function isPassing(error: unknown): boolean {
  return (
    error instanceof HotplateError && ["unreachable", "disconnected", "overloaded", "unavailable"].includes(error.code)
  );
}

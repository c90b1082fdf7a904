import { HotplateError } from "./errors.js";
import { fromJson } from "./json.js";
import { commandFrame, type Ack, type Event, type Frame } from "./protocol.js";
import type { Link, Transport } from "./transport.js";
import { onAbort, unlessAborted } from "./waiting.js";

/** A host greets only once its plugins have loaded, which may take it this long. */
const ACK_TIMEOUT_MS = 30_000;

export interface CallOptions {
  /** Where the command runs. By default the client's directory, or else the host's workspace. */
  directory?: string;
  /** Cancels the call. */
  signal?: AbortSignal;
  onProgress?: (value: unknown) => void;
}

interface Pending {
  resolve(result: unknown): void;
  reject(reason: unknown): void;
  onProgress?: (value: unknown) => void;
}

/** Whether a replaced host has closed the connection. No call that it left unanswered has run. */
export const hasRestarted = (error: unknown): boolean => error instanceof HotplateError && error.reason === "restarted";

/** One connection. It does not reconnect. */
export class Connection {
  /** Resolves, with the reason, when the connection has ended. */
  readonly closed: Promise<HotplateError>;
  ack!: Ack;
  onEvent?: (event: Event, size: number) => void;
  readonly #link: Link;
  readonly #greeted: Promise<void>;
  readonly #pending = new Map<number, Pending>();
  #greet!: () => void;
  #finish!: (reason: HotplateError) => void;
  #lastId = 0;
  /** An error that was for no call, which is how the host says why it is about to close. */
  #lastWords?: HotplateError;
  #ending?: HotplateError;

  private constructor(transport: Transport) {
    this.closed = new Promise((resolve) => (this.#finish = resolve));
    this.#greeted = new Promise((resolve) => (this.#greet = resolve));
    this.#link = transport({ frame: (text) => this.#receive(text), closed: (error) => this.close(error) });
  }

  static async open(transport: Transport, signal?: AbortSignal): Promise<Connection> {
    signal?.throwIfAborted();
    const connection = new Connection(transport);
    const silent = new HotplateError({ code: "unreachable", message: "it does not answer as a Hotplate host" });
    const timer = setTimeout(() => connection.close(silent), ACK_TIMEOUT_MS);
    try {
      const failure = await unlessAborted(Promise.race([connection.#greeted, connection.closed]), signal);
      if (failure) throw failure;
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  get isOpen(): boolean {
    return !this.#ending;
  }

  call(command: string, data: unknown, options: CallOptions = {}): Promise<unknown> {
    return new Promise((resolve, reject) => this.send(command, data, options, { resolve, reject }));
  }

  /** `outcome` is told at the reply's own place among the frames, which a promise would not be. */
  send(command: string, data: unknown, { directory, signal, onProgress }: CallOptions, outcome: Pending): void {
    signal?.throwIfAborted();
    if (this.#ending) throw this.#ending;
    const id = ++this.#lastId;
    const frame = commandFrame(command, data, id, directory);
    const settle = (how: (value: unknown) => void) => (value: unknown) => {
      forget();
      this.#pending.delete(id);
      how(value);
    };
    const reject = settle((reason) => outcome.reject(reason));
    const cancel = (reason: unknown): void => {
      reject(reason);
      // With an id, so that its failure is not taken for the host's last words.
      this.#link.send(commandFrame("CancelRequest", { requestId: id }, ++this.#lastId));
    };
    const forget = onAbort(signal, () => cancel(signal?.reason));
    const report = (value: unknown): void => {
      try {
        onProgress?.(value);
      } catch (error) {
        cancel(error);
      }
    };
    this.#pending.set(id, { resolve: settle((result) => outcome.resolve(result)), reject, onProgress: report });
    this.#link.send(frame);
  }

  close(error?: HotplateError): void {
    if (this.#ending) return;
    const message = this.ack
      ? "the connection to the host was closed"
      : "the connection was closed before the host answered";
    this.#ending =
      this.#lastWords ?? error ?? new HotplateError({ code: this.ack ? "disconnected" : "unreachable", message });
    this.#link.close();
    // The host's reason may be one call's fault, and says nothing of whether the others have run.
    const isEveryCalls = this.#pending.size === 1 || this.#ending.code === "unauthenticated" || hasRestarted(this.#ending);
    const outcome = isEveryCalls
      ? this.#ending
      : new HotplateError({ code: "disconnected", message: this.#ending.message });
    for (const call of this.#pending.values()) call.reject(outcome);
    this.#finish(this.#ending);
  }

  #receive(text: string): void {
    if (this.#ending) return;
    let frame: Frame | null;
    try {
      frame = fromJson(text) as Frame | null;
    } catch {
      frame = null;
    }
    if (!frame?.data)
      return this.close(new HotplateError({ code: "bad_frame", message: "what answers there is not a Hotplate host" }));
    if (frame.type === "progress") {
      this.#pending.get(frame.data.requestId)?.onProgress?.(frame.data.value);
    } else if (frame.type === "reply") {
      const { requestId, result, error } = frame.data;
      if (error && !this.ack) this.close(new HotplateError(error));
      else if (requestId === null && error?.reason === "restarted") this.close((this.#lastWords = new HotplateError(error)));
      else if (requestId === null) this.#lastWords = error ? new HotplateError(error) : this.#lastWords;
      else if (error) this.#pending.get(requestId)?.reject(new HotplateError(error));
      else this.#pending.get(requestId)?.resolve(result);
    } else if (frame.type === "message" && frame.data.type === "Ack") {
      this.ack = frame.data.data;
      this.#greet();
    } else if (frame.type === "message" && frame.data.type === "TaskEvent") {
      const { seq, directory, subject, data } = frame.data;
      if (seq !== undefined) this.onEvent?.({ kind: "event", ...data, seq, directory, subject }, text.length);
    }
  }
}

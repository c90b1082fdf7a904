import { Connection, hasRestarted, type CallOptions } from "./connection.js";
import { HotplateError, isPassing } from "./errors.js";
import { EventStream, type EventOptions } from "./events.js";
import type { Ack, Api } from "./protocol.js";
import type { Transport } from "./transport.js";
import { onAbort, unlessAborted, withBackOff } from "./waiting.js";

export type State = "connected" | "reconnecting" | "closed";

export interface ClientOptions {
  /** For a network listener. */
  token?: string;
  /** The directory of calls that name none. */
  directory?: string;
  /** Keeps trying, with back-off, while no host is there at the start. */
  wait?: boolean;
  /** Gives up on the first connection. */
  signal?: AbortSignal;
  /** With the reason, for a change that was not asked for. */
  onState?: (state: State, reason?: HotplateError) => void;
}

/** Data may be left out where a command needs none. */
type CallArguments<Input> = null extends Input
  ? [data?: Input, options?: CallOptions]
  : Record<string, never> extends Input
    ? [data?: Input, options?: CallOptions]
    : [data: Input, options?: CallOptions];

/**
 * Calls and events. If the connection is lost it reconnects, and new calls wait for that. A call that was in flight
 * fails, because only its caller knows whether it may be repeated. `hotplate restart` fails none.
 */
export class Client<A extends Api = Api> {
  readonly #transport: Transport;
  readonly #options: ClientOptions;
  readonly #closing = new AbortController();
  #connection!: Connection;
  /** The connection that replaces the present one. */
  #next!: Promise<Connection>;
  #state: State = "connected";

  private constructor(transport: Transport, options: ClientOptions, connection: Connection) {
    this.#transport = transport;
    this.#options = options;
    this.#adopt(connection);
  }

  /** @internal */
  static async open<A extends Api>(transport: Transport, options: ClientOptions): Promise<Client<A>> {
    const signal = options.signal ?? new AbortController().signal;
    const attempt = (): Promise<Connection> => Connection.open(transport, signal);
    const connection = await attempt().catch((error: unknown) => {
      if (options.wait && isPassing(error)) return withBackOff(attempt, signal);
      throw error;
    });
    return new Client<A>(transport, options, connection);
  }

  /** The greeting of the latest connection. */
  get ack(): Ack {
    return this.#connection.ack;
  }

  get state(): State {
    return this.#state;
  }

  /** Rejects with a `HotplateError`, or with the signal's reason. */
  async call<Name extends keyof A["commands"] & string>(
    command: Name,
    ...[data, options = {}]: CallArguments<A["commands"][Name]["input"]>
  ): Promise<A["commands"][Name]["output"]> {
    const directory = options.directory ?? this.#options.directory;
    for (;;) {
      // An open one is used at once, so that calls are sent in the order in which they were made.
      const connection = this.#connection.isOpen ? this.#connection : await unlessAborted(this.#next, options.signal);
      try {
        return await connection.call(command, data, { ...options, directory });
      } catch (error) {
        if (connection.isOpen || !hasRestarted(error)) throw error;
        // Until that has been adopted, the next connection is still this one.
        if (connection !== this.#connection) await new Promise((resolve) => setTimeout(resolve));
      }
    }
  }

  /** Subscribes, on a connection of its own. Once this resolves, no matching event is missed without a gap. */
  events(options: EventOptions = {}): Promise<EventStream<A>> {
    return EventStream.open<A>(this.#transport, options, this.#closing.signal);
  }

  /** Also ends its event streams. */
  close(): void {
    this.#closing.abort(new HotplateError({ code: "disconnected", message: "the client has been closed" }));
    this.#change("closed");
  }

  #adopt(connection: Connection): void {
    this.#connection = connection;
    const forget = onAbort(this.#closing.signal, () => connection.close());
    // A hook may refuse this, and the default events are then merely ignored.
    connection.call("Subscribe", { events: [] }).catch(() => {});
    this.#next = connection.closed.then((reason) => {
      forget();
      return this.#reconnect(reason);
    });
    this.#next.catch((error: unknown) => this.#change("closed", error instanceof HotplateError ? error : undefined));
  }

  async #reconnect(reason: HotplateError): Promise<Connection> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    if (reason.code === "unauthenticated") throw reason;
    this.#change("reconnecting", reason);
    const connection = await withBackOff(() => Connection.open(this.#transport, signal), signal);
    // After the calls that have been waiting for it have been sent.
    setTimeout(() => {
      this.#adopt(connection);
      this.#change("connected");
    });
    return connection;
  }

  #change(state: State, reason?: HotplateError): void {
    if (this.#state === "closed") return;
    this.#state = state;
    // Apart, so that a listener that throws cannot break the reconnecting.
    queueMicrotask(() => this.#options.onState?.(state, reason));
  }
}

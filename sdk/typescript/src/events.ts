import { Connection } from "./connection.js";
import { isPassing } from "./errors.js";
import type { Api, Event, EventOf } from "./protocol.js";
import type { Transport } from "./transport.js";
import { onAbort, withBackOff } from "./waiting.js";

/** Past this many unread characters the stream disconnects, and catches up once they have been read. */
const MOST_UNREAD = 4 * 1024 * 1024;

/** A place in one host's sequence of events. */
export interface Position {
  hostId: string;
  seq: number;
}

export interface EventOptions {
  /** Names, with `*` and `?` as wildcards. By default all. */
  events?: string[];
  /** Leaves out the events of other directories. */
  directory?: string;
  /** Only events about this, such as a task's id. */
  subject?: string;
  /** Starts with what came after this, such as an earlier stream's `position`. */
  after?: Position;
  /** Ends the stream, whose iteration then throws the signal's reason. */
  signal?: AbortSignal;
}

/** Events were missed here, because the host restarted or no longer had them. */
export interface Gap {
  kind: "gap";
  eventName?: undefined;
}

interface Unread {
  item: Event | Gap;
  size: number;
  position: Position;
}

/** A subscription that reconnects and asks for what it missed. Leaving its loop closes it. */
export class EventStream<A extends Api = Api> implements AsyncIterable<EventOf<A> | Gap> {
  readonly #transport: Transport;
  readonly #options: EventOptions;
  readonly #closing = new AbortController();
  readonly #forget: (() => void)[] = [];
  #connection?: Connection;
  #unread: Unread[] = [];
  #unreadSize = 0;
  /** Of the last that has arrived, and of the last that has been yielded. */
  #received?: Position;
  #yielded?: Position;
  #wake = (): void => {};

  private constructor(transport: Transport, options: EventOptions, owner: AbortSignal) {
    this.#transport = transport;
    this.#options = options;
    this.#received = this.#yielded = options.after;
    this.#forget.push(...[options.signal, owner].map((signal) => onAbort(signal, () => this.close())));
  }

  /** @internal */
  static async open<A extends Api>(
    transport: Transport,
    options: EventOptions,
    owner: AbortSignal,
  ): Promise<EventStream<A>> {
    const stream = new EventStream<A>(transport, options, owner);
    try {
      await stream.#subscribe();
      return stream;
    } catch (error) {
      stream.close();
      options.signal?.throwIfAborted();
      throw error;
    }
  }

  /** How far it has been read. */
  get position(): Position {
    return this.#yielded as Position;
  }

  close(): void {
    this.#closing.abort();
    this.#forget.forEach((forget) => forget());
    this.#connection?.close();
    this.#wake();
  }

  [Symbol.asyncIterator](): AsyncIterator<EventOf<A> | Gap, void> {
    const items = this.#items();
    return {
      next: () => items.next(),
      // A generator's own would wait for a `next` that is pending.
      return: () => {
        this.close();
        return items.return();
      },
    };
  }

  async *#items(): AsyncGenerator<EventOf<A> | Gap, void> {
    const { signal } = this.#closing;
    try {
      while (!signal.aborted) {
        for (const { item, size, position } of this.#unread.splice(0)) {
          if (signal.aborted) break;
          this.#unreadSize -= size;
          this.#yielded = position;
          yield item as EventOf<A> | Gap;
        }
        if (!signal.aborted && this.#unread.length === 0) await this.#waitForMore();
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.close();
    }
    this.#options.signal?.throwIfAborted();
  }

  async #waitForMore(): Promise<void> {
    if (this.#connection?.isOpen) return new Promise((resolve) => (this.#wake = resolve));
    const reason = await this.#connection?.closed;
    if (reason && !isPassing(reason)) throw reason;
    await withBackOff(() => this.#subscribe(), this.#closing.signal);
  }

  async #subscribe(): Promise<void> {
    const { signal } = this.#closing;
    const connection = (this.#connection = await Connection.open(this.#transport, signal));
    void connection.closed.then(() => this.#wake());
    const { events = ["*"], directory, subject } = this.#options;
    const request = { events, directory, subject, since: this.#received?.seq, hostId: this.#received?.hostId };
    await new Promise<void>((resolve, reject) => {
      // Events before the reply came through the default filter, and the replay has the wanted ones.
      const begin = (result: unknown): void => {
        const { complete, hostId, seq } = result as Position & { complete: boolean };
        this.#received = { hostId, seq };
        this.#yielded ??= this.#received;
        if (!complete) this.#add({ kind: "gap" }, 0, this.#received);
        connection.onEvent = (event, size) => this.#add(event, size, { hostId, seq: event.seq });
        resolve();
      };
      connection.send("Subscribe", request, { signal }, { resolve: begin, reject });
    }).catch((error: unknown) => {
      connection.close();
      throw error;
    });
  }

  #add(item: Event | Gap, size: number, position: Position): void {
    this.#unread.push({ item, size, position });
    this.#received = position;
    this.#unreadSize += size;
    if (this.#unreadSize > MOST_UNREAD) this.#connection?.close();
    this.#wake();
  }
}

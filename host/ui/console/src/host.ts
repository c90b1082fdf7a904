// The page's connection to its host, and the one stream of events that every screen listens to.

import {
  connectOver,
  HotplateError,
  toJson,
  type Api as AnyApi,
  type CallOptions,
  type Client,
  type ClientOptions,
  type EventOf,
  type Gap,
  type State,
} from "hotplate-client";

import { messageOf, type Api, type Hotplate } from "../../shared/types.js";
import type { Entrance } from "./entrance.js";

const EVENTS_KEPT = 1000;
/** In characters. An event may be as long as a frame. */
const LONGEST_KEPT_PAYLOAD = 20_000;

export type Happening = EventOf<Api> | Gap;

export interface Connection {
  state: State | "connecting";
  problem?: string;
  /** Once it has first connected. */
  ready?: { client: Hotplate; directory: string };
}

export interface FeedEntry {
  key: number;
  time: Date;
  /** Absent for a gap. */
  name?: string;
  about: string;
  payload: string;
}

export class NotConnected extends HotplateError {
  constructor() {
    super({ code: "unreachable", message: "Nothing was sent, because the host was not connected." });
  }
}

/** A client holds a call back until its host returns, by when the user may have changed their mind. This one refuses it. */
function refusingWhileDown(client: Client, mayWait: (options?: CallOptions) => boolean): void {
  const call = client.call.bind(client);
  client.call = (command, ...[data, options]) =>
    client.state === "reconnecting" && !mayWait(options)
      ? Promise.reject(new NotConnected())
      : call<string>(command, data, options);
}

export class HostClient {
  connection: Connection = { state: "connecting" };
  /** Newest first. */
  feed: FeedEntry[] = [];
  readonly #entrance: Entrance;
  readonly #watchers = new Set<() => void>();
  readonly #listeners = new Set<(happening: Happening) => void>();
  #entries = 0;

  constructor(entrance: Entrance) {
    this.#entrance = entrance;
    this.#follow().catch((error: unknown) => this.#change({ state: "closed", problem: messageOf(error) }));
  }

  /**
   * A connection's ordered commands run one at a time, so whatever may take long gets one of its own. While the host
   * is down its calls are refused, except that with `wait` one that follows something, by its progress, waits.
   */
  async connect<A extends AnyApi = Api>(options: ClientOptions = {}): Promise<Client<A>> {
    if (this.connection.state === "reconnecting" && !options.wait) throw new NotConnected();
    const client = await connectOver(this.#entrance.transport, options);
    refusingWhileDown(client, (call) => Boolean(options.wait && call?.onProgress));
    return client as unknown as Client<A>;
  }

  readonly watchConnection = (watcher: () => void): (() => void) => {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  };

  /** A gap is also reported on each reconnection, since a call may have failed with the connection. */
  listen(listener: (happening: Happening) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async #follow(): Promise<void> {
    const onState = (state: State, reason?: Error): void => {
      this.#change({ state, problem: reason?.message });
      if (state === "connected") this.#tell({ kind: "gap" });
    };
    const client = await this.connect({ wait: true, onState });
    const events = await client.events();
    const directory = this.#entrance.directory ?? (await client.call("GetStatus")).workspace;
    this.#change({ state: "connected", ready: { client, directory } });
    for await (const happening of events) {
      this.#record(happening);
      this.#tell(happening);
    }
  }

  #record(happening: Happening): void {
    const event = happening.kind === "event" ? happening : undefined;
    const whole = event ? toJson(event.payload) : "";
    const payload = whole.length > LONGEST_KEPT_PAYLOAD ? `${whole.slice(0, LONGEST_KEPT_PAYLOAD)}…` : whole;
    const about = [event?.subject, event?.directory].filter(Boolean).join(" in ");
    this.feed.unshift({ key: ++this.#entries, time: new Date(), name: event?.eventName, about, payload });
    this.feed.splice(EVENTS_KEPT);
  }

  #tell(happening: Happening): void {
    this.#listeners.forEach((listener) => listener(happening));
  }

  #change(change: Connection): void {
    this.connection = { ready: this.connection.ready, ...change };
    this.#watchers.forEach((watcher) => watcher());
  }
}

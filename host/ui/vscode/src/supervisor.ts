// This window's host: started on demand, restarted with back-off, and stopped with the window.

import { setTimeout as sleep } from "node:timers/promises";

import * as vscode from "vscode";

import { messageOf } from "../../shared/types.js";
import { showError } from "./dialogs.js";
import { launch, type Reached } from "./launch.js";
import type { Settings } from "./settings.js";

const FIRST_DELAY_MS = 250;
/** With the delay doubling, that is about a minute of trying. */
const MOST_RESTARTS = 8;
/** A host that has lasted this long has its earlier failures forgotten. */
const STEADY_MS = 60_000;

export type State =
  | { kind: "stopped" | "starting" | "restarting" }
  | { kind: "failed"; problem: string }
  | ({ kind: "running" } & Reached);

interface Life {
  stopper: AbortController;
  host: Promise<Reached>;
  restarts: number;
}

export class Supervisor {
  state: State = { kind: "stopped" };
  readonly #changes = new vscode.EventEmitter<State>();
  readonly onChange = this.#changes.event;
  readonly #settings: () => Settings;
  readonly #log: (line: string) => void;
  #life?: Life;
  #stopping: Promise<unknown> = Promise.resolve();

  constructor(settings: () => Settings, log: (line: string) => void) {
    this.#settings = settings;
    this.#log = log;
  }

  /** Starts the host if need be, and waits for a restart that is under way. */
  use(): Promise<Reached> {
    if (!this.#life) {
      const life = (this.#life = { stopper: new AbortController(), restarts: 0 } as Life);
      this.#change({ kind: "starting" });
      this.#expect(
        life,
        this.#stopping.then(() => this.#launch(life)),
      );
    }
    return this.#life.host;
  }

  async stop(): Promise<void> {
    const life = this.#life;
    this.#life = undefined;
    if (life) {
      life.stopper.abort(new vscode.CancellationError());
      this.#stopping = Promise.allSettled([this.#stopping, life.host.then((host) => host.release())]);
    }
    this.#change({ kind: "stopped" });
    await this.#stopping;
  }

  async #launch({ stopper }: Life): Promise<Reached> {
    return launch(this.#settings(), this.#log, stopper.signal);
  }

  #expect(life: Life, host: Promise<Reached>): void {
    life.host = host;
    host.then(
      (reached) => this.#watch(life, reached),
      (error: unknown) => {
        if (this.#life !== life) return;
        this.#life = undefined;
        this.#log(`The host could not start: ${messageOf(error)}`);
        this.#change({ kind: "failed", problem: messageOf(error) });
      },
    );
  }

  async #watch(life: Life, host: Reached): Promise<void> {
    if (this.#life !== life) return;
    const since = Date.now();
    this.#log(
      `${host.isOwn ? "Started" : "Attached to"} the host ${host.client.ack.pid} at ${host.listeners.join(", ")}`,
    );
    this.#change({ kind: "running", ...host });
    const wasAskedToStop = await host.ended;
    if (this.#life !== life) return;
    if (wasAskedToStop) return this.stop();
    void host.release();
    if (Date.now() - since > STEADY_MS) life.restarts = 0;
    this.#expect(life, this.#restart(life));
    life.host.catch(showError);
    this.#change({ kind: "restarting" });
  }

  async #restart(life: Life): Promise<Reached> {
    let failure: unknown = new Error("the host keeps ending; its log may say why");
    while (life.restarts < MOST_RESTARTS) {
      const delay = FIRST_DELAY_MS * 2 ** life.restarts++;
      this.#log(`The host has gone. Trying again in ${delay} ms.`);
      const { signal } = life.stopper;
      await sleep(delay, undefined, { signal }).catch(() => signal.throwIfAborted());
      try {
        return await this.#launch(life);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  #change(state: State): void {
    this.#changes.fire((this.state = state));
  }
}

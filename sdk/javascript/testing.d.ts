/* eslint-disable @typescript-eslint/no-explicit-any -- a result is whatever the test takes it for */

import type { Event } from "./index.js";

/** A real host for a plugin's tests. `hotplate` must be on PATH. */
export class Host {
  /**
   * Runs the given files or folders, with the standard plugins and an empty store, until it is closed.
   * `config` is TOML, such as the plugin's own table. `timeoutMs` bounds the wait for any one answer or event.
   */
  static start(plugins: (string | URL)[], options?: { config?: string; timeoutMs?: number }): Promise<Host>;
  private constructor();
  /** The empty directory in which calls are made. */
  readonly workspace: string;
  /** Gives a command's result, or fails with its `HotplateError`. */
  call<T = any>(command: string, data?: unknown, options?: { onProgress?: (value: any) => void }): Promise<T>;
  /** Takes the oldest event of this name, waiting for one if need be. */
  event(name: string): Promise<Event>;
  /** Stops the host, and deletes its files. */
  close(): Promise<void>;
}

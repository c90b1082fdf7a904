import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import readline from "node:readline";

import type { Client } from "../client.js";
import { HotplateError } from "../errors.js";
import type { Api } from "../protocol.js";
import { unlessAborted } from "../waiting.js";
import { connect } from "./connect.js";

/** Longer than a host with the default limits takes to stop. */
const STOP_TIMEOUT_MS = 20_000;
const LOG_LINES_KEPT = 20;

export interface HostOptions {
  /** By default `hotplate`, from the PATH. */
  binary?: string;
  /** More arguments for `serve`, such as `["--http", "0"]`. */
  args?: string[];
  /** The host's workspace. By default the current directory. */
  cwd?: string;
  /** By default this process's. */
  env?: Record<string, string | undefined>;
  /** Gives up on the start. */
  signal?: AbortSignal;
  /** Gets each line of the host's log. */
  onLog?: (line: string) => void;
}

/** A host that ends when it is stopped, or when this process does. */
export interface Host<A extends Api = Api> {
  /** On its Unix socket. It closes when the host ends. */
  readonly client: Client<A>;
  /** Of all its listeners, with the Unix socket's last. */
  readonly urls: string[];
  /** For its network listeners, with every grant. */
  readonly token: string;
  readonly pid: number;
  /** Resolves with its exit code, or with null if a signal killed it. */
  readonly exited: Promise<number | null>;
  /** Stops it in order, so that running tasks can be resumed. */
  stop(): Promise<void>;
}

export async function startHost<A extends Api = Api>(options: HostOptions = {}): Promise<Host<A>> {
  const { binary = "hotplate", args = [], cwd, env = process.env, signal, onLog } = options;
  signal?.throwIfAborted();
  const token = randomBytes(24).toString("hex");
  const child = spawn(binary, ["serve", "--exit-with-parent", ...args], {
    cwd,
    env: { ...env, HOTPLATE_TOKEN: token },
    stdio: ["ignore", "pipe", "pipe"],
  });
  let log: string[] = [];
  readline.createInterface(child.stderr).on("line", (line) => {
    log = [...log.slice(-LOG_LINES_KEPT), line];
    onLog?.(line);
  });
  const exited = new Promise<number | null>((resolve) => {
    child.on("error", (error) => {
      log.push(`${error.message}; check that it is installed, and that the workspace exists`);
      resolve(null);
    });
    child.on("close", resolve);
  });
  const stop = async (): Promise<void> => {
    child.kill("SIGTERM");
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_TIMEOUT_MS);
    await exited;
    clearTimeout(timer);
  };

  const urls: string[] = [];
  const listening = new Promise<string>((resolve, reject) => {
    readline.createInterface(child.stdout).on("line", (line) => {
      const url = /^listening on (.*)/.exec(line)?.[1];
      if (url) urls.push(url);
      if (url?.startsWith("unix://")) resolve(url);
    });
    const cause = (): string => log.join("\n").split("hotplate: error: ").at(-1) ?? "";
    void exited.then(() =>
      reject(new HotplateError({ code: "unreachable", message: `${binary} did not start: ${cause()}` })),
    );
  });
  try {
    const client = await connect<A>(await unlessAborted(listening, signal), { signal });
    // Or it would go on to whichever host takes the socket next.
    void exited.then(() => client.close());
    return { client, urls, token, pid: client.ack.pid, exited, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

// One attempt to have a host: the one that already serves a fixed address, or else a new one.

import { execFile } from "node:child_process";
import os from "node:os";
import { promisify } from "node:util";

import { connect, HotplateError, startHost } from "hotplate-client/node";
import * as vscode from "vscode";

import { messageOf, type Api, type Hotplate, type Output } from "../../shared/types.js";
import { SettingError, type Settings } from "./settings.js";

export interface Reached {
  client: Hotplate;
  socket: string;
  listeners: string[];
  /** Otherwise it is another's, and is left running. */
  isOwn: boolean;
  /** Resolves once it has gone, with whether it was this window's and was asked to stop. */
  ended: Promise<boolean>;
  release(): Promise<void>;
}

export async function launch(settings: Settings, log: (line: string) => void, signal: AbortSignal): Promise<Reached> {
  const found = await findServing(settings, signal);
  if (found) return found;
  try {
    return await start(settings, log, signal);
  } catch (error) {
    // Another window may have taken the address just now.
    const winner = await findServing(settings, signal);
    if (winner) return winner;
    throw blame(error, settings);
  }
}

async function findServing(
  { binary, socket, isSocketFixed, port }: Settings,
  signal: AbortSignal,
): Promise<Reached | undefined> {
  // Through its socket, so that no token is needed and none goes to whatever else may have the port.
  const onPort = port ? await socketOfHostOn(port, binary) : undefined;
  const wanted = onPort ?? (isSocketFixed ? socket : undefined);
  if (!wanted) return undefined;
  let lost = (): void => {};
  const ended = new Promise<boolean>((resolve) => (lost = () => resolve(false)));
  try {
    const client = await connect<Api>(wanted, { signal, onState: lost });
    const { listeners } = await client.call("GetStatus");
    return { client, socket: wanted, listeners, isOwn: false, ended, release: () => Promise.resolve(client.close()) };
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof HotplateError && error.code === "unreachable") return undefined;
    throw new SettingError(onPort ? "port" : "socketPath", messageOf(error));
  }
}

async function socketOfHostOn(port: number, binary: string): Promise<string | undefined> {
  try {
    const { stdout } = await promisify(execFile)(binary, ["status", "--all", "--json"], { timeout: 30_000 });
    const hosts = JSON.parse(stdout) as Output<"GetStatus">[];
    const { listeners } = hosts.find((host) => host.listeners.includes(`tcp://127.0.0.1:${port}`)) ?? {};
    return listeners?.at(-1)?.replace("unix://", "");
  } catch {
    // Starting it will fail too, and say why.
    return undefined;
  }
}

async function start(settings: Settings, onLog: (line: string) => void, signal: AbortSignal): Promise<Reached> {
  const { binary, socket, port, pluginDirectories } = settings;
  const args = [`--socket=${socket}`, ...pluginDirectories.map((directory) => `--plugin-dir=${directory}`)];
  if (port !== undefined) args.push(`--tcp=127.0.0.1:${port}`);
  const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? os.homedir();
  const host = await startHost<Api>({ binary, args, cwd, signal, onLog });
  const ended = host.exited.then((code) => code === 0);
  return { client: host.client, socket, listeners: host.urls, isOwn: true, ended, release: () => host.stop() };
}

/** The host speaks of its flags and addresses. This names the setting that they came from. */
function blame(error: unknown, { socket, port, pluginDirectories }: Settings): unknown {
  const cause = messageOf(error).replace(/^.*? did not start: /, "");
  if (port !== undefined && cause.includes(`127.0.0.1:${port}`))
    return new SettingError("port", `${cause}; choose another port, or 0 for any`);
  if (cause.includes(socket)) return new SettingError("socketPath", cause);
  if (pluginDirectories.some((directory) => cause.includes(directory)))
    return new SettingError("pluginDirectories", cause);
  return vscode.workspace.getConfiguration("hotplate").get("binary")
    ? new SettingError("binary", messageOf(error))
    : error;
}

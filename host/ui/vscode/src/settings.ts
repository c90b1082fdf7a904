// The extension's settings. All have the scope "machine", so no workspace can choose what is run.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";

import * as vscode from "vscode";

/** On macOS. Linux allows four more. */
const LONGEST_SOCKET_PATH = 103;

export interface Settings {
  binary: string;
  socket: string;
  isSocketFixed: boolean;
  /** Only in TCP mode. */
  port?: number;
  pluginDirectories: string[];
}

export class SettingError extends Error {
  constructor(
    readonly setting: string,
    problem: string,
  ) {
    super(`hotplate.${setting}: ${problem}`);
  }
}

function absolute(setting: string, value: unknown): string {
  if (typeof value !== "string") throw new SettingError(setting, "expected a path");
  const expanded = value.replace(/^~(?=\/|$)/, () => os.homedir());
  if (!path.isAbsolute(expanded)) throw new SettingError(setting, `"${value}" must be absolute, or start with ~/`);
  return expanded;
}

function isProgram(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

function binaryOf(value: unknown): string {
  const isName = typeof value === "string" && !value.includes("/");
  // A relative entry would find a program of the workspace's.
  const onPath = (process.env.PATH ?? "").split(path.delimiter).filter((directory) => path.isAbsolute(directory));
  const found = (isName ? onPath.map((directory) => path.join(directory, value)) : [absolute("binary", value)]).find(
    isProgram,
  );
  if (!found) throw new SettingError("binary", `there is no program ${String(value)}${isName ? " on PATH" : ""}`);
  return found;
}

function socketOf(value: unknown, windowId: string): string {
  const { XDG_RUNTIME_DIR: runtime } = process.env;
  // The host's own, which it makes and checks to be private.
  const usual = runtime ? path.join(runtime, "hotplate") : path.join(os.tmpdir(), `hotplate-${process.geteuid?.()}`);
  const socket = value ? absolute("socketPath", value) : path.join(usual, `vscode-${windowId}.sock`);
  if (Buffer.byteLength(socket) > LONGEST_SOCKET_PATH)
    throw new SettingError(
      "socketPath",
      `${socket} is longer than the ${LONGEST_SOCKET_PATH} bytes that a socket's path may be`,
    );
  return socket;
}

function portOf(mode: unknown, port: unknown): number | undefined {
  if (mode === "socket") return undefined;
  if (mode !== "tcp") throw new SettingError("mode", `expected "socket" or "tcp", found ${JSON.stringify(mode)}`);
  if (typeof port === "number" && Number.isInteger(port) && port >= 0 && port <= 65535) return port;
  throw new SettingError("port", `expected a number from 0 to 65535, found ${JSON.stringify(port)}`);
}

function directoriesOf(value: unknown): string[] {
  if (!Array.isArray(value)) throw new SettingError("pluginDirectories", "expected a list of paths");
  return value.map((entry) => {
    const directory = absolute("pluginDirectories", entry);
    if (fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return directory;
    throw new SettingError("pluginDirectories", `there is no directory ${directory}`);
  });
}

export function readSettings(extensionPath: string, windowId: string): Settings {
  const setting = (name: string): unknown => vscode.workspace.getConfiguration("hotplate").get(name);
  return {
    binary: binaryOf(setting("binary") || path.join(extensionPath, "bin/hotplate")),
    socket: socketOf(setting("socketPath"), windowId),
    isSocketFixed: Boolean(setting("socketPath")),
    port: portOf(setting("mode"), setting("port")),
    pluginDirectories: directoriesOf(setting("pluginDirectories")),
  };
}

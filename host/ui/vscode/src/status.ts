import * as vscode from "vscode";

import type { Approvals } from "./approvals.js";
import type { State, Supervisor } from "./supervisor.js";

function appearanceOf(
  state: State,
  waiting: number,
): { text: string; tooltip: string; command: string; colour?: string } {
  switch (state.kind) {
    case "stopped":
      return {
        text: "$(circle-outline) Hotplate: idle",
        tooltip: "The host starts when it is needed.",
        command: "openConsole",
      };
    case "starting":
    case "restarting":
      return { text: `$(sync~spin) Hotplate: ${state.kind}`, tooltip: "Show the log", command: "showLog" };
    case "failed":
      return {
        text: "$(error) Hotplate: failed",
        tooltip: state.problem,
        command: "restartHost",
        colour: "errorBackground",
      };
    case "running": {
      const tooltip = [`Host ${state.client.ack.pid}, listening on`, ...state.listeners].join("\n");
      const text = waiting
        ? `$(bell-dot) Hotplate: ${waiting} waiting`
        : `$(flame) Hotplate: ${state.isOwn ? "connected" : "attached"}`;
      return waiting
        ? { text, tooltip, command: "openInbox", colour: "warningBackground" }
        : { text, tooltip, command: "openConsole" };
    }
  }
}

export function showStatus(host: Supervisor, approvals: Approvals): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  const update = (): void => {
    const { text, tooltip, command, colour } = appearanceOf(host.state, approvals.waiting);
    const backgroundColor = colour && new vscode.ThemeColor(`statusBarItem.${colour}`);
    Object.assign(item, { name: "Hotplate", text, tooltip, command: `hotplate.${command}`, backgroundColor });
  };
  update();
  item.show();
  return vscode.Disposable.from(item, host.onChange(update), approvals.onChange(update));
}

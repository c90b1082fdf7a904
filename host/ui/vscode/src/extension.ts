import { randomUUID } from "node:crypto";

import * as vscode from "vscode";

import { idOf } from "../../shared/jobs.js";
import { AUDIT_TRAIL } from "../../shared/plugins.js";
import { Approvals } from "./approvals.js";
import { runCommand } from "./commands.js";
import { showError } from "./dialogs.js";
import { cancelJob, chooseJob } from "./jobs.js";
import { ConsolePanel } from "./panel.js";
import { choosePlugin, rollBackPlugin, showScriptErrors } from "./plugins.js";
import { chooseRun } from "./runs.js";
import { readSettings } from "./settings.js";
import { startTask } from "./starting.js";
import { showStatus } from "./status.js";
import { Supervisor } from "./supervisor.js";
import { cancelTask, chooseChanged, resumeTask, searchTasks } from "./tasks.js";
import { openWorktree, removeWorktree } from "./worktrees.js";

const SOCKET_VARIABLE = "ROO_CODE_IPC_SOCKET_PATH";

let supervisor: Supervisor | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Hotplate IPC");
  // The same after a reload of the window, since its terminals outlive that.
  const windowId = context.workspaceState.get("windowId", randomUUID().slice(0, 8));
  void context.workspaceState.update("windowId", windowId);
  const settings = (): ReturnType<typeof readSettings> => readSettings(context.extensionPath, windowId);
  const host = (supervisor = new Supervisor(settings, (line) => log.appendLine(line)));
  const panel = new ConsolePanel(context.extensionUri, host);
  const approvals = new Approvals(host, panel);

  const variables = Object.assign(context.environmentVariableCollection, { persistent: false });
  const tellTerminals = (): void => {
    try {
      variables.replace(SOCKET_VARIABLE, host.state.kind === "running" ? host.state.socket : settings().socket);
    } catch {
      // The bad setting is reported when the host is first needed.
      variables.clear();
    }
  };
  tellTerminals();

  const watch = (taskId: string, view?: string): void => panel.show({ screen: "tasks", item: taskId, view });
  const commands: Record<string, () => unknown> = {
    startTask: async () => watch(await startTask(host, log)),
    resumeTask: async () => watch(await resumeTask(host)),
    cancelTask: () => cancelTask(host),
    searchTasks: async () => watch(await searchTasks(host)),
    showChanges: async () => watch(await chooseChanged(host), "changes"),
    runCommand: () => runCommand(host, log),
    openConsole: () => host.use().then(() => panel.show()),
    openInbox: () => host.use().then(() => panel.show({ screen: "inbox" })),
    showRun: async () => panel.show({ screen: "runs", item: await chooseRun(host) }),
    showPluginLog: async () => panel.show({ screen: "logs", item: await choosePlugin(host, "Show a plugin's log") }),
    showAuditTrail: () => host.use().then(() => panel.show({ screen: "logs", item: AUDIT_TRAIL })),
    openWorktree: () => openWorktree(host, log),
    removeWorktree: () => removeWorktree(host, (item) => panel.show({ screen: "worktrees", item })),
    followJob: async () => panel.show({ screen: "jobs", item: idOf(await chooseJob(host, "Follow a job")) }),
    cancelJob: () => cancelJob(host),
    rollBackPlugin: () => rollBackPlugin(host),
    restartHost: () => host.stop().then(() => host.use()),
    showLog: () => log.show(),
  };
  // A program in a terminal may want the socket at any moment.
  const startForTerminal = (): void => void (host.state.kind === "stopped" && host.use().catch(showError));
  if (vscode.window.terminals.length > 0) startForTerminal();
  context.subscriptions.push(
    log,
    panel,
    showStatus(host, approvals),
    approvals.onChange(() => panel.showWaiting(approvals.waiting)),
    host.onChange(tellTerminals),
    showScriptErrors(host),
    vscode.window.onDidOpenTerminal(startForTerminal),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (!change.affectsConfiguration("hotplate")) return;
      tellTerminals();
      applySettings(host).catch(showError);
    }),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`hotplate.${name}`, () => Promise.resolve().then(run).catch(showError)),
    ),
  );
}

/** A restart interrupts running tasks, so that is the user's choice. */
async function applySettings(host: Supervisor): Promise<void> {
  if (host.state.kind === "stopped") return;
  const question = "Hotplate's settings take effect when its host restarts, which interrupts running tasks.";
  if (host.state.kind === "running" && !(await vscode.window.showInformationMessage(question, "Restart Host"))) return;
  await host.stop();
  await host.use();
}

export function deactivate(): Promise<void> | undefined {
  return supervisor?.stop();
}

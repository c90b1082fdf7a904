// Asking and telling, in ways that keep a task's or a plugin's text from being read as markup.

import { toJson } from "hotplate-client";
import * as vscode from "vscode";

import { messageOf } from "../../shared/types.js";
import { plainly } from "../../shared/wording.js";
import { SettingError } from "./settings.js";

/** A notification would make a link of `[text](command:…)`, which runs any command of the editor's. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export function showError(error: unknown): void {
  if (error instanceof vscode.CancellationError) return;
  const button = error instanceof SettingError ? "Open Settings" : "Show Log";
  void vscode.window.showErrorMessage(withoutLinks(plainly(messageOf(error))), button).then((pressed) => {
    if (!pressed) return;
    if (error instanceof SettingError)
      vscode.commands.executeCommand("workbench.action.openSettings", `hotplate.${error.setting}`);
    else vscode.commands.executeCommand("hotplate.showLog");
  });
}

/** Escape ends the command that asked, quietly. */
async function answered<T>(question: Thenable<T | undefined>): Promise<T> {
  const answer = await question;
  if (answer === undefined) throw new vscode.CancellationError();
  return answer;
}

export function ask(options: vscode.InputBoxOptions): Promise<string> {
  return answered(
    vscode.window.showInputBox({ ignoreFocusOut: true, ...options, prompt: withoutLinks(options.prompt ?? "") }),
  );
}

export async function choose<T>(
  title: string,
  choices: { value: T; label: string; description?: string }[],
): Promise<T> {
  const plain = (text = ""): string => text.replaceAll("$(", "\\$(").replace(/\s+/g, " ");
  const items = choices.map(({ value, label, description }) => ({
    value,
    label: plain(label),
    description: plain(description),
  }));
  return (await answered(vscode.window.showQuickPick(items, { title, ignoreFocusOut: true, matchOnDescription: true })))
    .value;
}

export async function chooseFolder(): Promise<string> {
  const [first, ...others] = vscode.workspace.workspaceFolders ?? [];
  if (!first) throw new Error("Open a folder first.");
  return (others.length ? await answered(vscode.window.showWorkspaceFolderPick()) : first).uri.fsPath;
}

/** For a call that may take long. It can be cancelled, and its progress goes to the log. */
export function withProgress<T>(
  title: string,
  log: vscode.OutputChannel,
  work: (options: { signal: AbortSignal; onProgress: (value: unknown) => void }) => Promise<T>,
): Thenable<T> {
  return vscode.window.withProgress(
    { title, location: vscode.ProgressLocation.Notification, cancellable: true },
    (_, token) => {
      const stopper = new AbortController();
      token.onCancellationRequested(() => stopper.abort(new vscode.CancellationError()));
      const onProgress = (value: unknown): void => {
        const output = (value as { output?: unknown } | null)?.output;
        log.append(typeof output === "string" ? output : `${toJson(value)}\n`);
        log.show(true);
      };
      return work({ signal: stopper.signal, onProgress });
    },
  );
}

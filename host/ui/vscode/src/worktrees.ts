import * as vscode from "vscode";

import { CHANGED, lossesOf, remove, wordingOf, type Losses } from "../../shared/removal.js";
import { ask, choose, chooseFolder, withoutLinks, withProgress } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

export async function openWorktree(host: Supervisor, log: vscode.OutputChannel): Promise<void> {
  const [directory, { client }] = [await chooseFolder(), await host.use()];
  const create = async (): Promise<string> => {
    const name =
      (await ask({ title: "New worktree", prompt: "Its name. Leave this empty to have one made up." })) || undefined;
    const made = withProgress("Making the worktree", log, (options) =>
      client.call("CreateWorktree", { name }, { ...options, directory }),
    );
    return (await made).path;
  };
  const worktrees = await client.call("ListWorktrees", {}, { directory });
  const choices = worktrees.map(({ path, name, branch }) => ({ value: path, label: name, description: branch }));
  const path =
    (await choose("Open a worktree", [...choices, { value: "", label: "New worktree…" }])) || (await create());
  await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(path), { forceNewWindow: true });
}

/** A dialog cannot be scrolled on every system. */
const MOST_IN_A_DIALOG = 20;

function linesOf({ losses }: Losses): string[] {
  return losses.flatMap(({ what, items, omitted }) => [
    `It ${what}${items.length ? ":" : "."}`,
    ...items.map((item) => `• ${item.replace(/\s/g, " ")}`),
    ...(omitted ? [`• and ${omitted} more`] : []),
  ]);
}

/** A warning that is too long for a dialog is left to the console, which names everything. */
export async function removeWorktree(host: Supervisor, review: (path: string) => void): Promise<void> {
  const [directory, { client }] = [await chooseFolder(), await host.use()];
  const worktrees = await client.call("ListWorktrees", {}, { directory });
  if (worktrees.length === 0) return void vscode.window.showInformationMessage("This repository has no worktrees.");
  const choices = worktrees.map((value) => ({ value, label: value.name, description: value.branch }));
  const worktree = await choose("Remove a worktree", choices);
  let losses: Losses | undefined = await lossesOf(client, worktree);
  for (let hasAsked = false; losses; losses = await remove(client, worktree, losses)) {
    const [lines, { warning, button }] = [linesOf(losses), wordingOf(losses)];
    if (lines.length === 0) continue;
    const fits = lines.length <= MOST_IN_A_DIALOG;
    const shown = fits ? lines : ["It has too much to name here. Remove in the console lists it all."];
    const detail = withoutLinks([...(hasAsked ? [CHANGED] : []), warning, "", ...shown].join("\n"));
    // The first is the one that Enter presses.
    const buttons = fits ? ["Review", button] : ["Review"];
    const question = `Remove ${worktree.name}?`;
    const pressed = await vscode.window.showWarningMessage(question, { modal: true, detail }, ...buttons);
    if (pressed === "Review") review(worktree.path);
    if (pressed !== button) return;
    hasAsked = true;
  }
  void vscode.window.showInformationMessage(`Removed the worktree ${worktree.name}.`);
}

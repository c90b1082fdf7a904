import * as vscode from "vscode";

import { ask, choose, chooseFolder, withProgress } from "./dialogs.js";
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

// Choosing a plugin, rolling one back, and showing scripts' errors among the editor's problems.

import * as vscode from "vscode";

import { BETWEEN_LOOKS_MS, scriptErrorOf, type Plugin } from "../../shared/plugins.js";
import type { Hotplate } from "../../shared/types.js";
import { choose, withoutLinks } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

export async function rollBackPlugin(host: Supervisor): Promise<void> {
  const names = await (await host.use()).client.call("ListPluginRollbacks");
  if (names.length === 0) return void vscode.window.showInformationMessage("No plugin has an earlier build.");
  const choices = names.map((name) => ({ value: name, label: name }));
  const name = await choose("Roll a plugin back to the build before", choices);
  await (await host.use()).client.call("RollBackPlugin", { name });
  void vscode.window.showInformationMessage(withoutLinks(`Rolled ${name} back. Rolling back again undoes that.`));
}

export async function choosePlugin(host: Supervisor, title: string): Promise<string> {
  const plugins = await (await host.use()).client.call("ListPlugins");
  return choose(title, plugins.map(({ name, source }) => ({ value: name, label: name, description: source })));
}

function problemsOf(plugins: Plugin[]): [vscode.Uri, vscode.Diagnostic[]][] {
  return plugins
    .flatMap((plugin) => scriptErrorOf(plugin) ?? [])
    .map(({ path, line, message }) => {
      const index = Math.max(line - 1, 0);
      const problem = new vscode.Diagnostic(new vscode.Range(index, 0, index, Number.MAX_SAFE_INTEGER), message);
      return [vscode.Uri.file(path), [Object.assign(problem, { source: "Hotplate" })]];
    });
}

export function showScriptErrors(host: Supervisor): vscode.Disposable {
  const collection = vscode.languages.createDiagnosticCollection("hotplate");
  let timer: NodeJS.Timeout | undefined;
  const look = async (client: Hotplate): Promise<void> => {
    const problems = problemsOf(await client.call("ListPlugins"));
    if (host.state.kind !== "running" || host.state.client !== client) return;
    collection.clear();
    collection.set(problems);
    clearTimeout(timer);
    if (problems.length > 0) timer = setTimeout(() => void look(client).catch(() => {}), BETWEEN_LOOKS_MS);
  };
  const follow = async (client: Hotplate): Promise<void> => {
    const events = (await client.events({ events: ["pluginFailed"] }))[Symbol.asyncIterator]();
    do await look(client);
    while (!(await events.next()).done);
  };
  const listener = host.onChange((state) => {
    clearTimeout(timer);
    collection.clear();
    // It ends with its host, which the status bar reports.
    if (state.kind === "running") follow(state.client).catch(() => {});
  });
  return vscode.Disposable.from(collection, listener, { dispose: () => clearTimeout(timer) });
}

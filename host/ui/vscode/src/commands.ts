// Calling any plugin's command, with a question for each field of its schema.

import { toJson } from "hotplate-client";
import { connect } from "hotplate-client/node";
import * as vscode from "vscode";

import { dataOf, fieldsOf, valueOf, type Field } from "../../shared/schema.js";
import { messageOf } from "../../shared/types.js";
import { ask, choose, chooseFolder, withoutLinks, withProgress } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

function askFor(command: string, field: Field): Promise<string> {
  const title = `${command}: ${field.key ?? "data"}`;
  if (field.kind === "choice") {
    const choices = [...field.choices.keys()].map((label) => ({ value: label, label }));
    return choose(title, field.isRequired ? choices : [{ value: "", label: "Leave it out" }, ...choices]);
  }
  const validateInput = (text: string): string => {
    try {
      valueOf(field, text);
      return "";
    } catch (error) {
      return withoutLinks(messageOf(error));
    }
  };
  const prompt = [!field.isRequired && "Optional.", field.kind === "json" && "JSON.", field.description]
    .filter(Boolean)
    .join(" ");
  return ask({ title, prompt, validateInput });
}

export async function runCommand(host: Supervisor, log: vscode.OutputChannel): Promise<void> {
  const { commands } = await (await host.use()).client.call("Describe");
  const callable = commands.filter(({ internal }) => !internal);
  const choices = callable.map((command) => ({
    value: command,
    label: command.name,
    description: command.description,
  }));
  const { name, input, effect } = await choose("Run a command", choices);
  const texts = new Map<Field, string>();
  for (const field of fieldsOf(input)) texts.set(field, await askFor(name, field));
  const data = dataOf([...texts.keys()], (field) => texts.get(field) ?? "");
  const directory = vscode.workspace.workspaceFolders?.length ? await chooseFolder() : undefined;
  if (effect === "destructive") {
    const [question, options] = [`${withoutLinks(name)} is destructive.`, { modal: true, detail: toJson(data, 2) }];
    if (!(await vscode.window.showWarningMessage(question, options, "Run it"))) return;
  }
  const client = await connect((await host.use()).socket, { directory });
  const result = await withProgress(withoutLinks(name), log, (options) =>
    client.call(name, data, options).finally(() => client.close()),
  );
  log.appendLine(`${name}: ${toJson(result, 2)}`);
  log.show(true);
}

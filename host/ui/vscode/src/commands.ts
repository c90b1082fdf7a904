// Calling any plugin's command, with a question for each field of its schema.

import { toJson } from "hotplate-client";
import { connect } from "hotplate-client/node";
import * as vscode from "vscode";

import { listJobs, titleOf } from "../../shared/jobs.js";
import { dataOf, hintOf, pathOf, valueOf, wholeOf, type Draft, type Field, type Parts } from "../../shared/schema.js";
import { messageOf, type Hotplate } from "../../shared/types.js";
import { ask, choose, chooseFolder, withoutLinks, withProgress } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

const option = <T>(value: T, label: string): { value: T; label: string } => ({ value, label });

/** The ways of giving a field no value. */
function nothings({ isRequired, mayBeNull }: Field): { value: Draft; label: string }[] {
  return [...(isRequired ? [] : [option(undefined, "Leave it out")]), ...(mayBeNull ? [option(null, "null")] : [])];
}

async function askForParts(command: string, field: Extract<Field, { item: unknown }>, path: string): Promise<Parts> {
  const [parts, title] = [[] as Parts, `${command}: ${path || "data"}`];
  while (await choose(`${title} has ${parts.length}`, [option(true, "Add one"), option(false, "That is all")])) {
    const validateInput = (key: string): string => (key && !parts.some((part) => part.key === key) ? "" : "Type a new name.");
    const key = field.kind === "map" ? await ask({ title, prompt: "Its name", validateInput }) : "";
    parts.push({ key, draft: await askFor(command, field.item(), pathOf(path, field, key || parts.length)) });
  }
  return parts;
}

async function askFor(command: string, field: Field, path: string): Promise<Draft> {
  const [title, instead] = [`${command}: ${path || "data"}`, nothings(field)];
  if (field.kind === "choice") {
    const labels = [...field.choices.keys()];
    if (labels.length === 1 && instead.length === 0) return labels[0];
    return choose(title, [...instead, ...labels.map((label) => option(label, label))]);
  }
  const isTyped = !("members" in field || "item" in field);
  // An empty box leaves a typed one out.
  if (isTyped ? field.mayBeNull : instead.length > 0) {
    const given = await choose(title, [...instead, option("", "Fill it in")]);
    if (given !== "") return given;
  }
  if ("item" in field) return askForParts(command, field, path);
  if ("members" in field) {
    const [all, parts] = [[...field.members()], [] as Parts];
    const asked = field.kind === "union" ? [await choose(title, all.map((one) => option(one, one[0])))] : all;
    for (const [key, member] of asked) parts.push({ key, draft: await askFor(command, member, pathOf(path, field, key)) });
    return parts;
  }
  const validateInput = (text: string): string => {
    try {
      valueOf(field, text, path);
      return "";
    } catch (error) {
      return withoutLinks(messageOf(error));
    }
  };
  return ask({ title, prompt: hintOf(field), validateInput });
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
  const whole = wholeOf(input);
  const data = dataOf(whole, whole && (await askFor(name, whole, "")));
  const directory = vscode.workspace.workspaceFolders?.length ? await chooseFolder() : undefined;
  if (effect === "destructive") {
    const [question, options] = [`${withoutLinks(name)} is destructive.`, { modal: true, detail: toJson(data, 2) }];
    if (!(await vscode.window.showWarningMessage(question, options, "Run it"))) return;
  }
  const client = await connect((await host.use()).socket, { directory });
  const calling = withProgress(withoutLinks(name), log, (options) => client.call(name, data, options));
  const result = await Promise.resolve(calling).finally(async () => {
    const jobs = await listJobs(client as unknown as Hotplate).catch(() => []);
    client.close();
    for (const job of jobs.filter(({ own }) => own)) {
      const news = `The job "${titleOf(job)}" goes on. "Hotplate: Cancel Job" ends it.`;
      void vscode.window.showInformationMessage(withoutLinks(news));
    }
  });
  log.appendLine(`${name}: ${typeof result === "string" ? result : toJson(result, 2)}`);
  log.show(true);
}

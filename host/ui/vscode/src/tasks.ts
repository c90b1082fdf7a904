// Starting, resuming and cancelling a task. The console shows the rest.

import { connect } from "hotplate-client/node";
import * as vscode from "vscode";

import { isActive, runnersIn, type Api, type Hotplate, type Task } from "../../shared/types.js";
import { ask, choose, chooseFolder, withProgress } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

export async function startTask(host: Supervisor, log: vscode.OutputChannel): Promise<string> {
  const [directory, { client }] = [await chooseFolder(), await host.use()];
  const text = await ask({
    title: "Start a task",
    prompt: "What should it do?",
    validateInput: (text) => (text.trim() ? "" : "Type a prompt."),
  });
  const { commands } = await client.call("Describe");
  const runners = runnersIn(commands).map((name) => ({ value: name, label: name }));
  const runner = await choose("Runner", [{ value: "", label: "The host's default" }, ...runners]);
  const locations = [
    { value: false, label: "In this folder" },
    { value: true, label: "In a git worktree of its own" },
  ];
  const worktree = commands.some(({ name }) => name === "CreateWorktree") && (await choose("Where", locations));
  // Its own connection, because a worktree's setup would hold up this window's other task commands.
  const own = await connect<Api>((await host.use()).socket, { directory });
  const task = { text, newTab: true, configuration: { runner, worktree } };
  return withProgress("Starting the task", log, async (options) => {
    return (await own.call("StartNewTask", task, options).finally(() => own.close())).taskId;
  });
}

async function chooseTask(client: Hotplate, title: string, areActive: boolean): Promise<Task> {
  const { tasks } = await client.call("ListTasks", { directory: await chooseFolder(), below: true, limit: 500 });
  const choices = tasks
    .filter((task) => isActive(task) === areActive)
    .map((task) => ({
      value: task,
      label: task.title,
      description: `${task.status}, ${new Date(task.updatedAt).toLocaleString()}`,
    }));
  if (choices.length > 0) return choose(title, choices);
  void vscode.window.showInformationMessage(
    areActive ? "No task is running in this folder." : "This folder has no task to resume.",
  );
  throw new vscode.CancellationError();
}

export async function resumeTask(host: Supervisor): Promise<string> {
  const { taskId } = await chooseTask((await host.use()).client, "Resume a task", false);
  const text = await ask({ title: "Resume a task", prompt: "What next? Leave this empty only to open it." });
  return (await (await host.use()).client.call("ResumeTask", { taskId, text })).taskId;
}

export async function cancelTask(host: Supervisor): Promise<void> {
  const { taskId } = await chooseTask((await host.use()).client, "Cancel a task", true);
  await (await host.use()).client.call("CancelTask", { taskId });
}

// Choosing a task, to resume, cancel or open it. The console shows the rest.

import * as vscode from "vscode";

import { findTasks, WHAT_IS_SEARCHED } from "../../shared/listing.js";
import { refuseEarlierRelease } from "../../shared/release.js";
import { isActive, type Hotplate, type Task } from "../../shared/types.js";
import { ask, choose, chooseFolder } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

/** As many as the host lists at once. A search finds older ones. */
const MOST_OFFERED = 500;

async function chooseAmong(tasks: Task[], title: string, whenNone: string): Promise<Task> {
  const choices = tasks.map((task) => ({
    value: task,
    label: task.title,
    description: `${task.status}, ${new Date(task.updatedAt).toLocaleString()}, ${task.directory}`,
  }));
  if (choices.length > 0) return choose(title, choices);
  void vscode.window.showInformationMessage(whenNone);
  throw new vscode.CancellationError();
}

async function tasksOfFolder(client: Hotplate, status: Task["status"][] = []): Promise<Task[]> {
  const filter = { directory: await chooseFolder(), below: true, status, limit: MOST_OFFERED };
  return (await client.call("ListTasks", filter)).tasks;
}

export async function resumeTask(host: Supervisor): Promise<string> {
  const { client } = await host.use();
  refuseEarlierRelease(client);
  const resting = (await tasksOfFolder(client)).filter((task) => !isActive(task));
  const { taskId } = await chooseAmong(resting, "Resume a task", "This folder has no task to resume.");
  const queued = (await (await host.use()).client.call("GetTask", { taskId })).queuedMessages?.length ?? 0;
  const ifEmpty = queued > 0 ? `to run only what is queued (${queued})` : "only to open it";
  const text = await ask({ title: "Resume a task", prompt: `What next? Leave this empty ${ifEmpty}.` });
  const { client: present } = await host.use();
  // Someone else may have continued it meanwhile, and this must not answer what it has asked them.
  if (text.trim()) await present.call("SendMessage", { taskId, text, queue: true });
  else await present.call("ResumeTask", { taskId, runQueued: queued > 0 });
  return taskId;
}

export async function cancelTask(host: Supervisor): Promise<void> {
  const active = (await tasksOfFolder((await host.use()).client, ["running", "waiting"])).filter(isActive);
  const { taskId } = await chooseAmong(active, "Cancel a task", "No task is running in this folder.");
  await (await host.use()).client.call("CancelTask", { taskId });
}

export async function chooseChanged(host: Supervisor): Promise<string> {
  const tasks = await tasksOfFolder((await host.use()).client);
  return (await chooseAmong(tasks, "Show a task's changes", "This folder has no task.")).taskId;
}

export async function searchTasks(host: Supervisor): Promise<string> {
  const text = (await ask({ title: "Search tasks", prompt: WHAT_IS_SEARCHED })).trim();
  const { tasks } = await findTasks((await host.use()).client, text, { limit: MOST_OFFERED }, 1);
  return (await chooseAmong(tasks, "Open a task", `No task matches. ${WHAT_IS_SEARCHED}`)).taskId;
}

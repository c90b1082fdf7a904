// Choosing a plugin's job, to follow in the console or to cancel.

import * as vscode from "vscode";

import { ageOf, listJobs, titleOf, type Job } from "../../shared/jobs.js";
import { choose, withoutLinks } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

export async function chooseJob(host: Supervisor, title: string): Promise<Job> {
  const jobs = await listJobs((await host.use()).client);
  const choices = jobs.map((job) => ({
    value: job,
    label: titleOf(job),
    description: `${job.plugin}, ${job.state}, ${ageOf(job)}, ${job.directory}`,
  }));
  if (choices.length > 0) return choose(title, choices);
  void vscode.window.showInformationMessage("No job is running.");
  throw new vscode.CancellationError();
}

export async function cancelJob(host: Supervisor): Promise<void> {
  const { plugin, kind, key } = await chooseJob(host, "Cancel a job");
  await (await host.use()).client.call("CancelPluginJob", { plugin, kind, key });
  void vscode.window.showInformationMessage(withoutLinks(`${titleOf({ plugin, kind, key })} has ended.`));
}

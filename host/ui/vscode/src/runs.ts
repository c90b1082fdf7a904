// Choosing a workflow's run, to show in the console.

import * as vscode from "vscode";

import { listRuns } from "../../shared/listing.js";
import { shortId } from "../../shared/wording.js";
import { choose } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

export async function chooseRun(host: Supervisor): Promise<string> {
  const { runs } = await listRuns((await host.use()).client, { limit: 500 }, 1);
  const choices = runs.map(({ runId, workflow, status, createdAt, directory }) => ({
    value: runId,
    label: `${workflow} ${shortId(runId)}`,
    description: `${status}, ${new Date(createdAt).toLocaleString()}, ${directory}`,
  }));
  if (choices.length > 0) return choose("Show a run", choices);
  void vscode.window.showInformationMessage("No workflow has run.");
  throw new vscode.CancellationError();
}

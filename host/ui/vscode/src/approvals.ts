// Asking the user about the tools that this window's tasks want to use.

import fs from "node:fs";
import path from "node:path";

import * as vscode from "vscode";

import { askIn } from "../../shared/asks.js";
import type { Hotplate, Message, Task } from "../../shared/types.js";
import { showError, withoutLinks } from "./dialogs.js";
import type { ConsolePanel } from "./panel.js";
import type { Supervisor } from "./supervisor.js";

/** A notification joins lines and cuts text short, and nobody should approve what they have not seen. */
const LONGEST_IN_A_NOTIFICATION = 300;

export class Approvals {
  readonly #changes = new vscode.EventEmitter<void>();
  readonly onChange = this.#changes.event;
  readonly #panel: ConsolePanel;
  /** The `ts` of the ask that each task is waiting on. */
  readonly #asked = new Map<string, number>();

  constructor(host: Supervisor, panel: ConsolePanel) {
    this.#panel = panel;
    host.onChange((state) => {
      this.#asked.clear();
      this.#changes.fire();
      // It ends with its host, which the status bar reports.
      if (state.kind === "running") this.#follow(state.client, state.isOwn).catch(() => {});
    });
  }

  get waiting(): number {
    return this.#asked.size;
  }

  async #follow(client: Hotplate, isOwn: boolean): Promise<void> {
    const events = await client.events({ events: ["taskStatusChanged", "taskInteractive"] });
    const look = async (taskId: string): Promise<void> => {
      const task = await client.call("GetTask", { taskId }).catch(() => undefined);
      // A host that is shared has other windows' tasks too.
      const isOurs = task && !task.host && (isOwn || isInWorkspace(task.directory));
      const ask = isOurs ? task.pendingAsk : undefined;
      if (task && ask && this.#asked.get(taskId) !== ask.ts) this.#prompt(client, task, ask).catch(showError);
      if (ask) this.#asked.set(taskId, ask.ts);
      else this.#asked.delete(taskId);
      this.#changes.fire();
    };
    const lookAtAll = async (): Promise<void> => {
      const { tasks } = await client.call("ListTasks", { limit: 500 }).catch(() => ({ tasks: [] }));
      const waiting = tasks.filter(({ status }) => status === "waiting").map(({ taskId }) => taskId);
      for (const taskId of new Set([...waiting, ...this.#asked.keys()])) await look(taskId);
    };
    await lookAtAll();
    for await (const event of events) await (event.kind === "gap" ? lookAtAll() : event.subject && look(event.subject));
  }

  async #prompt(client: Hotplate, { taskId, title }: Task, message: Message): Promise<void> {
    const { action = "go on", details = "" } = askIn(message) ?? {};
    const whole = details ? `${action}: ${details}` : action;
    const fits = whole.length <= LONGEST_IN_A_NOTIFICATION && !whole.includes("\n");
    const question = `The task "${title.slice(0, 40)}" wants to ${fits ? whole : action.slice(0, LONGEST_IN_A_NOTIFICATION)}`;
    const pressed = await vscode.window.showWarningMessage(
      withoutLinks(question),
      ...(fits && !(message.type === "ask" && message.ask === "followup") ? ["Approve"] : []),
      "Reject",
      "Review",
    );
    if (pressed === "Review") this.#panel.show({ screen: "tasks", item: taskId });
    else if (pressed) await client.call("AnswerAsk", { taskId, askTs: message.ts, approve: pressed === "Approve" });
  }
}

function isInWorkspace(directory: string): boolean {
  // A task's directory has its symlinks resolved.
  const folders = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath).filter(fs.existsSync);
  return folders.some((folder) => `${directory}/`.startsWith(path.join(fs.realpathSync(folder), "/")));
}

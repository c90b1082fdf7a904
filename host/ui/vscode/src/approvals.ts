// Asking the user about the tools that this window's tasks want to use, and their questions.

import fs from "node:fs";
import path from "node:path";

import * as vscode from "vscode";

import { outcomeOf, questionIn, requestIn, wishIn, type Question } from "../../shared/asks.js";
import { listTasks } from "../../shared/listing.js";
import { hasCode, type Api, type Hotplate, type Message, type Task } from "../../shared/types.js";
import { ask as askFor, choose, showError, withoutLinks } from "./dialogs.js";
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
      const { tasks } = await listTasks(client, { status: ["waiting"], limit: 500 }).catch(() => ({ tasks: [] }));
      const waiting = tasks.map(({ taskId }) => taskId);
      for (const taskId of new Set([...waiting, ...this.#asked.keys()])) await look(taskId);
    };
    await lookAtAll();
    for await (const event of events) await (event.kind === "gap" ? lookAtAll() : event.subject && look(event.subject));
  }

  async #prompt(client: Hotplate, { taskId, title }: Task, ask: Message): Promise<void> {
    const [question, wish, details] = [questionIn(ask), wishIn(ask), requestIn(ask)?.details];
    const whole = details ? `${wish}: ${details}` : wish;
    const fits = whole.length <= LONGEST_IN_A_NOTIFICATION && !whole.includes("\n");
    const [yes, no] = question ? ["Answer", "Skip"] : ["Approve", "Reject"];
    const pressed = await vscode.window.showWarningMessage(
      withoutLinks(`The task "${title.slice(0, 40)}" ${fits ? whole : wish.slice(0, LONGEST_IN_A_NOTIFICATION)}`),
      ...(fits ? [yes, no, "Review"] : ["Review", no]),
    );
    if (!pressed) return;
    if (pressed === "Review") return this.#panel.show({ screen: "tasks", item: taskId });
    const text = question && pressed === yes ? await answerTo(question) : undefined;
    await send(client, { taskId, askTs: ask.ts, approve: pressed === yes, text });
  }
}

async function answerTo({ question, suggestions }: Question): Promise<string> {
  const choices = suggestions.map((suggestion) => ({ value: suggestion, label: suggestion }));
  const chosen = choices.length > 0 && (await choose(question, [...choices, { value: "", label: "Something else…" }]));
  const validateInput = (text: string): string => (text.trim() ? "" : "Type an answer.");
  return chosen || askFor({ title: "Your answer", prompt: question, validateInput });
}

/** A notification cannot be taken down, so its buttons may be pressed long after its ask, or its host, has ended. */
async function send(client: Hotplate, answer: Api["commands"]["AnswerAsk"]["input"]): Promise<void> {
  if (client.state !== "connected") throw new Error("Your answer was not sent, because the task's host has stopped.");
  try {
    await client.call("AnswerAsk", answer);
  } catch (error) {
    if (!hasCode(error, "conflict")) throw error;
    const { messages } = await client.call("GetMessages", { taskId: answer.taskId, cursor: answer.askTs - 1, limit: 1 });
    const outcome = messages[0] && outcomeOf(messages[0]);
    throw outcome ? new Error(`Your answer came too late, and had no effect. The outcome was: ${outcome}.`) : error;
  }
}

function isInWorkspace(directory: string): boolean {
  // A task's directory has its symlinks resolved.
  const folders = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath).filter(fs.existsSync);
  return folders.some((folder) => `${directory}/`.startsWith(path.join(fs.realpathSync(folder), "/")));
}

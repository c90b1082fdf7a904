// Asking the user about what this window's tasks and runs are waiting for.

import fs from "node:fs";
import path from "node:path";

import * as vscode from "vscode";

import { outcomeOf, questionIn, requestIn, withControlsVisible, type Question } from "../../shared/asks.js";
import { hasCode, type Api, type Hotplate } from "../../shared/types.js";
import { allWaiting, BETWEEN_LOOKS_MS, summaryOf, WAITING_EVENTS, type Waiting } from "../../shared/waiting.js";
import { ask as askFor, choose, showError, withoutLinks } from "./dialogs.js";
import type { ConsolePanel } from "./panel.js";
import type { Supervisor } from "./supervisor.js";

/** A notification joins lines and cuts text short, and nobody should approve what they have not seen. */
const LONGEST_IN_A_NOTIFICATION = 300;

export class Approvals {
  readonly #changes = new vscode.EventEmitter<void>();
  readonly onChange = this.#changes.event;
  readonly #panel: ConsolePanel;
  /** The keys of what is waiting. */
  #asked = new Set<string>();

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
    const isOurs = (waiting: Waiting): boolean => {
      const { host, directory } = "task" in waiting ? waiting.task : waiting.run;
      // Other windows have their own hosts, or share this one. A run that waits is no host's.
      return isInWorkspace(directory) || (isOwn && "task" in waiting && !host);
    };
    let [isLooking, isOutdated] = [false, false];
    let again: NodeJS.Timeout | undefined;
    const look = async (): Promise<void> => {
      isOutdated = true;
      if (isLooking) return;
      for (isLooking = true; isOutdated; ) {
        isOutdated = false;
        const all = (await allWaiting(client).catch(() => undefined))?.filter(isOurs);
        clearTimeout(again);
        if (client.state !== "connected") continue;
        if (all?.some(({ run }) => run) ?? true) again = setTimeout(() => void look(), BETWEEN_LOOKS_MS);
        if (!all) continue;
        for (const one of all.filter(({ key }) => !this.#asked.has(key))) this.#prompt(client, one).catch(showError);
        this.#asked = new Set(all.map(({ key }) => key));
        this.#changes.fire();
      }
      isLooking = false;
    };
    const events = (await client.events({ events: [...WAITING_EVENTS] }))[Symbol.asyncIterator]();
    do void look();
    while (!(await events.next()).done);
  }

  async #prompt(client: Hotplate, waiting: Waiting): Promise<void> {
    const { title, wish } = summaryOf(waiting);
    const isTask = "task" in waiting;
    const question = isTask ? questionIn(waiting.ask) : undefined;
    const details = isTask ? requestIn(waiting.ask)?.details : withControlsVisible(waiting.ask.detail);
    const whole = details ? `${wish}: ${details}` : wish;
    const fits = whole.length <= LONGEST_IN_A_NOTIFICATION && !whole.includes("\n");
    const [yes, no] = question ? ["Answer", "Skip"] : ["Approve", "Reject"];
    const asker = `The ${isTask ? "task" : "run"} "${title.slice(0, 40)}"`;
    const pressed = await vscode.window.showWarningMessage(
      withoutLinks(`${asker} ${fits ? whole : wish.slice(0, LONGEST_IN_A_NOTIFICATION)}`),
      ...(fits ? [yes, no, "Review"] : ["Review", no]),
    );
    if (!pressed) return;
    const [screen, item] = isTask ? ["tasks", waiting.task.taskId] : ["runs", waiting.run.runId];
    if (pressed === "Review") return this.#panel.show({ screen, item });
    const approve = pressed === yes;
    const text = question && approve ? await answerTo(question) : undefined;
    if (client.state !== "connected") throw new Error("Your answer was not sent, because the host has stopped.");
    if (isTask) await send(client, { taskId: item, askTs: waiting.ask.ts, approve, text });
    else await client.call("AnswerWorkflowRun", { runId: item, askId: waiting.ask.askId, approve });
  }
}

async function answerTo({ question, suggestions }: Question): Promise<string> {
  const choices = suggestions.map((suggestion) => ({ value: suggestion, label: suggestion }));
  const chosen = choices.length > 0 && (await choose(question, [...choices, { value: "", label: "Something else…" }]));
  const validateInput = (text: string): string => (text.trim() ? "" : "Type an answer.");
  return chosen || askFor({ title: "Your answer", prompt: question, validateInput });
}

/** A notification cannot be taken down, so its buttons may be pressed long after its ask has ended. */
async function send(client: Hotplate, answer: Api["commands"]["AnswerAsk"]["input"]): Promise<void> {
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

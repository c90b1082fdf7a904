// Starting a task.

import { connect } from "hotplate-client/node";
import type * as vscode from "vscode";

import {
  AGENT_TOOLS,
  CAP_KEYS,
  CAPS,
  CHECKPOINTS,
  configurationOf,
  NO_CHOICES,
  problemWithCap,
  SANDBOXES,
  summaryOf,
  type Choices,
} from "../../shared/choices.js";
import { refuseEarlierRelease } from "../../shared/release.js";
import { runnersIn, type Api } from "../../shared/types.js";
import { ask, choose, chooseFolder, withProgress } from "./dialogs.js";
import type { Supervisor } from "./supervisor.js";

interface Setting {
  label: string;
  description: string;
  /** Asks for its new value. */
  value: () => Promise<Partial<Choices>>;
}

function settingsOf(choices: Choices): Setting[] {
  const switches = Object.entries(AGENT_TOOLS).map(([tool, label]): Setting => {
    const others = choices.agentTools.filter((other) => other !== tool);
    const isOn = choices.agentTools.includes(tool);
    const agentTools = isOn ? others : [...others, tool];
    return { label, description: isOn ? "yes" : "no", value: () => Promise.resolve({ agentTools }) };
  });
  const typed = (key: Exclude<keyof Choices, "agentTools">, label: string, box: vscode.InputBoxOptions): Setting => ({
    label,
    description: choices[key],
    value: async () => ({ [key]: await ask({ title: label, value: choices[key], ...box }) }),
  });
  const picked = (key: "sandbox" | "checkpoints", label: string, options: Record<string, string>): Setting => {
    const all = Object.entries(options).map(([value, label]) => ({ value, label }));
    return { label, description: options[choices[key]] ?? "", value: async () => ({ [key]: await choose(label, all) }) };
  };
  const cap = { prompt: "Leave it empty for the host's default. 0 is no cap.", validateInput: problemWithCap };
  return [
    ...switches,
    typed("tools", "Commands as tools", { prompt: "Plugins' commands, by name or glob, such as Deploy*." }),
    picked("sandbox", "Sandbox", SANDBOXES),
    picked("checkpoints", "Checkpoints", CHECKPOINTS),
    ...CAP_KEYS.map((key) => typed(key, CAPS[key], cap)),
  ];
}

async function edited(choices: Choices): Promise<Choices> {
  const done = { label: "Done", value: null };
  const change = await choose<Setting["value"] | null>("Tools, sandbox and caps", [done, ...settingsOf(choices)]);
  return change ? edited({ ...choices, ...(await change()) }) : choices;
}

/** The last step, from which the other choices can be reached without their being in the way. */
async function choosePlace(hasWorktrees: boolean, choices = NO_CHOICES): Promise<Record<string, unknown>> {
  const place = await choose("Where", [
    { value: "folder", label: "In this folder" },
    ...(hasWorktrees ? [{ value: "worktree", label: "In a git worktree of its own" }] : []),
    { value: "", label: "First set tools, sandbox and caps…", description: summaryOf(choices) },
  ]);
  if (!place) return choosePlace(hasWorktrees, await edited(choices));
  return { ...configurationOf(choices), worktree: place === "worktree" };
}

export async function startTask(host: Supervisor, log: vscode.OutputChannel): Promise<string> {
  const [directory, { client }] = [await chooseFolder(), await host.use()];
  refuseEarlierRelease(client);
  const { commands } = await client.call("Describe");
  const text = await ask({
    title: "Start a task",
    prompt: "What should it do?",
    validateInput: (text) => (text.trim() ? "" : "Type a prompt."),
  });
  const runners = runnersIn(commands).map((name) => ({ value: name, label: name }));
  const runner = await choose("Runner", [{ value: "", label: "The host's default" }, ...runners]);
  const configuration = { runner, ...(await choosePlace(commands.some(({ name }) => name === "CreateWorktree"))) };
  // Its own connection, because a worktree's setup would hold up this window's other task commands.
  const own = await connect<Api>((await host.use()).socket, { directory });
  const task = { text, newTab: true, configuration };
  return withProgress("Starting the task", log, async (options) => {
    return (await own.call("StartNewTask", task, options).finally(() => own.close())).taskId;
  });
}

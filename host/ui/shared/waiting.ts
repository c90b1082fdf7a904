// All that waits for a person: tasks' requests and questions, and runs' approvals.

import { wishIn, withControlsVisible } from "./asks.js";
import { listRuns, listTasks } from "./listing.js";
import { hasCode, type Hotplate, type Message, type Run, type Step, type Task } from "./types.js";

export type StepAsk = NonNullable<Step["ask"]>;

/** `key` is another for each ask. A task that is a step of a run has that `run` too. */
export type Waiting = { key: string; since: number; run?: Run } & (
  | { task: Task; ask: Message }
  | { run: Run; step: Step; ask: StepAsk }
);

/** After these, something else may be waiting. */
export const WAITING_EVENTS = ["taskStatusChanged", "taskInteractive", "taskDeleted", "workflowRunChanged"] as const;
/** A run has no event for a second ask beside its first, so it is looked at again. */
export const BETWEEN_LOOKS_MS = 5000;
/** Well within a connection's limit of calls. */
const AT_ONCE = 32;

export function openAskOf({ status, ask }: Step): StepAsk | undefined {
  return status === "waiting" && ask && !ask.answer ? ask : undefined;
}

/** Each of `list`, read whole. There are none if its plugin is not loaded, and one may be deleted meanwhile. */
async function each<Item, Whole>(list: Promise<Item[]>, read: (item: Item) => Promise<Whole>): Promise<Whole[]> {
  const orNone = (error: unknown): [] => {
    if (hasCode(error, "unknown_command") || hasCode(error, "not_found")) return [];
    throw error;
  };
  const [items, all] = [await list.catch(orNone), [] as Whole[]];
  for (let at = 0; at < items.length; at += AT_ONCE) {
    const some = items.slice(at, at + AT_ONCE).map((item) => read(item).then((whole) => [whole], orNone));
    all.push(...(await Promise.all(some)).flatMap((found) => found));
  }
  return all;
}

/** What has waited longest comes first. */
export async function allWaiting(client: Hotplate): Promise<Waiting[]> {
  const [tasks, runs] = await Promise.all([
    each(
      listTasks(client, { status: ["waiting"], limit: 500 }).then(({ tasks }) => tasks),
      ({ taskId }) => client.call("GetTask", { taskId }),
    ),
    each(
      listRuns(client, { asking: true, limit: 500 }).then(({ runs }) => runs),
      ({ runId }) => client.call("GetWorkflowRun", { runId }),
    ),
  ]);
  const ofTasks = tasks.flatMap((task): Waiting[] => {
    const [ask, run] = [task.pendingAsk, runs.find(({ steps }) => steps.some(({ taskId }) => taskId === task.taskId))];
    return ask ? [{ key: `${task.taskId} ${ask.ts}`, since: ask.ts, task, ask, run }] : [];
  });
  const ofRuns = runs.flatMap((run) =>
    run.steps.flatMap((step): Waiting[] => {
      // A step's task asks for itself, and with all the details.
      const ask = step.taskId ? undefined : openAskOf(step);
      return ask ? [{ key: `${run.runId} ${ask.askId}`, since: step.startedAt, run, step, ask }] : [];
    }),
  );
  return [...ofTasks, ...ofRuns].sort((a, b) => a.since - b.since);
}

/** Who waits, and what completes "It …". */
export function summaryOf(waiting: Waiting): { title: string; wish: string } {
  if ("task" in waiting) return { title: waiting.task.title, wish: wishIn(waiting.ask) };
  return { title: waiting.run.workflow, wish: `asks: ${withControlsVisible(waiting.ask.question)}` };
}

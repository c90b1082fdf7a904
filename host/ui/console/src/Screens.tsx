// Which screens there are, by the plugins that are loaded.

import type { ReactNode } from "react";

import { Commands } from "./commands/Commands.js";
import { Events } from "./Events.js";
import { useQuery } from "./hooks.js";
import { Attention } from "./inbox/Attention.js";
import { Inbox } from "./inbox/Inbox.js";
import { useWaiting, WaitingContext } from "./inbox/waiting.js";
import { Jobs } from "./jobs/Jobs.js";
import { Logs } from "./logs/Logs.js";
import { Contained, Loaded, MissingPlugin } from "./parts.js";
import { Plugins } from "./plugins/Plugins.js";
import { navigate, useRoute } from "./route.js";
import { Runs } from "./runs/Runs.js";
import { Schedules } from "./Schedules.js";
import { Tasks } from "./tasks/Tasks.js";
import { Terminals } from "./terminals/Terminals.js";
import { Worktrees } from "./worktrees/Worktrees.js";

interface Screen {
  name: string;
  View: (props: { item?: string }) => ReactNode;
  /** It is there if any of these commands is. Each has the standard plugin that brings it. */
  needs?: Record<string, string>;
}

const [TASKS, RUNS] = [{ ListTasks: "tasks" }, { ListWorkflowRuns: "workflows" }];
const SCREENS: Screen[] = [
  { name: "Inbox", View: Inbox, needs: { ...TASKS, ...RUNS } },
  { name: "Tasks", View: Tasks, needs: TASKS },
  { name: "Runs", View: Runs, needs: RUNS },
  { name: "Worktrees", View: Worktrees, needs: { ListWorktrees: "worktrees" } },
  { name: "Terminals", View: Terminals, needs: { ListTerminals: "terminal" } },
  { name: "Commands", View: Commands },
  { name: "Jobs", View: Jobs },
  { name: "Schedules", View: Schedules },
  { name: "Plugins", View: Plugins },
  { name: "Logs", View: Logs },
  { name: "Events", View: Events },
];

export function Screens(props: {
  isConnected: boolean;
  frame: (navigation: ReactNode, main: ReactNode) => ReactNode;
}): ReactNode {
  const query = useQuery(async (client) => new Set((await client.call("Describe")).commands.map(({ name }) => name)));
  const [route, waiting] = [useRoute(), useWaiting()];
  const isThere = ({ needs }: Screen): boolean => !needs || Object.keys(needs).some((name) => query.data?.has(name));
  const shown = query.data ? SCREENS.filter(isThere) : [];
  const current = SCREENS.find(({ name }) => name.toLowerCase() === route.screen) ?? shown.find(({ View }) => View !== Inbox);
  const navigation = (
    <>
      <nav aria-label="Screens">
        {shown.map(({ name }) => (
          <button key={name} aria-current={name === current?.name && "page"} onClick={() => navigate(name.toLowerCase())}>
            {name}
          </button>
        ))}
      </nav>
      <Attention waiting={waiting.data} isConnected={props.isConnected} />
    </>
  );
  const view = (): ReactNode =>
    current && isThere(current) ? (
      <Contained key={current.name}>
        <current.View item={route.item} />
      </Contained>
    ) : (
      <MissingPlugin name={Object.values(current?.needs ?? {}).join(" or ")} />
    );
  return (
    <WaitingContext value={waiting}>{props.frame(navigation, query.data ? view() : <Loaded query={query}>{view}</Loaded>)}</WaitingContext>
  );
}

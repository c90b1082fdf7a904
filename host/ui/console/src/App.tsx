import { useMemo, useSyncExternalStore, type MouseEvent, type ReactNode } from "react";

import { Commands } from "./Commands.js";
import { Events } from "./Events.js";
import { SessionContext } from "./hooks.js";
import type { HostClient } from "./host.js";
import { Jobs } from "./jobs/Jobs.js";
import { Contained, Empty, Sentence } from "./parts.js";
import { Plugins } from "./plugins/Plugins.js";
import { navigate, useRoute } from "./route.js";
import { Attention } from "./tasks/Attention.js";
import { Tasks } from "./tasks/Tasks.js";
import { Terminals } from "./terminals/Terminals.js";
import { Theme } from "./Theme.js";
import { Worktrees } from "./worktrees/Worktrees.js";

const SCREENS: [string, (props: { item?: string }) => ReactNode][] = [
  ["Tasks", Tasks],
  ["Worktrees", Worktrees],
  ["Terminals", Terminals],
  ["Jobs", Jobs],
  ["Plugins", Plugins],
  ["Commands", Commands],
  ["Events", Events],
];
const STATES = {
  connecting: "Connecting",
  connected: "Connected",
  reconnecting: "Reconnecting",
  closed: "Disconnected",
};

/** The first click may have put another button under the pointer, such as the next row's, or the next request's. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target as Element).closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function App({ host }: { host: HostClient }): ReactNode {
  const { state, problem, ready } = useSyncExternalStore(host.watchConnection, () => host.connection);
  const session = useMemo(() => ready && { host, ...ready }, [host, ready]);
  const route = useRoute();
  const [current, Screen] = SCREENS.find(([name]) => name.toLowerCase() === route.screen) ?? ["Tasks", Tasks];
  return (
    <SessionContext value={session}>
      <header className="top">
        <h1>Hotplate</h1>
        <nav aria-label="Screens">
          {SCREENS.map(([name]) => (
            <button key={name} aria-current={name === current && "page"} onClick={() => navigate(name.toLowerCase())}>
              {name}
            </button>
          ))}
        </nav>
        {session && <Attention isConnected={state === "connected"} />}
        <span role="status" aria-label="Connection" className={`state ${state}`}>
          {STATES[state]}
        </span>
        <Theme />
      </header>
      {session && state !== "connected" && (
        <p role="alert" className="banner">
          What you see may be out of date: <Sentence text={problem ?? ""} />.
          {state === "reconnecting" && " Trying again. Until then, nothing that you do here is sent."}
        </p>
      )}
      <main onClickCapture={ignoreSecondClick}>
        {session ? (
          <Contained key={current}>
            <Screen item={route.item} />
          </Contained>
        ) : state === "closed" ? (
          <Empty title="Cannot connect">
            <Sentence text={problem ?? ""} />
          </Empty>
        ) : (
          <Empty title="Connecting">Waiting for the host.</Empty>
        )}
      </main>
    </SessionContext>
  );
}

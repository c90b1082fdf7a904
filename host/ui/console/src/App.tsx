import { useMemo, useSyncExternalStore, type ReactNode } from "react";

import { Commands } from "./Commands.js";
import { Events } from "./Events.js";
import { SessionContext } from "./hooks.js";
import type { HostClient } from "./host.js";
import { Contained, Empty, Sentence } from "./parts.js";
import { Plugins } from "./Plugins.js";
import { navigate, useRoute } from "./route.js";
import { Tasks } from "./tasks/Tasks.js";
import { Terminals } from "./terminals/Terminals.js";
import { Theme } from "./Theme.js";
import { Worktrees } from "./worktrees/Worktrees.js";

const SCREENS: [string, (props: { item?: string }) => ReactNode][] = [
  ["Tasks", Tasks],
  ["Worktrees", Worktrees],
  ["Terminals", Terminals],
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

export function App({ host }: { host: HostClient }): ReactNode {
  const { state, problem, ready } = useSyncExternalStore(host.watchConnection, () => host.connection);
  const session = useMemo(() => ready && { host, ...ready }, [host, ready]);
  const route = useRoute();
  const [current, Screen] = SCREENS.find(([name]) => name.toLowerCase() === route.screen) ?? ["Tasks", Tasks];
  return (
    <>
      <header className="top">
        <h1>Hotplate</h1>
        <nav aria-label="Screens">
          {SCREENS.map(([name]) => (
            <button key={name} aria-current={name === current && "page"} onClick={() => navigate(name.toLowerCase())}>
              {name}
            </button>
          ))}
        </nav>
        <span role="status" aria-label="Connection" className={`state ${state}`}>
          {STATES[state]}
        </span>
        <Theme />
      </header>
      {session && state !== "connected" && (
        <p role="alert" className="banner">
          What you see may be out of date: <Sentence text={problem ?? ""} />.
          {state === "reconnecting" && " Trying again."}
        </p>
      )}
      <main>
        {session ? (
          <SessionContext value={session}>
            <Contained key={current}>
              <Screen item={route.item} />
            </Contained>
          </SessionContext>
        ) : state === "closed" ? (
          <Empty title="Cannot connect">
            <Sentence text={problem ?? ""} />
          </Empty>
        ) : (
          <Empty title="Connecting">Waiting for the host.</Empty>
        )}
      </main>
    </>
  );
}

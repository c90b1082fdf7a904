import { useMemo, useSyncExternalStore, type MouseEvent, type ReactNode } from "react";

import { SessionContext } from "./hooks.js";
import type { HostClient } from "./host.js";
import { Empty, Sentence } from "./parts.js";
import { Screens } from "./Screens.js";
import { Theme } from "./Theme.js";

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
  const frame = (navigation: ReactNode, main: ReactNode): ReactNode => (
    <>
      <header className="top">
        <h1>Hotplate</h1>
        {navigation}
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
      <main onClickCapture={ignoreSecondClick}>{main}</main>
    </>
  );
  if (session) {
    return (
      <SessionContext value={session}>
        <Screens isConnected={state === "connected"} frame={frame} />
      </SessionContext>
    );
  }
  return frame(
    <nav />,
    state === "closed" ? (
      <Empty title="Cannot connect">
        <Sentence text={problem ?? ""} />
      </Empty>
    ) : (
      <Empty title="Connecting">Waiting for the host.</Empty>
    ),
  );
}

// The browser's notifications, for what waits.

import { useEffect, useEffectEvent, useRef, useState, type ReactNode } from "react";

import { summaryOf, type Waiting } from "../../../shared/waiting.js";
import { useKept } from "../kept.js";
import { Check } from "../parts.js";
import { navigate, useRoute } from "../route.js";

/** An editor's tab cannot have them. The extension raises its own. */
const ARE_POSSIBLE = "Notification" in window && window.top === window;
const LONGEST_BODY = 200;

function useMuted(): ReturnType<typeof useKept<boolean>> {
  return useKept("notifications are muted", false);
}

export function NotificationSwitch(): ReactNode {
  const [isMuted, setIsMuted] = useMuted();
  const [permission, setPermission] = useState(ARE_POSSIBLE && Notification.permission);
  const choose = (isWanted: boolean): void => {
    setIsMuted(!isWanted);
    if (isWanted) void Notification.requestPermission().then(setPermission);
  };
  return (
    permission && (
      <div className="notify">
        <Check checked={permission === "granted" && !isMuted} onChange={choose}>
          Notify me when something waits
        </Check>
        {permission === "denied" && <small>The browser blocks this page's notifications.</small>}
      </div>
    )
  );
}

/** Raises one for each new ask that the user is not looking at, and takes it down once that no longer waits. */
export function useNotifications(all: Waiting[] | undefined): void {
  const { screen, item } = useRoute();
  const [isMuted] = useMuted();
  const known = useRef<Map<string, Notification | undefined>>(undefined);
  const raise = useEffectEvent((waiting: Waiting): Notification | undefined => {
    const [home, id] = "task" in waiting ? ["tasks", waiting.task.taskId] : ["runs", waiting.run.runId];
    const isInView = document.hasFocus() && (screen === "inbox" || (screen === home && item === id));
    if (!ARE_POSSIBLE || Notification.permission !== "granted" || isMuted || isInView) return undefined;
    const { title, wish } = summaryOf(waiting);
    try {
      const notification = new Notification(title, { body: `It ${wish}`.slice(0, LONGEST_BODY) });
      notification.onclick = () => {
        window.focus();
        navigate(home, id);
      };
      return notification;
    } catch {
      // A phone's browser may refuse to make one.
      return undefined;
    }
  });
  useEffect(() => {
    if (!all) return;
    const before = known.current;
    // What waited when the page opened is no news.
    const now = new Map(all.map((one) => [one.key, !before || before.has(one.key) ? before?.get(one.key) : raise(one)]));
    before?.forEach((raised, key) => void (!now.has(key) && raised?.close()));
    known.current = now;
  }, [all]);
}

import { useEffect, type ReactNode } from "react";

import { titleFor } from "../../../shared/types.js";
import type { Waiting } from "../../../shared/waiting.js";
import { navigate } from "../route.js";
import { useNotifications } from "./notifications.js";

/** Tells of what waits for someone, on every screen and in the tab's title. */
export function Attention({ waiting, isConnected }: { waiting?: Waiting[]; isConnected: boolean }): ReactNode {
  useNotifications(waiting);
  const count = (isConnected && waiting?.length) || 0;
  useEffect(() => {
    document.title = titleFor(count);
  }, [count]);
  return (
    count > 0 && (
      <button className="attention" onClick={() => navigate("inbox")}>
        {count} waiting
      </button>
    )
  );
}

import { useEffect } from "react";

import type { Query } from "./hooks.js";

/** For what changes without an event. A slow answer is waited for, since a reload would throw it away. No time is no polling. */
export function usePolling({ data, error, reload }: Query<unknown>, betweenMs: number | undefined): void {
  useEffect(() => {
    if (betweenMs === undefined || (data === undefined && error === undefined)) return;
    const timer = setTimeout(reload, betweenMs);
    return () => clearTimeout(timer);
  }, [data, error, reload, betweenMs]);
}

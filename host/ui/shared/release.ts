// The host may have been running since before an upgrade.

import type { Hotplate } from "./types.js";

/** As `REVISION` in sdk/protocol. */
const REVISION = 1;

/** An earlier host would ignore in silence what it does not know, such as a new limit. */
export function refuseEarlierRelease({ ack }: Hotplate): void {
  if ((ack.revision ?? 0) < REVISION) {
    throw new Error("Nothing was sent, because the host is of an earlier release. Restart it.");
  }
}

// The first release's host may still be running after an upgrade.

import type { Hotplate } from "./types.js";

/** That host would ignore a sandbox and caps in silence, and take a queued message for a rejection. */
export async function refuseEarlierRelease(client: Hotplate): Promise<void> {
  const { commands } = await client.call("Describe");
  const sending = commands.find(({ name }) => name === "SendMessage");
  if (sending && !(sending.input as { properties?: { queue?: unknown } } | null)?.properties?.queue) {
    throw new Error("Nothing was sent, because the host is of an earlier release. Restart it.");
  }
}

// Removing a worktree, but only with what the user has been shown.

import { hasCode, type Hotplate, type Output, type Worktree } from "./types.js";

export type Losses = Output<"CheckWorktreeRemoval">;

export const CHANGED = "It has changed since that warning, so it was not removed.";

export function lossesOf(client: Hotplate, { name, repository }: Worktree): Promise<Losses> {
  return client.call("CheckWorktreeRemoval", { name }, { directory: repository });
}

/** Returns the present losses, and removes nothing, if they are no longer the `accepted` ones. */
export async function remove(client: Hotplate, worktree: Worktree, accepted: Losses): Promise<Losses | undefined> {
  const request = { name: worktree.name, force: accepted.needsForce, mark: accepted.mark };
  try {
    await client.call("RemoveWorktree", request, { directory: worktree.repository });
    return undefined;
  } catch (error) {
    const now = hasCode(error, "conflict") && (await lossesOf(client, worktree));
    if (now && now.mark !== accepted.mark) return now;
    throw error;
  }
}

export function wordingOf({ needsForce }: Losses): { warning: string; button: string } {
  return needsForce
    ? { warning: "It can only be removed by force, which cannot be undone.", button: "Discard and remove" }
    : { warning: "The repository has all of its work, but this would be lost.", button: "Remove anyway" };
}

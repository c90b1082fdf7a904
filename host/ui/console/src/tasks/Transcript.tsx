import { useRef, type ReactNode } from "react";
import { flushSync } from "react-dom";

import { isAsk } from "../../../shared/asks.js";
import type { Task } from "../../../shared/types.js";
import { useAction } from "../hooks.js";
import { Contained, Loaded, Problem } from "../parts.js";
import { Entry, Stop } from "./Entry.js";
import { Following } from "./Following.js";
import { piecesOf } from "./pieces.js";
import { useMessages } from "./useMessages.js";

/** Keeps what is on the screen where it is, while `change` adds entries above it. */
function keepingPlace(scroller: HTMLElement, change: () => void): void {
  const anchor = [...scroller.querySelectorAll(".entry:not(:empty)")].at(-1);
  // The last entry may grow at its end, and the first at its start.
  const edge = anchor === scroller.querySelector(".entry:not(:empty)") ? "bottom" : "top";
  const before = anchor?.getBoundingClientRect()[edge] ?? 0;
  flushSync(change);
  if (anchor?.isConnected) scroller.scrollTop += anchor.getBoundingClientRect()[edge] - before;
}

export function Transcript({ task }: { task: Task }): ReactNode {
  const isFollowing = useRef(true);
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef<Following>(null);
  const { messages, hasEarlier, query, loadEarlier } = useMessages(task.taskId, isFollowing);
  const paging = useAction();
  const showEarlier = (): void =>
    paging.run(async () => {
      following.current?.hold();
      const show = await loadEarlier();
      if (scroller.current) keepingPlace(scroller.current, show);
    });
  // A host that was killed could store no mark. The task's next change does. An imported task has no runner.
  const isMarked = messages.some((message) => isAsk(message, "resume_task") && message.ts >= task.updatedAt);
  return (
    <Following ref={following} scroller={scroller} onFollow={(is) => (isFollowing.current = is)}>
      {hasEarlier && <button onClick={showEarlier}>Earlier messages</button>}
      <Problem of={paging.problem} />
      <Loaded query={query}>
        {() => (
          <>
            {piecesOf(messages).map(
              ({ continues, ...piece }, at) =>
                piece.message.ts !== task.pendingAsk?.ts && (
                  <div key={piece.message.ts} className={continues ? "entry continues" : "entry"}>
                    <Contained>
                      <Entry {...piece} isPrompt={at === 0 && !hasEarlier} />
                    </Contained>
                  </div>
                ),
            )}
            {task.status === "interrupted" && task.runner && !isMarked && <Stop why="interrupted" />}
          </>
        )}
      </Loaded>
    </Following>
  );
}

// The part of a task's transcript that the page holds, kept up to date.

import { useRef, useState, type RefObject } from "react";

import type { Message } from "../../../shared/types.js";
import { useHappenings, useQuery, useSession, type Query } from "../hooks.js";

/** In messages and in characters. A task can print far more than a page can hold. */
const MOST_SHOWN = 400;
const LONGEST_SHOWN = 1_000_000;

/** Oldest first. Where both have a message, the later list's stands. */
function merged(...lists: Message[][]): Message[] {
  return [...new Map(lists.flat().map((message) => [message.ts, message])).values()].sort((a, b) => a.ts - b.ts);
}

function latest(messages: Message[]): Message[] {
  let length = 0;
  const cut = messages.findLastIndex(
    ({ text }, at) => at < messages.length - 1 && (length += text.length) > LONGEST_SHOWN,
  );
  return messages.slice(cut + 1).slice(-MOST_SHOWN);
}

export interface Messages {
  messages: Message[];
  hasEarlier: boolean;
  query: Query<true>;
  /** Resolves with the function that shows them. */
  loadEarlier: () => Promise<() => void>;
}

/** Old messages are let go only while the reader `isFollowing` the end. */
export function useMessages(taskId: string, isFollowing: RefObject<boolean>): Messages {
  const { client } = useSession();
  const [shown, setShown] = useState<{ messages: Message[]; hasEarlier: boolean }>({ messages: [], hasEarlier: false });
  const heardWhileLoading = useRef<Message[]>(undefined);
  const query = useQuery(async () => {
    const heard = (heardWhileLoading.current = []);
    const page = await client
      .call("GetMessages", { taskId, reverse: true })
      .finally(() => (heardWhileLoading.current = undefined));
    // Someone who is reading further up keeps their place.
    const [messages, hasEarlier] = [merged(page.messages, heard), Boolean(page.next)];
    setShown((before) => {
      const joins = !isFollowing.current && before.messages.some(({ ts }) => ts === messages[0]?.ts);
      return joins ? { ...before, messages: merged(before.messages, messages) } : { messages, hasEarlier };
    });
    return true as const;
  });
  const take = (message: Message): void => {
    heardWhileLoading.current?.push(message);
    setShown(({ messages, hasEarlier }) => {
      // An update to one that is no longer shown would leave a hole after it.
      if (hasEarlier && message.ts < (messages[0]?.ts ?? 0)) return { messages, hasEarlier };
      const all = merged(messages, [message]);
      const kept = isFollowing.current ? latest(all) : all;
      return { messages: kept, hasEarlier: hasEarlier || kept.length < all.length };
    });
  };
  useHappenings((happening) => {
    if (happening.kind === "gap" || happening.subject !== taskId) return;
    if (happening.eventName === "message") take(happening.payload[0].message);
    if (happening.eventName !== "taskAskSettled") return;
    // The event does not carry the message, which may be a new one: the mark of a stop.
    const settled = client.call("GetMessages", { taskId, cursor: happening.payload[1] - 1, limit: 1 });
    settled.then(({ messages }) => messages.forEach(take), query.reload);
  });
  const loadEarlier = async (): Promise<() => void> => {
    const page = await client.call("GetMessages", { taskId, reverse: true, cursor: shown.messages[0]?.ts });
    return () =>
      setShown((now) =>
        // If the oldest have been let go meanwhile, these would leave a hole.
        now.messages[0]?.ts === shown.messages[0]?.ts
          ? { messages: merged(page.messages, now.messages), hasEarlier: Boolean(page.next) }
          : now,
      );
  };
  return { ...shown, query, loadEarlier };
}

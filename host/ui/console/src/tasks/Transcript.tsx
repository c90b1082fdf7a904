import { useLayoutEffect, useRef, useState, type ReactNode, type UIEvent } from "react";

import type { Message } from "../../../shared/types.js";
import { useAction, useHappenings, useQuery, useSession } from "../hooks.js";
import { Contained, Loaded, Problem } from "../parts.js";
import { Entry } from "./Entry.js";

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

export function Transcript({ taskId, waitingTs }: { taskId: string; waitingTs?: number }): ReactNode {
  const { client } = useSession();
  const [shown, setShown] = useState<{ messages: Message[]; hasEarlier: boolean }>({ messages: [], hasEarlier: false });
  const [isFollowing, heardWhileLoading, scroller] = [
    useRef(true),
    useRef<Message[]>(undefined),
    useRef<HTMLDivElement>(null),
  ];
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
    return true;
  });
  useHappenings((happening) => {
    if (happening.eventName !== "message" || happening.subject !== taskId) return;
    const [{ message }] = happening.payload;
    heardWhileLoading.current?.push(message);
    setShown(({ messages, hasEarlier }) => {
      // An update to one that is no longer shown would leave a hole after it.
      if (hasEarlier && message.ts < (messages[0]?.ts ?? 0)) return { messages, hasEarlier };
      const all = merged(messages, [message]);
      const kept = isFollowing.current ? latest(all) : all;
      return { messages: kept, hasEarlier: hasEarlier || kept.length < all.length };
    });
  });
  const paging = useAction();
  const showEarlier = (): void =>
    paging.run(async () => {
      isFollowing.current = false;
      const page = await client.call("GetMessages", { taskId, reverse: true, cursor: shown.messages[0]?.ts });
      setShown(({ messages }) => ({ messages: merged(page.messages, messages), hasEarlier: Boolean(page.next) }));
    });
  useLayoutEffect(() => {
    if (isFollowing.current) scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  });
  const onScroll = ({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: UIEvent): void => {
    isFollowing.current = scrollHeight - scrollTop - clientHeight < 40;
  };
  return (
    <div ref={scroller} role="log" aria-label="Transcript" tabIndex={0} className="transcript" onScroll={onScroll}>
      {shown.hasEarlier && <button onClick={showEarlier}>Earlier messages</button>}
      <Problem of={paging.problem} />
      <Loaded query={query}>
        {() =>
          shown.messages.map((message, at, all) => {
            const isPrompt = at === 0 && !shown.hasEarlier;
            const isRepeat = repeats(message, all[at - 1]);
            return (
              message.ts !== waitingTs && (
                <Contained key={message.ts}>
                  <Entry message={message} isPrompt={isPrompt} isRepeat={isRepeat} />
                </Contained>
              )
            );
          })
        }
      </Loaded>
    </div>
  );
}

/** A turn's result is mostly the end of what it has just shown, and each resume asks again whether to resume. */
function repeats(message: Message, last?: Message): boolean {
  if (message.type === "ask") return last?.type === "ask" && last.ask === message.ask;
  if (message.say !== "completion_result") return false;
  if (last?.type === "say" && last.say === "command_output")
    return message.text.endsWith(last.text) || last.text.includes(message.text);
  return message.text.trim() === "" || last?.text.trim() === message.text.trim();
}

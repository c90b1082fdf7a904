import { fromJson } from "hotplate-client";
import { useEffect, useState, type ReactNode } from "react";

import { Code } from "./code/Code.js";
import { Json } from "./code/Json.js";
import { useSession } from "./hooks.js";
import type { FeedEntry } from "./host.js";
import { useKept } from "./kept.js";
import { Empty } from "./parts.js";

const BETWEEN_UPDATES_MS = 200;

const searchable = new WeakMap<FeedEntry, string>();

/** The payload both as it is shown, in JSON, and with its strings as they were written. */
function textOf(entry: FeedEntry): string {
  const { name, about, payload } = entry;
  const unescaped = (): string =>
    payload.replace(/\\(?:u[\da-f]{4}|["\\bfnrt])/g, (escape) => JSON.parse(`"${escape}"`) as string);
  const text = searchable.get(entry) ?? `${name} ${about} ${payload} ${unescaped()}`.toLowerCase();
  searchable.set(entry, text);
  return text;
}

function wordsIn(text: string): string[] {
  return text.toLowerCase().split(/\s+/).filter(Boolean);
}

export function Events(): ReactNode {
  const { host } = useSession();
  const [entries, setEntries] = useState(() => [...host.feed]);
  const [wanted, setWanted] = useKept("events.wanted", "");
  const [hidden, setHidden] = useKept("events.hidden", "");
  const [isPaused, setIsPaused] = useState(false);
  useEffect(() => {
    if (isPaused) return;
    const update = (): void => setEntries((before) => (before[0] === host.feed[0] ? before : [...host.feed]));
    const timer = setInterval(update, BETWEEN_UPDATES_MS);
    return () => clearInterval(timer);
  }, [host, isPaused]);
  const [wantedWords, hiddenWords] = [wordsIn(wanted), wordsIn(hidden)];
  const shown = entries.filter((entry) => {
    const has = (word: string): boolean => textOf(entry).includes(word);
    return entry.name === undefined || (wantedWords.every(has) && !hiddenWords.some(has));
  });
  return (
    <section>
      <header>
        <h2>Events</h2>
        <Words label="Show" hint="those with all of these words" value={wanted} onChange={setWanted} />
        <Words label="Hide" hint="those with any of these words" value={hidden} onChange={setHidden} />
        <button onClick={() => setIsPaused(!isPaused)}>{isPaused ? "Follow" : "Pause"}</button>
      </header>
      {shown.length === 0 ? (
        <Empty title={entries.length ? "Nothing matches" : "No events yet"}>
          This shows the latest 1,000 since the page was opened, and the first 20,000 characters of each.
        </Empty>
      ) : (
        <ol aria-label="Events" className="scroller feed">
          {shown.map((entry) => (
            <li key={entry.key}>
              {entry.name ? <Row entry={entry} /> : <p className="divider">Events were missed here</p>}
            </li>
          ))}
        </ol>
      )}
    </section>
  );
}

function Words(props: { label: string; hint: string; value: string; onChange: (value: string) => void }): ReactNode {
  const { label, hint, value, onChange } = props;
  return (
    <label className="words">
      {label}
      <input type="search" placeholder={hint} value={value} onChange={({ target }) => onChange(target.value)} />
    </label>
  );
}

function Row({ entry: { time, name, about, payload } }: { entry: FeedEntry }): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary>
        <time>{time.toLocaleTimeString(undefined, { hour12: false })}</time>
        <strong>{name}</strong>
        <code>{payload.slice(0, 300)}</code>
      </summary>
      {isOpen && (
        <>
          <p className="hint">{about}</p>
          {payload.endsWith("…") ? (
            <Code language="json" text={payload} />
          ) : (
            <Json value={fromJson(payload)} />
          )}
        </>
      )}
    </details>
  );
}

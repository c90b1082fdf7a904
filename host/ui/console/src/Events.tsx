import { useEffect, useState, type ReactNode } from "react";

import { useSession } from "./hooks.js";
import type { FeedEntry } from "./host.js";
import { Empty } from "./parts.js";

const BETWEEN_UPDATES_MS = 200;

/** Every word must be in it, and none of those that start with `-`. */
function matches({ name, about, payload }: FeedEntry, filter: string): boolean {
  const text = `${name} ${about} ${payload}`.toLowerCase();
  const words = filter.toLowerCase().split(/\s+/);
  return (
    name === undefined ||
    words.every((word) => (/^-./.test(word) ? !text.includes(word.slice(1)) : text.includes(word)))
  );
}

export function Events(): ReactNode {
  const { host } = useSession();
  const [entries, setEntries] = useState(() => [...host.feed]);
  const [filter, setFilter] = useState("");
  const [isPaused, setIsPaused] = useState(false);
  useEffect(() => {
    if (isPaused) return;
    const update = (): void => setEntries((before) => (before[0] === host.feed[0] ? before : [...host.feed]));
    const timer = setInterval(update, BETWEEN_UPDATES_MS);
    return () => clearInterval(timer);
  }, [host, isPaused]);
  const shown = entries.filter((entry) => matches(entry, filter));
  return (
    <section>
      <header>
        <h2>Events</h2>
        <input
          type="search"
          aria-label="Filter events"
          placeholder="Filter by name, subject, directory or payload; -word leaves out"
          value={filter}
          onChange={({ target }) => setFilter(target.value)}
        />
        <button onClick={() => setIsPaused(!isPaused)}>{isPaused ? "Follow" : "Pause"}</button>
      </header>
      {shown.length === 0 ? (
        <Empty title={entries.length ? "Nothing matches" : "No events yet"}>
          This shows the latest 1,000 since the page was opened.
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
          <pre className="output">{payload.endsWith("…") ? payload : JSON.stringify(JSON.parse(payload), null, 2)}</pre>
        </>
      )}
    </details>
  );
}

// The latest lines of the log or of the audit trail, newest first.

import { useState, type ReactNode } from "react";

import type { Hotplate } from "../../../shared/types.js";
import { useQuery } from "../hooks.js";
import { Empty, Loaded, TableHead } from "../parts.js";
import { usePolling } from "../polling.js";
import { Time } from "../Time.js";

const LINES_AT_A_TIME = 200;
const BETWEEN_LOOKS_MS = 1000;

export function Journal<Entry extends { time: number }>(props: {
  title: string;
  /** Its controls. */
  children?: ReactNode;
  /** Changes with what they choose. */
  filter: string;
  read: (client: Hotplate, limit: number) => Promise<{ entries: Entry[]; gaps?: string[] }>;
  /** After the time. */
  columns: string[];
  cellsOf: (entry: Entry) => ReactNode[];
}): ReactNode {
  const [limit, setLimit] = useState(LINES_AT_A_TIME);
  const [isPaused, setIsPaused] = useState(false);
  const query = useQuery((client) => props.read(client, limit), { key: `${limit} ${props.filter}` });
  usePolling(query, isPaused ? undefined : BETWEEN_LOOKS_MS);
  return (
    <>
      <header>
        <h2>{props.title}</h2>
        <div className="filters">{props.children}</div>
        <button onClick={() => setIsPaused(!isPaused)}>{isPaused ? "Follow" : "Pause"}</button>
      </header>
      <Loaded query={query}>
        {({ entries, gaps = [] }) =>
          entries.length === 0 ? (
            <Empty title="No lines">The host keeps the latest, up to a size.</Empty>
          ) : (
            // New lines must not push away those that someone has scrolled down to.
            <div className="scroller" onScroll={({ currentTarget }) => setIsPaused(currentTarget.scrollTop > 0)}>
              {gaps.map((gap) => (
                <p key={gap} className="warning">
                  {gap}
                </p>
              ))}
              <table aria-label={props.title} className="listing">
                <TableHead columns={["Time", ...props.columns]} />
                <tbody>
                  {entries.toReversed().map((entry, at) => (
                    <tr key={at}>
                      <td>
                        <Time at={entry.time} withSeconds />
                      </td>
                      {props.cellsOf(entry).map((cell, column) => (
                        <td key={column}>{cell}</td>
                      ))}
                    </tr>
                  ))}
                </tbody>
              </table>
              {entries.length >= limit && <button onClick={() => setLimit(limit + LINES_AT_A_TIME)}>Older lines</button>}
            </div>
          )
        }
      </Loaded>
    </>
  );
}

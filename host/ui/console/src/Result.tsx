// A value from a plugin, as a table, a text or a picture. Nothing in it is ever read as HTML.

import { toJson } from "hotplate-client";
import type { ReactNode } from "react";

import { Json } from "./code/Json.js";
import { useKept } from "./kept.js";
import { TableHead } from "./parts.js";
import { asPrinted } from "./printed.js";

const MOST_ROWS = 500;
const MOST_COLUMNS = 24;
/** Tables within tables, below which a value is shown as JSON. */
const DEEPEST = 3;
/** In characters. */
const LONGEST_TEXT = 200_000;
const LONGEST_CELL = 2000;
const PICTURES = /^image\/(png|jpe?g|gif|webp|avif|svg\+xml)$/i;

type Fields = Record<string, unknown>;

interface Media {
  base64: string;
  mimeType: string;
  name?: string | null;
}

const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null && !Array.isArray(value);

/** As `Media` in sdk/protocol, it has these fields and no others. */
function mediaIn(value: unknown): Media | undefined {
  if (!isObject(value)) return undefined;
  const { base64, mimeType, name, ...others } = value;
  const isMedia = typeof base64 === "string" && typeof mimeType === "string" && Object.keys(others).length === 0;
  return isMedia ? { base64, mimeType, name: typeof name === "string" ? name : undefined } : undefined;
}

function Attachment({ base64, mimeType, name }: Media): ReactNode {
  return (
    <figure>
      {PICTURES.test(mimeType) && <img src={`data:${mimeType};base64,${base64}`} alt={name ?? "A picture"} />}
      <figcaption>
        {/* Not under its own type, which a browser might open as a page. */}
        <a download={name ?? "result"} href={`data:application/octet-stream;base64,${base64}`}>
          Save {name ?? "it"}
        </a>{" "}
        <span className="hint">{mimeType}</span>
      </figcaption>
    </figure>
  );
}

function cut(text: string, longest: number): string {
  return text.length > longest ? `${text.slice(0, longest)}… and ${(text.length - longest).toLocaleString()} more characters` : text;
}

function Table({ columns, rows, count }: { columns?: string[]; rows: ReactNode[]; count: number }): ReactNode {
  return (
    <table>
      {count > rows.length && <caption>{`The first ${rows.length} of ${count.toLocaleString()}`}</caption>}
      {columns && <TableHead columns={columns} />}
      <tbody>{rows}</tbody>
    </table>
  );
}

function Value({ value, depth }: { value: unknown; depth: number }): ReactNode {
  const media = mediaIn(value);
  if (media) return <Attachment {...media} />;
  if (value === undefined) return null;
  if (typeof value === "string") {
    return depth === 0 ? <pre className="output">{cut(asPrinted(value), LONGEST_TEXT)}</pre> : cut(value, LONGEST_CELL);
  }
  const entries = typeof value === "object" && value !== null ? Object.entries(value) : [];
  if (entries.length === 0 || depth >= DEEPEST) return <code>{cut(toJson(value), depth === 0 ? LONGEST_TEXT : LONGEST_CELL)}</code>;
  // Or tables within a long table would be more than a page can hold.
  const shown = entries.slice(0, depth < 2 ? MOST_ROWS : MOST_COLUMNS);
  const cell = (key: string, content: unknown): ReactNode => (
    <td key={key}>
      <Value value={content} depth={depth + 1} />
    </td>
  );
  const records = Array.isArray(value) && shown.every(([, item]) => isObject(item) && !mediaIn(item));
  const columns = records ? [...new Set(shown.flatMap(([, item]) => Object.keys(item as Fields)))] : [];
  if (columns.length > 0 && columns.length <= MOST_COLUMNS) {
    const rows = shown.map(([at, item]) => {
      const own = new Map(Object.entries(item as Fields));
      return <tr key={at}>{columns.map((column) => cell(column, own.get(column)))}</tr>;
    });
    return <Table columns={columns} rows={rows} count={entries.length} />;
  }
  const rows = shown.map(([key, item]) => (
    <tr key={key}>
      {!Array.isArray(value) && <th scope="row">{key}</th>}
      {cell(key, item)}
    </tr>
  ));
  return <Table rows={rows} count={entries.length} />;
}

export function Result({ label, value }: { label: string; value: unknown }): ReactNode {
  const [asJson, setAsJson] = useKept("results as JSON", false);
  return (
    <div className="value">
      <p className="buttons">
        <strong>{label}</strong>
        <button type="button" className="link" onClick={() => setAsJson(!asJson)}>
          {asJson ? "Show it plainly" : "Show JSON"}
        </button>
      </p>
      <div role="region" aria-label={label} tabIndex={0}>
        {asJson ? <Json value={value} /> : <Value value={value} depth={0} />}
      </div>
    </div>
  );
}

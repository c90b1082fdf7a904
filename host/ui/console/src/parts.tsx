// Pieces that every screen uses.

import { Component, Fragment, useContext, useEffect, useId, useState, type KeyboardEvent, type ReactNode } from "react";

import { hasCode, messageOf } from "../../shared/types.js";
import { ID, plainly, shortId } from "../../shared/wording.js";
import { whenFocusIsLost } from "./focus.js";
import { SessionContext, type Query, type Setup } from "./hooks.js";
import { NotConnected } from "./host.js";
import { useKept } from "./kept.js";
import { asPrinted } from "./printed.js";
import { onNavigate } from "./route.js";

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** By its title, if it is a task's that can be read. An id that may be the user's own stays whole. */
function Named({ id, before = "" }: { id: string; before?: string }): ReactNode {
  const client = useContext(SessionContext)?.client;
  const [title, setTitle] = useState<string>();
  useEffect(() => {
    client?.call("GetTask", { taskId: id }).then(({ title }) => setTitle(title.split("\n")[0]?.slice(0, 60)), () => {});
  }, [client, id]);
  return <span title={id}>{title ? `“${title}”` : /\b(task|run) $/i.test(before) ? shortId(id) : id}</span>;
}

/** The host's own messages and descriptions mark names with backticks. */
export function Sentence({ text }: { text: string }): ReactNode {
  const marked = (words: string): ReactNode =>
    words.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
  // An id within a command line must stay as it is, to be copied.
  const inCode = (parts: string[], at: number): boolean => parts.slice(0, at).join("").split("`").length % 2 === 0;
  const parts = plainly(text).split(ID);
  if (parts.some((_, at) => at % 2 && inCode(parts, at))) return marked(plainly(text));
  return parts.map((part, at) => (at % 2 ? <Named key={`${at} ${part}`} id={part} before={parts[at - 1]} /> : <Fragment key={at}>{marked(part)}</Fragment>));
}

export function Problem({ of }: { of?: unknown }): ReactNode {
  if (of === undefined) return null;
  return (
    <p role="alert" className="problem">
      <Sentence text={messageOf(of)} />
    </p>
  );
}

/** `value` is empty for all of them. */
export function StatusFilter(props: { statuses: string[]; value: string; onChange: (status: string) => void }): ReactNode {
  return (
    <select aria-label="Show only" value={props.value} onChange={({ target }) => props.onChange(target.value)}>
      <option value="">All</option>
      {props.statuses.map((one) => (
        <option key={one}>{one}</option>
      ))}
    </select>
  );
}

export function MissingPlugin({ name }: { name: string }): ReactNode {
  return (
    <Empty title={`The ${name} plugin is not loaded`}>
      If it failed, the Plugins screen says why. Otherwise, add it with <code>hotplate plugin add {name}</code>.
    </Empty>
  );
}

/** Shows a query's data, or why there is none. `plugin` is the one that has its command. */
export function Loaded<T>(props: { query: Query<T>; plugin?: string; children: (data: T) => ReactNode }): ReactNode {
  const { data, error, reload } = props.query;
  if (props.plugin && hasCode(error, "unknown_command")) return <MissingPlugin name={props.plugin} />;
  // The banner says that, and it is loaded again when the host returns.
  const isOnlyStale = error instanceof NotConnected && data !== undefined;
  return (
    <>
      {error !== undefined && !isOnlyStale && (
        <p role="alert" className="problem">
          <Sentence text={messageOf(error)} /> <button onClick={reload}>Try again</button>
        </p>
      )}
      {data === undefined ? error === undefined && <p className="loading">Loading…</p> : props.children(data)}
    </>
  );
}

/** Keeps a failure to render, as of something that a plugin sent, from blanking the page. */
export class Contained extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    const { error } = this.state;
    return error === undefined ? this.props.children : <Problem of={`This cannot be shown: ${messageOf(error)}`} />;
  }
}

export interface Row {
  id: string;
  group: string;
  title: string;
  note?: ReactNode;
}

function moveByArrow(event: KeyboardEvent<HTMLElement>): void {
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("summary, [open] > button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
}

/** A row that moves to another group is made anew. */
const keepFocusOnRow = whenFocusIsLost((list, lost) =>
  [...list.querySelectorAll("button")].find(({ value }) => value === lost.getAttribute("value")),
);

/** One stop for Tab; the arrow keys move within it. On a narrow screen it is shown in place of what it picks. */
export function Picker(props: {
  label: string;
  rows: Row[];
  chosen?: string;
  onChoose: (id: string) => void;
  /** In place of "No …". */
  whenEmpty?: string;
  /** Whether a group may have rows that have not been loaded. */
  mayHaveMore?: (group: string) => boolean;
  /** Follows the rows. */
  children?: ReactNode;
}): ReactNode {
  const { label, rows, chosen, onChoose } = props;
  const [isShown, setIsShown] = useState(chosen === undefined && rows.length > 0);
  useEffect(() => onNavigate(() => setIsShown(false)), []);
  const [folded, setFolded] = useKept<string[]>(`folded ${label}`, []);
  const fold = (group: string, isFolded: boolean): void =>
    setFolded((before) => [...before.filter((other) => other !== group), ...(isFolded ? [group] : [])]);
  const tabStop = rows.find(({ id }) => id === chosen) ?? rows[0];
  return (
    <>
      <button className="list-toggle" aria-expanded={isShown} onClick={() => setIsShown(!isShown)}>
        {isShown ? "Hide the list" : "Show the list"}
      </button>
      {rows.length === 0 ? (
        <p className="hint">{props.whenEmpty ?? `No ${label.toLowerCase()}.`}</p>
      ) : (
        <nav ref={keepFocusOnRow} aria-label={label} className="picker" onKeyDown={moveByArrow}>
          {[...Map.groupBy(rows, ({ group }) => group)].map(([group, members]) => (
            <details
              key={group}
              open={!folded.includes(group)}
              onToggle={({ currentTarget }) => fold(group, !currentTarget.open)}
            >
              <summary title={group} tabIndex={group === tabStop?.group && folded.includes(group) ? 0 : -1}>
                <h3>
                  <bdi>{group}</bdi>
                </h3>
                <span className="count">
                  {members.length}
                  {props.mayHaveMore?.(group) && "+"}
                </span>
              </summary>
              {members.map((row) => (
                <button
                  key={row.id}
                  value={row.id}
                  tabIndex={row === tabStop ? 0 : -1}
                  aria-current={row.id === chosen}
                  onClick={() => onChoose(row.id)}
                >
                  <span className="title">{row.title}</span>
                  {row.note && <span className="note">{row.note}</span>}
                </button>
              ))}
            </details>
          ))}
          {props.children}
        </nav>
      )}
    </>
  );
}

export function Labelled(props: { label: string; hint?: string; children: (id: string) => ReactNode }): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      {props.children(id)}
      {props.hint && (
        <small>
          <Sentence text={props.hint} />
        </small>
      )}
    </div>
  );
}

export function TextField(props: {
  label: string;
  hint?: string;
  value: string;
  onChange: (value: string) => void;
}): ReactNode {
  return (
    <Labelled label={props.label} hint={props.hint}>
      {(id) => (
        <input id={id} spellCheck={false} value={props.value} onChange={({ target }) => props.onChange(target.value)} />
      )}
    </Labelled>
  );
}

export function Check(props: {
  /** For a screen reader, where the words beside it do not say enough. */
  label?: string;
  checked: boolean;
  onChange: (checked: boolean) => void;
  children: ReactNode;
}): ReactNode {
  return (
    <label className="check">
      <input type="checkbox" aria-label={props.label} checked={props.checked} onChange={({ target }) => props.onChange(target.checked)} />
      {props.children}
    </label>
  );
}

export function TableHead({ columns }: { columns: string[] }): ReactNode {
  return (
    <thead>
      <tr>
        {columns.map((column) => (
          <th key={column}>{column}</th>
        ))}
      </tr>
    </thead>
  );
}

export function Status({ of }: { of: string }): ReactNode {
  return <span className={`state ${of}`}>{of}</span>;
}

export function ProgramOutput({ text, label }: { text: string; label?: string }): ReactNode {
  const plain = asPrinted(text);
  return (
    plain && (
      <pre className="output" aria-label={label} role={label && "log"}>
        {plain}
      </pre>
    )
  );
}

function submitOnCtrlEnter(event: KeyboardEvent<HTMLFormElement>): void {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
}

export function Form(props: { className?: string; onSubmit: () => void; children: ReactNode }): ReactNode {
  return (
    <form
      className={props.className ?? "sheet"}
      onKeyDown={submitOnCtrlEnter}
      onSubmit={(event) => {
        event.preventDefault();
        props.onSubmit();
      }}
    >
      {props.children}
    </form>
  );
}

function scrollIntoView(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

/** The end of a form whose submission may run a setup script. */
export function SetupControls({ label, setup }: { label: string; setup: Setup }): ReactNode {
  return (
    <>
      <div className="buttons">
        <button className="primary" aria-disabled={setup.isBusy}>
          {label}
        </button>
        {setup.isBusy && (
          <button type="button" onClick={setup.stop}>
            Stop
          </button>
        )}
      </div>
      {setup.problem && (
        <div ref={scrollIntoView}>
          <Problem of={setup.problem} />
        </div>
      )}
      <ProgramOutput label="Setup" text={setup.output} />
    </>
  );
}

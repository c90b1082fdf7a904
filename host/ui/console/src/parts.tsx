// Pieces that every screen uses.

import { HotplateError } from "hotplate-client";
import { Component, Fragment, useId, type KeyboardEvent, type ReactNode } from "react";

import { messageOf } from "../../shared/types.js";
import type { Query, Setup } from "./hooks.js";

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** The host's own messages and descriptions mark names with backticks. */
export function Sentence({ text }: { text: string }): ReactNode {
  return text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Problem({ of }: { of?: unknown }): ReactNode {
  if (of === undefined) return null;
  return (
    <p role="alert" className="problem">
      <Sentence text={messageOf(of)} />
    </p>
  );
}

/** Shows a query's data, or why there is none. `plugin` is the one that has its command. */
export function Loaded<T>(props: { query: Query<T>; plugin?: string; children: (data: T) => ReactNode }): ReactNode {
  const { data, error, reload } = props.query;
  if (props.plugin && error instanceof HotplateError && error.code === "unknown_command") {
    return (
      <Empty title={`The ${props.plugin} plugin is not loaded`}>
        If it failed, the Plugins screen says why. Otherwise, add it with{" "}
        <code>hotplate plugin add {props.plugin}</code>.
      </Empty>
    );
  }
  return (
    <>
      {error !== undefined && (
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

function moveByArrow({ key, currentTarget, target }: KeyboardEvent<HTMLElement>): void {
  const rows = [...currentTarget.querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step) rows[rows.indexOf(target as HTMLButtonElement) + step]?.focus();
}

/** One stop for Tab; the arrow keys move within it. */
export function Picker(props: {
  label: string;
  rows: Row[];
  chosen?: string;
  onChoose: (id: string) => void;
}): ReactNode {
  const { label, rows, chosen, onChoose } = props;
  const tabStop = rows.find(({ id }) => id === chosen) ?? rows[0];
  if (rows.length === 0) return <p className="hint">No {label.toLowerCase()}.</p>;
  return (
    <nav aria-label={label} className="picker" onKeyDown={moveByArrow}>
      {[...Map.groupBy(rows, ({ group }) => group)].map(([group, members]) => (
        <Fragment key={group}>
          <h3 title={group}>
            <bdi>{group}</bdi>
          </h3>
          {members.map((row) => (
            <button
              key={row.id}
              tabIndex={row === tabStop ? 0 : -1}
              aria-current={row.id === chosen}
              onClick={() => onChoose(row.id)}
            >
              <span className="title">{row.title}</span>
              {row.note && <span className="note">{row.note}</span>}
            </button>
          ))}
        </Fragment>
      ))}
    </nav>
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

export function Status({ of }: { of: string }): ReactNode {
  return <span className={`state ${of}`}>{of}</span>;
}

/** A program's output, without the escape sequences that only a terminal would understand. */
export function ProgramOutput({ text, label }: { text: string; label?: string }): ReactNode {
  // eslint-disable-next-line no-control-regex
  const plain = text.replace(/\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g, "");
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
      <Problem of={setup.problem} />
      <ProgramOutput label="Setup" text={setup.output} />
    </>
  );
}

// The controls for one field of a command's data, and for all that is within it.

import type { ReactNode } from "react";

import { hintOf, partOf, pathOf, type Draft, type Field, type Parts } from "../../../shared/schema.js";
import { Check, Labelled, Sentence } from "../parts.js";

interface Props<Kind = Field> {
  field: Kind;
  /** Also its label. Empty for the whole of the data. */
  path: string;
  draft: Draft;
  onChange: (draft: Draft) => void;
}

type WithMembers = Extract<Field, { members: unknown }>;
type WithItems = Extract<Field, { item: unknown }>;

export function Fields(props: Props): ReactNode {
  const { field, path, draft, onChange } = props;
  const [name, isNull] = [path || "data", draft === null && field.mayBeNull];
  const nullSwitch = field.mayBeNull && (
    <Check label={`${name} is null`} checked={isNull} onChange={(is) => onChange(is ? null : undefined)}>
      null
    </Check>
  );
  if (!("members" in field || "item" in field)) {
    return (
      <Labelled label={name} hint={hintOf(field)}>
        {(id) => (
          <div className="buttons">
            <Control {...props} id={id} isNull={isNull} />
            {nullSwitch}
          </div>
        )}
      </Labelled>
    );
  }
  if (path === "" && field.kind === "object") return <Members {...props} field={field} />;
  const isGiven = Array.isArray(draft);
  return (
    <fieldset>
      <legend>{name}</legend>
      <small>
        <Sentence text={hintOf(field)} />
      </small>
      {isNull ? undefined : "item" in field ? (
        <Items {...props} field={field} />
      ) : field.kind === "union" ? (
        <Alternatives {...props} field={field} />
      ) : (
        (isGiven || (field.isRequired && !field.mayBeNull)) && <Members {...props} field={field} />
      )}
      <div className="buttons">
        {!isNull && "item" in field && (
          <button type="button" aria-label={`Add to ${name}`} onClick={() => onChange([...partsIn(draft), { key: "" }])}>
            Add
          </button>
        )}
        {!isNull && !isGiven && (field.kind === "object" || field.kind === "tuple") && (!field.isRequired || field.mayBeNull) && (
          <button type="button" aria-label={`Fill in ${name}`} onClick={() => onChange([])}>
            Fill in
          </button>
        )}
        {isGiven && !field.isRequired && (
          <button type="button" aria-label={`Leave out ${name}`} onClick={() => onChange(undefined)}>
            Leave out
          </button>
        )}
        {nullSwitch}
      </div>
    </fieldset>
  );
}

const partsIn = (draft: Draft): Parts => (Array.isArray(draft) ? draft : []);

function Control({ field, draft, onChange, id, isNull }: Props & { id: string; isNull: boolean }): ReactNode {
  const bound = {
    id,
    disabled: isNull,
    value: typeof draft === "string" ? draft : "",
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value),
  };
  if (field.kind === "number") return <input inputMode="decimal" placeholder={field.usual} {...bound} />;
  if (field.kind !== "choice") {
    return <textarea rows={1} spellCheck={false} className="growing" placeholder={field.usual} {...bound} />;
  }
  const isSettled = field.isRequired && field.choices.size === 1;
  return (
    <select {...bound}>
      {!isSettled && <option value="">{field.usual && `(${field.usual})`}</option>}
      {optionsOf([...field.choices.keys()])}
    </select>
  );
}

/** Without a `value`, a browser would tidy a label's spaces. */
function optionsOf(labels: string[]): ReactNode {
  return labels.map((label) => (
    <option key={label} value={label}>
      {label}
    </option>
  ));
}

function Members({ field, path, draft, onChange }: Props<WithMembers>): ReactNode {
  return [...field.members()].map(([key, member]) => (
    <Fields
      key={key}
      field={member}
      path={pathOf(path, field, key)}
      draft={partOf(draft, key)}
      onChange={(part) => onChange([...partsIn(draft).filter((other) => other.key !== key), { key, draft: part }])}
    />
  ));
}

function Alternatives({ field, path, draft, onChange }: Props<WithMembers>): ReactNode {
  const [members, { key = "", draft: part } = {}] = [field.members(), partsIn(draft)[0]];
  const chosen = members.get(key);
  return (
    <>
      <select
        aria-label={`Form of ${path || "data"}`}
        value={key}
        onChange={({ target }) => onChange(target.value ? [{ key: target.value }] : undefined)}
      >
        {optionsOf(["", ...members.keys()])}
      </select>
      {chosen && <Fields field={chosen} path={path} draft={part} onChange={(draft) => onChange([{ key, draft }])} />}
    </>
  );
}

function Items({ field, path, draft, onChange }: Props<WithItems>): ReactNode {
  const parts = partsIn(draft);
  return parts.map((part, at) => {
    const own = pathOf(path, field, field.kind === "list" ? at : part.key || "…");
    const change = (changed: Partial<Parts[number]>): void => onChange(parts.with(at, { ...part, ...changed }));
    return (
      <div key={at} className="item">
        <div>
          {field.kind === "map" && (
            <input
              aria-label={`Name ${at + 1} in ${path || "data"}`}
              placeholder="Name"
              spellCheck={false}
              value={part.key}
              onChange={({ target }) => change({ key: target.value })}
            />
          )}
          <Fields field={field.item()} path={own} draft={part.draft} onChange={(draft) => change({ draft })} />
        </div>
        <button type="button" aria-label={`Remove ${own}`} onClick={() => onChange(parts.toSpliced(at, 1))}>
          Remove
        </button>
      </div>
    );
  });
}

import { toJson, type Api } from "hotplate-client";
import { useEffect, useRef, useState, type ReactNode } from "react";

import { dataOf, fieldsOf, type Field } from "../../shared/schema.js";
import type { CommandInfo } from "../../shared/types.js";
import { Json } from "./code/Json.js";
import { useAction, useQuery, useSession } from "./hooks.js";
import { useKept } from "./kept.js";
import { Empty, Form, Labelled, Loaded, Picker, Problem, ProgramOutput, Sentence, TextField } from "./parts.js";
import { navigate } from "./route.js";

/** In characters. */
const LONGEST_SHOWN = 200_000;

export function Commands({ item }: { item?: string }): ReactNode {
  const query = useQuery((client) => client.call("Describe"));
  const [filter, setFilter] = useKept("commands.filter", "");
  return (
    <Loaded query={query}>
      {({ commands }) => {
        const callable = commands.filter(({ internal }) => !internal);
        const chosen = callable.find(({ name }) => name === item);
        const rows = callable
          .map(({ name, plugin }) => ({ id: name, title: name, group: plugin ?? "host" }))
          .filter(({ id, group }) => `${group} ${id}`.toLowerCase().includes(filter.toLowerCase()));
        return (
          <div className="split">
            <aside>
              <input
                type="search"
                aria-label="Filter commands"
                placeholder="Filter"
                value={filter}
                onChange={({ target }) => setFilter(target.value)}
              />
              <Picker label="Commands" rows={rows} chosen={item} onChoose={(name) => navigate("commands", name)} />
            </aside>
            <section>
              {chosen ? (
                <CommandForm key={chosen.name} command={chosen} />
              ) : (
                <Empty title={item ? `${item} is not loaded` : "Choose a command"}>
                  Each has a form, made from its schema.
                </Empty>
              )}
            </section>
          </div>
        );
      }}
    </Loaded>
  );
}

function CommandForm({ command: { name, description, input, effect } }: { command: CommandInfo }): ReactNode {
  const session = useSession();
  const [directory, setDirectory] = useState(session.directory);
  const [texts, setTexts] = useState(new Map<string | undefined, string>());
  const [progress, setProgress] = useState("");
  const [result, setResult] = useState<{ value: unknown }>();
  const [isAsking, setIsAsking] = useState(false);
  const [calling, stopper] = [useAction(), useRef<AbortController>(undefined)];
  const stop = (): void => stopper.current?.abort(new Error("Cancelled."));
  // Nobody would be left to cancel one that streams for ever.
  useEffect(() => () => stopper.current?.abort(), [stopper]);
  const outcome = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (result || calling.problem) outcome.current?.scrollIntoView({ block: "nearest" });
  }, [result, calling.problem]);
  const fields = fieldsOf(input);
  const call = (): void =>
    calling.run(async () => {
      setIsAsking(false);
      setProgress("");
      setResult(undefined);
      const data = dataOf(fields, ({ key }) => texts.get(key) ?? "");
      const { signal } = (stopper.current = new AbortController());
      const onProgress = (value: unknown): void =>
        setProgress((before) => `${before}${toJson(value)}\n`.slice(-LONGEST_SHOWN));
      const client = await session.host.connect<Api>({ signal });
      const answer = await client.call(name, data, { directory, signal, onProgress }).finally(() => client.close());
      setResult({ value: answer });
    });
  return (
    <Form onSubmit={effect === "destructive" ? () => setIsAsking(!calling.isBusy) : call}>
      <h2>{name}</h2>
      {description && (
        <p className="hint">
          <Sentence text={description} />
        </p>
      )}
      {fields.map((field) => (
        <Input
          key={field.key ?? ""}
          field={field}
          text={texts.get(field.key) ?? ""}
          onChange={(text) => setTexts(new Map(texts).set(field.key, text))}
        />
      ))}
      <TextField label="Call it in" value={directory} onChange={setDirectory} />
      <div className="buttons">
        <button className="primary" aria-disabled={calling.isBusy}>
          Call
        </button>
        {calling.isBusy && (
          <button type="button" onClick={stop}>
            Cancel
          </button>
        )}
      </div>
      {isAsking && (
        <div role="group" aria-label="Confirmation" className="approval">
          <strong role="alert">{name} is destructive. Call it with these values?</strong>
          <div className="buttons">
            <button type="button" className="danger" onClick={call}>
              Call it
            </button>
            <button type="button" autoFocus onClick={() => setIsAsking(false)}>
              Do not call it
            </button>
          </div>
        </div>
      )}
      <div ref={outcome} className="outcome">
        <Problem of={calling.problem} />
        <ProgramOutput label="Progress" text={progress} />
        {result && <Json label="Result" value={result.value} />}
      </div>
    </Form>
  );
}

function Input({ field, text, onChange }: { field: Field; text: string; onChange: (text: string) => void }): ReactNode {
  const { key = "data", kind, choices, description, isRequired } = field;
  const hint = [isRequired && "Required.", kind === "json" && "JSON.", description].filter(Boolean).join(" ");
  const bound = { value: text, onChange: ({ target }: { target: { value: string } }) => onChange(target.value) };
  return (
    <Labelled label={key} hint={hint}>
      {(id) =>
        kind === "choice" ? (
          <select id={id} {...bound}>
            {["", ...choices.keys()].map((label) => (
              <option key={label}>{label}</option>
            ))}
          </select>
        ) : kind === "number" ? (
          <input id={id} inputMode="decimal" {...bound} />
        ) : (
          <textarea
            id={id}
            rows={1}
            spellCheck={false}
            className={kind === "json" ? "growing code" : "growing"}
            {...bound}
          />
        )
      }
    </Labelled>
  );
}

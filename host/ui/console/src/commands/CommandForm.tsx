import { fromJson, toJson } from "hotplate-client";
import { useEffect, useRef, useState, type ReactNode } from "react";

import { dataOf, valueSoFar, wholeOf, type Draft } from "../../../shared/schema.js";
import type { CommandInfo } from "../../../shared/types.js";
import { useSession } from "../hooks.js";
import { useKept } from "../kept.js";
import { Check, Form, Labelled, Problem, ProgramOutput, Sentence, TextField } from "../parts.js";
import { Result } from "../Result.js";
import { navigate } from "../route.js";
import { begin, type Call } from "./calls.js";
import { Fields } from "./Fields.js";
import { LeftRunning } from "./LeftRunning.js";

interface Filled {
  draft?: Draft;
  /** JSON stands in for the fields, for what they cannot say, such as an empty text. */
  isJson?: boolean;
  /** As it was typed. It is kept until a field changes. */
  typed?: string;
  directory?: string;
}

export function CommandForm({ command, call }: { command: CommandInfo; call?: Call }): ReactNode {
  const { name, description, input, effect } = command;
  const session = useSession();
  const [{ draft, isJson = false, typed, directory = session.directory }, setFilled] = useKept<Filled>(`form ${name}`, {});
  const change = (part: Filled): void => setFilled((before) => ({ ...before, ...part }));
  const [isAsking, setIsAsking] = useState(false);
  const outcome = useRef<HTMLDivElement>(null);
  const [whole, state] = [wholeOf(input), call?.state];
  const json = isJson ? (typed ?? toJson((whole && valueSoFar(whole, draft)) ?? {}, 2)) : undefined;
  useEffect(() => {
    if (state && state !== "running") outcome.current?.scrollIntoView({ block: "nearest" });
  }, [state]);
  const send = (): void => {
    setIsAsking(false);
    void begin(session.host, name, directory, () => (json === undefined ? dataOf(whole, draft) : fromJson(json)));
  };
  return (
    <Form onSubmit={effect === "destructive" ? () => setIsAsking(state !== "running") : send}>
      <h2>{name}</h2>
      {description && (
        <p className="hint">
          <Sentence text={description} />
        </p>
      )}
      {json === undefined ? (
        whole && <Fields field={whole} path="" draft={draft} onChange={(draft) => change({ draft, typed: undefined })} />
      ) : (
        <Labelled label="Data">
          {(id) => (
            <textarea id={id} className="growing code" value={json} onChange={({ target }) => change({ typed: target.value })} />
          )}
        </Labelled>
      )}
      <TextField label="Call it in" value={directory} onChange={(directory) => change({ directory })} />
      <div className="buttons">
        <button className="primary" aria-disabled={state === "running"}>
          Call
        </button>
        {state === "running" && (
          <button type="button" onClick={call?.cancel}>
            Cancel
          </button>
        )}
        {whole && (
          <Check checked={isJson} onChange={(isJson) => change({ isJson })}>
            Write JSON instead
          </Check>
        )}
      </div>
      {isAsking && (
        <div role="group" aria-label="Confirmation" className="approval">
          <strong role="alert">{name} is destructive. Call it with these values?</strong>
          <div className="buttons">
            <button type="button" className="danger" onClick={send}>
              Call it
            </button>
            <button type="button" autoFocus onClick={() => setIsAsking(false)}>
              Do not call it
            </button>
          </div>
        </div>
      )}
      <div ref={outcome} className="outcome">
        {call && <Outcome call={call} />}
      </div>
    </Form>
  );
}

function Outcome({ call: { state, problem, progress, result, jobs } }: { call: Call }): ReactNode {
  const { runId, taskId } = (result ?? {}) as { runId?: unknown; taskId?: unknown };
  const [screen, what, id] = typeof runId === "string" ? ["runs", "run", runId] : ["tasks", "task", taskId];
  return (
    <>
      {state === "running" && <p className="hint">The call goes on if you leave this form.</p>}
      {state === "cancelled" && <p role="status">The call was cancelled.</p>}
      <Problem of={problem} />
      {jobs.length > 0 && <LeftRunning jobs={jobs} />}
      <ProgramOutput label="Progress" text={progress} />
      {state === "completed" && <Result label="Result" value={result} />}
      {typeof id === "string" && (
        <p>
          <button type="button" onClick={() => navigate(screen, id)}>
            Show the {what}
          </button>
        </p>
      )}
    </>
  );
}

import { useState, type ReactNode } from "react";

import { listRuns } from "../../../shared/listing.js";
import type { Run } from "../../../shared/types.js";
import { dollars, shortId } from "../../../shared/wording.js";
import { useQuery } from "../hooks.js";
import { useKept } from "../kept.js";
import { Empty, Loaded, Picker, Problem, Status, StatusFilter, type Row } from "../parts.js";
import { navigate } from "../route.js";
import { Time } from "../Time.js";
import { RunView } from "./RunView.js";

const STATUSES: Run["status"][] = ["waiting", "running", "completed", "failed", "cancelled"];

function rowOf({ runId, workflow, status, directory, createdAt, cost }: Run): Row {
  const note = (
    <>
      <Status of={status} /> <Time at={createdAt} /> {dollars(cost)}
    </>
  );
  return { id: runId, group: directory, title: `${workflow} ${shortId(runId)}`, note };
}

function Start({ workflows }: { workflows: string[] }): ReactNode {
  if (workflows.length === 0) {
    return <Empty title="No workflow is loaded">A plugin declares one. Its runs survive restarts, and can wait for days.</Empty>;
  }
  return (
    <Empty title="Choose a run, or start one">
      {workflows.map((name) => (
        <button key={name} onClick={() => navigate("commands", name)}>
          {name}
        </button>
      ))}
    </Empty>
  );
}

export function Runs({ item }: { item?: string }): ReactNode {
  const [{ workflow, status }, setFilter] = useKept("run filter", { workflow: "", status: "" });
  const [pages, setPages] = useState(1);
  const filter = { workflow: workflow || undefined, status: STATUSES.filter((one) => one === status) };
  const query = useQuery((client) => listRuns(client, filter, pages), {
    events: ["workflowRunChanged"],
    key: JSON.stringify([filter, pages]),
  });
  const commands = useQuery((client) => client.call("Describe")).data?.commands ?? [];
  const loaded = commands.flatMap(({ name }) => /^workflow\.(.+)/.exec(name)?.[1] ?? []);
  // A run outlasts its workflow's plugin.
  const workflows = new Set([...loaded, ...(query.data?.runs ?? []).map((run) => run.workflow), workflow].filter(Boolean));
  return (
    <div className="split">
      <aside>
        <button onClick={() => navigate("runs")}>New run</button>
        <div role="search" className="filters" onChange={() => setPages(1)}>
          <select aria-label="Workflow" value={workflow} onChange={({ target }) => setFilter({ workflow: target.value, status })}>
            <option value="">All workflows</option>
            {[...workflows].sort().map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
          <StatusFilter statuses={STATUSES} value={status} onChange={(status) => setFilter({ workflow, status })} />
        </div>
        <Loaded query={query}>
          {({ runs, damaged, next }) => (
            <>
              <Picker
                label="Runs"
                rows={runs.map(rowOf)}
                chosen={item}
                onChoose={(id) => navigate("runs", id)}
                whenEmpty={workflow || status ? "No run matches." : undefined}
                mayHaveMore={() => Boolean(next)}
              >
                {next && (
                  <button className="more" onClick={() => setPages(pages + 1)}>
                    Older runs
                  </button>
                )}
              </Picker>
              <Problem of={damaged?.[0]} />
            </>
          )}
        </Loaded>
      </aside>
      <section>{item ? <RunView key={item} runId={item} /> : <Start workflows={loaded} />}</section>
    </div>
  );
}

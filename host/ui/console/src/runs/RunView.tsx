import { toJson } from "hotplate-client";
import type { ReactNode } from "react";

import { hasCode, isActive, type Run } from "../../../shared/types.js";
import { openAskOf } from "../../../shared/waiting.js";
import { dollars, shortId } from "../../../shared/wording.js";
import { useAction, useQuery, useSession } from "../hooks.js";
import { Empty, Loaded, Problem, Sentence, Status } from "../parts.js";
import { usePolling } from "../polling.js";
import { Result } from "../Result.js";
import { Time } from "../Time.js";
import { Timeline } from "./Timeline.js";

/** A step that begins or ends has no event. */
const BETWEEN_LOOKS_MS = 1000;

function Heading({ run, onChange }: { run: Run; onChange: () => void }): ReactNode {
  const { client } = useSession();
  const action = useAction();
  const { runId, status } = run;
  const order = (command: "CancelWorkflowRun" | "RetryWorkflowRun") => (): void =>
    action.run(() => client.call(command, { runId }).finally(onChange));
  return (
    <>
      <header>
        <div>
          <h2 title={runId}>
            {run.workflow} <span className="hint">{shortId(runId)}</span>
          </h2>
          <p className="facts">
            <span role="status" aria-label="Run status">
              <Status of={status} />
            </span>
            <Time at={run.createdAt} />
            <span>{dollars(run.cost)}</span>
            <span>{run.token && `started by the token ${run.token}`}</span>
            <span title={run.directory}>{run.directory}</span>
          </p>
        </div>
        {(status === "failed" || status === "cancelled") && (
          <button title="Goes on from the step where it ended" aria-disabled={action.isBusy} onClick={order("RetryWorkflowRun")}>
            Retry
          </button>
        )}
        {isActive(run) && (
          <button aria-disabled={action.isBusy} onClick={order("CancelWorkflowRun")}>
            Cancel
          </button>
        )}
      </header>
      <Problem of={action.problem} />
    </>
  );
}

export function RunView({ runId }: { runId: string }): ReactNode {
  const query = useQuery(async (client) => ({ run: await client.call("GetWorkflowRun", { runId }), now: Date.now() }), {
    events: ["workflowRunChanged"],
    subject: runId,
  });
  usePolling(query, query.data && isActive(query.data.run) ? BETWEEN_LOOKS_MS : undefined);
  if (hasCode(query.error, "not_found")) return <Empty title="No such run">It may have been pruned.</Empty>;
  return (
    <Loaded query={query}>
      {({ run, now }) => (
        <>
          <Heading run={run} onChange={query.reload} />
          <div className="scroller run">
            {!["null", "{}"].includes(toJson(run.input ?? null)) && <Result label="Input" value={run.input} />}
            <Timeline run={run} now={now} onAnswer={query.reload} />
            {run.waitingFor && !run.steps.some(openAskOf) && (
              <p className="warning">
                It waits for <Sentence text={run.waitingFor} />
              </p>
            )}
            {run.host && <p className="hint">Another host is running it, at {run.host}.</p>}
            {run.status === "failed" && <Problem of={run.error?.message} />}
            {run.status === "completed" && run.result !== null && <Result label="Result" value={run.result} />}
          </div>
        </>
      )}
    </Loaded>
  );
}

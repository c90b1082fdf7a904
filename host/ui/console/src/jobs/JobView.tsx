import { useEffect, useEffectEvent, useMemo, useState, type ReactNode } from "react";

import { addressIn, ageOf, titleOf, type Job, type JobAddress } from "../../../shared/jobs.js";
import { useAction, useSession } from "../hooks.js";
import { Problem, ProgramOutput, Status } from "../parts.js";
import { Result } from "../Result.js";
import { endingOf, follow, type Ending, type Progress } from "./follow.js";

const NOTHING: Progress = { text: "", isCut: false };
const NEAR_THE_END_PX = 20;

/** `listed` is absent once it has ended, and is there again if another run has the same kind and key. */
export function JobView({ id, listed, onEnd }: { id: string; listed?: Job; onEnd: () => void }): ReactNode {
  const { host, client } = useSession();
  const job = useMemo(() => addressIn(id) as JobAddress, [id]);
  const [progress, setProgress] = useState(NOTHING);
  // Text must not move under a reader who has scrolled back.
  const [held, setHeld] = useState<Progress>();
  const [ended, setEnded] = useState<{ ending: Ending; lastListed?: Job }>();
  const [attempt, setAttempt] = useState(0);
  const cancelling = useAction();
  const end = useEffectEvent((ending: Ending) => {
    setEnded({ ending, lastListed: listed });
    onEnd();
  });
  useEffect(() => {
    const leaving = new AbortController();
    void follow(host, job, leaving.signal, setProgress)
      .catch(endingOf)
      .then((ending) => leaving.signal.aborted || end(ending));
    return () => leaving.abort();
  }, [host, job, attempt]);
  const followAgain = (): void => {
    setEnded(undefined);
    setProgress(NOTHING);
    setHeld(undefined);
    setAttempt(attempt + 1);
  };
  const [ending, shown] = [ended?.ending, held ?? progress];
  return (
    <>
      <header>
        <div>
          <h2>{titleOf(job)}</h2>
          <p className="facts">
            <span role="status" aria-label="Job status">
              <Status of={ending?.state ?? listed?.state ?? "running"} />
            </span>
            <span>{job.plugin}</span>
            {!ending && listed && (
              <>
                <span>{listed.state !== "waiting" && `for ${ageOf(listed)}`}</span>
                <span title={listed.directory}>{listed.directory}</span>
              </>
            )}
          </p>
        </div>
        {!ending && (
          <button
            className="danger"
            aria-disabled={cancelling.isBusy}
            onClick={() => cancelling.run(() => client.call("CancelPluginJob", job))}
          >
            Cancel job
          </button>
        )}
        {ended && listed && listed !== ended.lastListed && (
          <button onClick={followAgain}>Follow the current run</button>
        )}
      </header>
      {!ending && <Problem of={cancelling.problem} />}
      <div
        className="scroller log"
        onScroll={({ currentTarget }) => setHeld(currentTarget.scrollTop < -NEAR_THE_END_PX ? shown : undefined)}
      >
        <div>
          {shown.isCut && <p className="divider">Earlier progress is not shown</p>}
          <ProgramOutput label="Progress" text={shown.text} />
          {!ending && !shown.text && <p className="hint">It has reported no progress.</p>}
          {ending && <Outcome ending={ending} />}
        </div>
      </div>
    </>
  );
}

function Outcome({ ending }: { ending: Ending }): ReactNode {
  if (ending.state === "completed") return ending.result !== null && <Result label="Result" value={ending.result} />;
  return ending.state === "cancelled" ? <p className="divider">Cancelled</p> : <Problem of={ending.problem} />;
}

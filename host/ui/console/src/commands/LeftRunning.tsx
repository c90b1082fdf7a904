import type { ReactNode } from "react";

import { BETWEEN_LOOKS_MS, idOf, listJobs, titleOf, type Job } from "../../../shared/jobs.js";
import { useAction, useQuery, useSession } from "../hooks.js";
import { Problem } from "../parts.js";
import { usePolling } from "../polling.js";
import { navigate } from "../route.js";

/** The jobs that have outlasted the call that started them, until they end. */
export function LeftRunning({ jobs }: { jobs: Job[] }): ReactNode {
  const { client } = useSession();
  const query = useQuery(listJobs);
  usePolling(query, BETWEEN_LOOKS_MS);
  const cancelling = useAction();
  const cancel = ({ plugin, kind, key }: Job): void =>
    cancelling.run(() => client.call("CancelPluginJob", { plugin, kind, key }).finally(query.reload));
  return (
    <>
      {jobs.map((job) =>
        (query.data ?? jobs).some((running) => idOf(running) === idOf(job)) ? (
          <div key={idOf(job)} role="group" aria-label="Job" className="approval">
            <strong>Its job “{titleOf(job)}” goes on.</strong>
            <div className="buttons">
              <button type="button" onClick={() => navigate("jobs", idOf(job))}>
                Follow it
              </button>
              <button type="button" className="danger" aria-disabled={cancelling.isBusy} onClick={() => cancel(job)}>
                Cancel job
              </button>
            </div>
          </div>
        ) : (
          <p key={idOf(job)} className="hint">
            Its job “{titleOf(job)}” has ended.
          </p>
        ),
      )}
      <Problem of={cancelling.problem} />
    </>
  );
}

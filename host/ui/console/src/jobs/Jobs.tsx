import type { ReactNode } from "react";

import { addressIn, ageOf, BETWEEN_LOOKS_MS, idOf, listJobs, titleOf } from "../../../shared/jobs.js";
import { useQuery } from "../hooks.js";
import { Empty, Loaded, Picker, Status } from "../parts.js";
import { usePolling } from "../polling.js";
import { navigate } from "../route.js";
import { JobView } from "./JobView.js";

export function Jobs({ item }: { item?: string }): ReactNode {
  const query = useQuery(listJobs);
  usePolling(query, BETWEEN_LOOKS_MS);
  return (
    <Loaded query={query}>
      {(jobs) => {
        const rows = jobs.map((job) => {
          const note = (
            <>
              <Status of={job.state} /> {job.state !== "waiting" && ageOf(job)}
            </>
          );
          return { id: idOf(job), group: job.plugin, title: titleOf(job), note };
        });
        const listed = jobs.find((job) => idOf(job) === item);
        return (
          <div className="split">
            <aside>
              <Picker label="Jobs" rows={rows} chosen={item} onChoose={(id) => navigate("jobs", id)} />
            </aside>
            <section>
              {item && addressIn(item) ? (
                <JobView key={item} id={item} listed={listed} onEnd={query.reload} />
              ) : (
                <Empty title={jobs.length ? "Choose a job" : "No job is running"}>
                  A job is a plugin's long work, such as a deployment. It goes on when you leave this page. Tasks, runs and
                  terminals have their own screens.
                </Empty>
              )}
            </section>
          </div>
        );
      }}
    </Loaded>
  );
}

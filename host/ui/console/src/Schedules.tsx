import type { ReactNode } from "react";

import type { Output } from "../../shared/types.js";
import { durationOf } from "../../shared/wording.js";
import { useAction, useQuery, useSession } from "./hooks.js";
import { Empty, Loaded, Problem, Status, TableHead } from "./parts.js";
import { usePolling } from "./polling.js";
import { Time } from "./Time.js";

type Schedule = Output<"ListPluginSchedules">[number];

const BETWEEN_LOOKS_MS = 1000;

function Row({ schedule, onRun }: { schedule: Schedule; onRun: () => void }): ReactNode {
  const { client } = useSession();
  const { plugin, name, when, tz, nextAt, running, last } = schedule;
  const action = useAction();
  const run = (): void => action.run(() => client.call("RunPluginSchedule", { plugin, name }).finally(onRun));
  return (
    <tr>
      <th scope="row">
        {name} <span className="tag">{plugin}</span>
      </th>
      <td>
        {"everyMs" in when && `every ${durationOf(Number(when.everyMs)).replace(/ 0 \w+$/, "")}`}
        {"cron" in when && <code>{`${when.cron} (${tz ?? "UTC"})`}</code>}
      </td>
      <td aria-label="Next run">{nextAt ? <Time at={nextAt} withSeconds /> : "never"}</td>
      <td aria-label="Last run">
        {running && (
          <p>
            <Status of="running" />
          </p>
        )}
        {last && (
          <>
            <Status of={last.outcome} /> <Time at={last.startedAt} withSeconds />, in {durationOf(last.endedAt - last.startedAt)}
          </>
        )}
        {!last && !running && "none yet"}
        <Problem of={last?.error ?? undefined} />
        {!(last?.error && action.problem?.includes(last.error)) && <Problem of={action.problem} />}
      </td>
      <td>
        <button aria-label={`Run ${name} now`} aria-disabled={action.isBusy} onClick={run}>
          Run now
        </button>
      </td>
    </tr>
  );
}

export function Schedules(): ReactNode {
  const query = useQuery((client) => client.call("ListPluginSchedules"));
  usePolling(query, BETWEEN_LOOKS_MS);
  return (
    <section className="scroller wide">
      <h2>Schedules</h2>
      <Loaded query={query}>
        {(schedules) =>
          schedules.length === 0 ? (
            <Empty title="No schedules">
              A plugin declares one with <code>every</code> or <code>cron</code>.
            </Empty>
          ) : (
            <table className="listing">
              <TableHead columns={["Schedule", "When", "Next run", "Last run", ""]} />
              <tbody>
                {schedules.map((schedule) => (
                  <Row key={`${schedule.plugin} ${schedule.name}`} schedule={schedule} onRun={query.reload} />
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
    </section>
  );
}

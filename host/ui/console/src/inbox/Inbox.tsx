import { useContext, type ReactNode } from "react";

import type { Waiting } from "../../../shared/waiting.js";
import { shortId } from "../../../shared/wording.js";
import { Empty, Loaded } from "../parts.js";
import { navigate } from "../route.js";
import { StepQuestion } from "../runs/StepQuestion.js";
import { Asking } from "../tasks/Asking.js";
import { Time } from "../Time.js";
import { NotificationSwitch } from "./notifications.js";
import { WaitingContext } from "./waiting.js";

function Item({ waiting, onAnswer }: { waiting: Waiting; onAnswer: () => void }): ReactNode {
  const { run, since } = waiting;
  return (
    <li>
      <p className="related">
        {run && (
          <button className="link" onClick={() => navigate("runs", run.runId)}>
            {run.workflow} {shortId(run.runId)}
          </button>
        )}
        {"task" in waiting && (
          <button className="link" onClick={() => navigate("tasks", waiting.task.taskId)}>
            {waiting.task.title}
          </button>
        )}
        <Time at={since} />
        <span className="place">{("task" in waiting ? waiting.task : waiting.run).directory}</span>
      </p>
      {"task" in waiting ? (
        <Asking asker="The agent" taskId={waiting.task.taskId} ask={waiting.ask} />
      ) : (
        <StepQuestion runId={waiting.run.runId} ask={waiting.ask} onAnswer={onAnswer} />
      )}
    </li>
  );
}

export function Inbox(): ReactNode {
  const query = useContext(WaitingContext);
  return (
    <section>
      <header>
        <div>
          <h2>Inbox</h2>
        </div>
        <NotificationSwitch />
      </header>
      <Loaded query={query}>
        {(all) =>
          all.length === 0 ? (
            <Empty title="Nothing waits for you">The requests and questions of tasks and runs show here.</Empty>
          ) : (
            <ol aria-label="Waiting" className="scroller inbox">
              {all.map((waiting) => (
                <Item key={waiting.key} waiting={waiting} onAnswer={query.reload} />
              ))}
            </ol>
          )
        }
      </Loaded>
    </section>
  );
}

import { useState, type ReactNode } from "react";

import { withControlsVisible } from "../../../shared/asks.js";
import { isActive, type Run, type Step } from "../../../shared/types.js";
import { openAskOf } from "../../../shared/waiting.js";
import { dollars, durationOf } from "../../../shared/wording.js";
import { Problem, Status } from "../parts.js";
import { Result } from "../Result.js";
import { RunningTask, TaskLink } from "../tasks/Subtasks.js";
import { Time } from "../Time.js";
import { StepQuestion } from "./StepQuestion.js";

/** A run may have thousands. */
const STEPS_AT_A_TIME = 100;

function Answer({ ask }: Step): ReactNode {
  if (!ask?.answer) return null;
  const { approved, by, at, text } = ask.answer;
  return (
    <p className="question">
      <span className={`verdict ${approved ? "approved" : "rejected"}`}>
        {approved ? "approved" : "rejected"} by {by}
      </span>
      <Time at={at} /> {withControlsVisible(ask.question)} {text && `“${text}”`}
    </p>
  );
}

function StepRow(props: { run: Run; step: Step; span: [number, number]; onAnswer: () => void }): ReactNode {
  const { run, step } = props;
  const [[from, to], { name, kind, status, startedAt, endedAt, wakeAt, attempts, taskId, result }] = [props.span, step];
  const [isOpen, setIsOpen] = useState(false);
  const [end, ask] = [endedAt ?? to, openAskOf(step)];
  const share = (time: number): string => `${(100 * time) / Math.max(1, to - from)}%`;
  return (
    <li aria-label={name}>
      <div className="step">
        <strong title={name}>{name}</strong>
        <span className="tag">{kind}</span>
        <Status of={status} />
        <Time at={startedAt} withSeconds />
        <span aria-label="Took">{durationOf(end - startedAt)}</span>
        <span aria-label="Cost">{dollars(step.cost)}</span>
        <span className="track" aria-hidden>
          <span className={status} style={{ left: share(startedAt - from), width: share(end - startedAt) }} />
        </span>
      </div>
      {attempts > 1 && <p className="hint">Attempt {attempts}</p>}
      {wakeAt && status === "waiting" && (
        <p className="hint">
          It goes on at <Time at={wakeAt} withSeconds />.
        </p>
      )}
      {taskId && (endedAt ? <TaskLink label="Task" taskId={taskId} /> : <RunningTask label="Task" taskId={taskId} />)}
      {status !== "completed" && status !== "cancelled" && <Problem of={step.error?.message} />}
      {ask && !(taskId && !endedAt) && <StepQuestion runId={run.runId} ask={ask} onAnswer={props.onAnswer} />}
      <Answer {...step} />
      {kind !== "approve" && (result ?? null) !== null && (
        <details onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
          <summary>What it returned</summary>
          {isOpen && <Result label={`Result of ${name}`} value={result} />}
        </details>
      )}
    </li>
  );
}

/** `now` is when the run was read. */
export function Timeline({ run, now, onAnswer }: { run: Run; now: number; onAnswer: () => void }): ReactNode {
  const [most, setMost] = useState(STEPS_AT_A_TIME);
  const { steps, createdAt } = run;
  const last = steps.reduce((time, step) => Math.max(time, step.endedAt ?? step.startedAt), isActive(run) ? now : run.updatedAt);
  // One that needs attention is never among the hidden.
  const shown = steps.filter(({ status }, at) => at >= steps.length - most || status !== "completed");
  if (steps.length === 0) return <p className="hint">It has had no step.</p>;
  return (
    <>
      {shown.length < steps.length && (
        <p>
          <button onClick={() => setMost(most + STEPS_AT_A_TIME)}>Earlier steps ({steps.length - shown.length})</button>
        </p>
      )}
      <ol aria-label="Steps" className="timeline">
        {shown.map((step) => (
          <StepRow key={step.name} run={run} step={step} span={[createdAt, last]} onAnswer={onAnswer} />
        ))}
      </ol>
    </>
  );
}

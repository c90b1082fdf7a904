//! What happens when a pass comes to a step, and when an attempt at one ends.

use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{REJECTED, RunStatus, StepAsk, StepKind};
use hotplate_workflow::wire::{Policy, StepRequest, Verdict, Work};

use super::{Ledger, Ruling, TaskEnding};
use crate::record::{Failure, Step, TaskProgress};

const MOST_STEPS: usize = 10_000;
const MOST_STORED: usize = 16 * 1024 * 1024;
const LONGEST_NAME: usize = 200;
const LONGEST_ASK: usize = 1024 * 1024;
const FIRST_BACKOFF_MS: u64 = 1000;
const LONGEST_BACKOFF_MS: u64 = 60 * 60 * 1000;
/// Keeps every time within what JavaScript's dates hold.
const LONGEST_WAIT_MS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;

fn refuse(name: &str, code: ErrorCode, problem: impl std::fmt::Display) -> Ruling {
    let error = Failure::new(code, format_args!("the step `{name:.LONGEST_NAME$}` cannot begin: {problem}"));
    Ruling::Tell(Verdict::Failed { error })
}

impl Ledger {
    /// It may be asked again and again, and changes nothing while the step waits.
    pub fn reach(&mut self, now: u64, request: &StepRequest) -> Ruling {
        let number = match self.number_for(now, request) {
            Ok(number) => number,
            Err((code, problem)) => return refuse(&request.name, code, problem),
        };
        self.reached.iter_mut().for_each(|reached| _ = reached.insert(number));
        if request.kind == StepKind::Approve {
            self.reach_approval(now, number, request);
        }
        if let Some(verdict) = self.outcome_of(number) {
            return Ruling::Tell(verdict);
        }
        match request.kind {
            StepKind::Approve => Ruling::Wait,
            StepKind::Sleep => self.reach_sleep(now, number, request.work.duration_ms),
            _ if self.under_way.contains_key(&number) => Ruling::Wait,
            _ => self.reach_work(number, request),
        }
    }

    fn number_for(&mut self, now: u64, request: &StepRequest) -> Result<usize, (ErrorCode, String)> {
        let StepRequest { name, kind, policy, work } = request;
        let known = self.numbers.get(name).copied();
        if let Some(was) = known.map(|number| self.steps[number].shown.kind).filter(|was| was != kind) {
            let problem = format!("this run has a `{was}` of that name, and it is now a `{kind}`; rename it");
            return Err((ErrorCode::Conflict, problem));
        }
        if known
            .is_none_or(|number| *kind == StepKind::Approve || !self.steps[number].shown.status.has_ended())
        {
            self.check(name, *kind, policy, work)
                .map_err(|problem| (ErrorCode::InvalidData, problem.to_owned()))?;
        }
        if let Some(number) = known {
            return Ok(number);
        }
        if self.steps.len() >= MOST_STEPS || self.stored_bytes >= MOST_STORED {
            let problem = "a run may have 10,000 steps, which store 16 MiB; start another run for the rest";
            return Err((ErrorCode::TooLarge, problem.to_owned()));
        }
        let step = self.steps.push_mut(Step::new(name, *kind, now));
        self.stored_bytes += super::size_of(step);
        self.numbers.insert(name.clone(), self.steps.len() - 1);
        Ok(self.steps.len() - 1)
    }

    fn check(&self, name: &str, kind: StepKind, policy: &Policy, work: &Work) -> Result<(), &'static str> {
        let is_task = matches!(kind, StepKind::Agent | StepKind::Shell);
        let has_place =
            work.directory.is_some() || !matches!(work.worktree, Value::Null | Value::Bool(false));
        let shares_task = |&number: &usize| {
            let other = &self.steps[number].shown;
            other.name != name && work.task.is_some() && other.task_id == work.task
        };
        Err(match () {
            () if name.trim().is_empty() || name.len() > LONGEST_NAME => "a name has 1 to 200 bytes",
            () if self.secrets.are_in(name) => "its name holds a secret setting",
            () if (is_task || kind == StepKind::Approve) && work.text.trim().is_empty() => {
                "its prompt, command or question is empty"
            }
            () if is_task && self.secrets.are_in(&work.text) => {
                "its text holds a secret setting, which its task would store; give that to the runner in its `env`"
            }
            () if kind == StepKind::Approve && work.text.len() + work.detail.len() > LONGEST_ASK => {
                "a question and its detail may have 1 MiB"
            }
            () if work.fleet && policy.once => "the fleet may repeat a task, so it takes none that is `once`",
            () if work.fleet && work.task.is_some() => "the fleet cannot continue a task",
            () if work.task.is_some() && has_place => {
                "a task that is continued keeps its directory and worktree"
            }
            () if self.under_way.keys().any(shares_task) => "another step is using its task",
            () => return Ok(()),
        })
    }

    pub(super) fn outcome_of(&self, number: usize) -> Option<Verdict> {
        let step = &self.steps[number].shown;
        match (step.status, &step.error) {
            (RunStatus::Completed, _) => Some(Verdict::Done { result: step.result.clone() }),
            (RunStatus::Failed, Some(cause)) => {
                let mut error = cause.clone();
                let how = if cause.reason.as_deref() == Some(REJECTED) { "was" } else { "failed:" };
                error.message = format!("the step `{}` {how} {}", step.name, cause.message);
                error.path = Some(step.name.clone());
                Some(Verdict::Failed { error })
            }
            _ => None,
        }
    }

    fn ask(&mut self, number: usize, serial: u64, question: &str, detail: &str, grant: Option<String>) {
        let (question, detail) = (self.secrets.mask(question), self.secrets.mask(detail));
        let ask =
            StepAsk { ask_id: format!("{}.{serial}", number + 1), question, detail, grant, answer: None };
        self.change(number, |Step { shown, .. }| {
            (shown.status, shown.ended_at, shown.wake_at, shown.ask) =
                (RunStatus::Waiting, None, None, Some(ask));
        });
    }

    fn reach_approval(&mut self, now: u64, number: usize, StepRequest { policy, work, .. }: &StepRequest) {
        let (question, detail) = (self.secrets.mask(&work.text), self.secrets.mask(&work.detail));
        let step = &self.steps[number].shown;
        let is_same = step
            .ask
            .as_ref()
            .is_some_and(|ask| (&ask.question, &ask.detail, &ask.grant) == (&question, &detail, &work.grant));
        if !is_same || step.status == RunStatus::Cancelled {
            self.change(number, |Step { shown, .. }| {
                (shown.attempts, shown.started_at) = (shown.attempts + 1, now);
                (shown.result, shown.error) = (Value::Null, None);
            });
            self.ask(
                number,
                self.steps[number].shown.attempts.into(),
                &question,
                &detail,
                work.grant.clone(),
            );
        }
        self.set_timer(number, policy.timeout_ms);
    }

    fn set_timer(&mut self, number: usize, from_start: Option<u64>) {
        let step = &self.steps[number].shown;
        let time = from_start.map(|span| step.started_at + span.min(LONGEST_WAIT_MS));
        if step.status == RunStatus::Waiting && step.wake_at != time {
            self.change(number, |step| step.shown.wake_at = time);
        }
    }

    fn reach_sleep(&mut self, now: u64, number: usize, duration: u64) -> Ruling {
        let step = &self.steps[number].shown;
        if step.attempts == 0 || step.status == RunStatus::Cancelled {
            self.change(number, |Step { shown, .. }| {
                (shown.attempts, shown.status, shown.ended_at) = (1, RunStatus::Waiting, None);
            });
        }
        if self.steps[number].shown.started_at.saturating_add(duration) <= now {
            self.end_step(now, number, RunStatus::Completed);
            return Ruling::Tell(Verdict::Done { result: Value::Null });
        }
        self.set_timer(number, Some(duration));
        Ruling::Wait
    }

    fn reach_work(&mut self, number: usize, request @ StepRequest { policy, .. }: &StepRequest) -> Ruling {
        let step = &self.steps[number];
        // Its task can say how far it got.
        if step.is_open && !step.is_local() && step.shown.status != RunStatus::Cancelled {
            self.show_task_ask(number, None);
            self.under_way.insert(number, policy.clone());
            return Ruling::Follow(number);
        }
        if step.is_open && (step.once || policy.once) || step.needs_leave {
            self.ask_for_leave(number);
            return Ruling::Wait;
        }
        if step.shown.wake_at.is_some() {
            return Ruling::Wait;
        }
        let (is_local, must_save) = (step.is_local(), self.must_save);
        let task = (!is_local).then(|| self.progress_for_attempt(number, request));
        self.change(number, |step| {
            if step.task.as_ref().map(|earlier| earlier.moves) != task.as_ref().map(|task| task.moves) {
                step.shown.task_id.clone_from(&request.work.task);
            }
            (step.is_open, step.once, step.task) = (true, policy.once, task);
            (step.shown.status, step.shown.ended_at) = (RunStatus::Running, None);
            step.shown.attempts += 1;
        });
        self.under_way.insert(number, policy.clone());
        if !is_local {
            return Ruling::Follow(number);
        }
        // If this beginning is lost, the step just runs again.
        self.must_save = must_save || policy.once;
        Ruling::Tell(Verdict::Run)
    }

    fn progress_for_attempt(
        &self,
        number: usize,
        StepRequest { name, work, .. }: &StepRequest,
    ) -> TaskProgress {
        let worktree = match &work.worktree {
            Value::String(name) => Some(name.clone()),
            Value::Bool(true) => Some(self.worktree_name(number, name)),
            _ => self
                .steps
                .iter()
                .filter(|other| work.task.is_some() && other.shown.task_id == work.task)
                .find_map(|other| other.task.as_ref()?.worktree.clone()),
        };
        let step = &self.steps[number];
        let progress = TaskProgress {
            directory: work.directory.clone(),
            worktree,
            is_on_fleet: work.fleet,
            continues: work.task.clone(),
            moves: step.task.as_ref().map_or(0, |earlier| earlier.moves + 1),
            cost_elsewhere: step.shown.cost,
            ..TaskProgress::default()
        };
        let place = |it: &TaskProgress| {
            (it.directory.clone(), it.worktree.clone(), it.continues.clone(), it.is_on_fleet)
        };
        // In the fleet each attempt is a task of its own.
        match step.task.clone().filter(|earlier| !work.fleet && place(earlier) == place(&progress)) {
            Some(earlier) => TaskProgress { turns_before: None, ..earlier },
            None => progress,
        }
    }

    /// Such as `fix-repair-3f9a2c1e-2`.
    fn worktree_name(&self, number: usize, step: &str) -> String {
        let words = format!("{} {step}", self.record.workflow).to_ascii_lowercase();
        let words = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let (words, id) = (words.map(|word| format!("{word}-")).collect::<String>(), &self.record.id);
        format!("{words:.40}{}-{}", id.get(id.len().saturating_sub(8)..).unwrap_or_default(), number + 1)
    }

    fn ask_for_leave(&mut self, number: usize) {
        if self.steps[number].needs_leave && self.steps[number].shown.open_ask().is_some() {
            return;
        }
        self.change(number, |step| (step.is_open, step.needs_leave) = (false, true));
        let step = &self.steps[number].shown;
        let question = format!("`{}` was interrupted, and may have done its work. Run it again?", step.name);
        self.ask(number, step.attempts.into(), &question, "", self.record.grant.clone());
    }

    /// Of a step that the open pass has run.
    pub fn finish(
        &mut self,
        now: u64,
        name: &str,
        outcome: Result<Value, Failure>,
        is_final: bool,
    ) -> Verdict {
        let Some(number) = self.local_step(name) else {
            return Verdict::Failed {
                error: Failure::new(ErrorCode::Conflict, format_args!("`{name:.200}` is not running")),
            };
        };
        self.end_attempt(now, number, outcome, is_final);
        self.outcome_of(number).unwrap_or(Verdict::Again)
    }

    /// The open pass has given up a step, which stays interrupted.
    pub fn abandon(&mut self, name: &str) {
        self.local_step(name).map(|number| self.under_way.remove(&number));
    }

    fn local_step(&self, name: &str) -> Option<usize> {
        let is_running =
            |number: &usize| self.under_way.contains_key(number) && self.steps[*number].is_local();
        self.numbers.get(name).copied().filter(is_running)
    }

    fn end_attempt(&mut self, now: u64, number: usize, outcome: Result<Value, Failure>, is_final: bool) {
        let policy = self.under_way.remove(&number).unwrap_or_default();
        self.record.setback.take_if(|setback| setback.until.is_none());
        let is_final = is_final || outcome.is_ok();
        let outcome = outcome.and_then(|result| self.fit_result(result));
        self.change(number, |step| {
            step.is_open = false;
            step.failures += u32::from(outcome.is_err());
        });
        let failures = self.steps[number].failures;
        match outcome {
            Ok(result) => {
                self.change(number, |step| (step.shown.result, step.shown.error) = (result, None));
                self.end_step(now, number, RunStatus::Completed);
            }
            Err(error) if is_final || failures > policy.retries => self.fail_step(now, number, error),
            Err(error) => {
                let first = policy.backoff_ms.unwrap_or(FIRST_BACKOFF_MS).min(LONGEST_WAIT_MS);
                let pause = (first << (failures - 1).min(20)).min(LONGEST_BACKOFF_MS.max(first));
                self.fail_step(now, number, error);
                self.change(number, |Step { shown, .. }| {
                    (shown.status, shown.ended_at, shown.wake_at) =
                        (RunStatus::Waiting, None, Some(now + pause));
                });
            }
        }
    }

    pub fn note_task(&mut self, number: usize, task_id: Option<String>, progress: TaskProgress, cost: f64) {
        self.change(number, |step| {
            (step.shown.task_id, step.shown.cost) = (task_id, cost);
            step.task = Some(TaskProgress { ask_ts: step.ask_ts(), ..progress });
        });
    }

    /// What the step's task is asking: its `ts`, question and detail.
    pub fn show_task_ask(&mut self, number: usize, ask: Option<(u64, String, String)>) {
        let ts = ask.as_ref().map(|(ts, ..)| *ts);
        if self.steps[number].ask_ts() == ts {
            return;
        }
        self.change(number, |step| step.task.get_or_insert_default().ask_ts = ts);
        match ask {
            Some((ts, question, detail)) => self.ask(number, ts, &question, &detail, None),
            None => self.change(number, |Step { shown, .. }| {
                shown.status = RunStatus::Running;
                shown.ask.take_if(|ask| ask.answer.is_none());
            }),
        }
    }

    pub fn end_task(&mut self, now: u64, number: usize, ending: TaskEnding) {
        self.show_task_ask(number, None);
        self.needs_pass = true;
        match ending {
            TaskEnding::Done(result) => self.end_attempt(now, number, Ok(result), true),
            TaskEnding::Failed { error, is_final } => self.end_attempt(now, number, Err(error), is_final),
            TaskEnding::Interrupted => {
                self.under_way.remove(&number);
                self.ask_for_leave(number);
            }
        }
    }
}

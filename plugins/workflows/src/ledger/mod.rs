//! What a run does next. No I/O and no clock: each method is told the time, and notes what must be stored.

mod orders;
mod outcomes;
mod secrets;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hotplate_sdk::prelude::*;
use hotplate_standard::refuse_deep;
use hotplate_standard::workflow::{RunStatus, StepKind};
use hotplate_workflow::wire::{Ending, Policy, Verdict, result_key};
pub use outcomes::{Ruling, TaskEnding};
use secrets::Secrets;

use crate::record::{AN_ANSWER, Failure, Record, Setback, Step};

const LONGEST_RESULT: usize = 1024 * 1024;
const LONGEST_ERROR: usize = 4000;
/// In a row. A step that has been cut off so often is probably the cause.
pub const MOST_CRASHES: u32 = 5;
const FIRST_SETBACK_MS: u64 = 50;
const LONGEST_SETBACK_MS: u64 = 30_000;

#[derive(Clone)]
pub struct Ledger {
    pub record: Record,
    pub steps: Vec<Step>,
    numbers: HashMap<String, usize>,
    /// Of its steps' names, results, errors and asks.
    stored_bytes: usize,
    /// The highest `ended_as`.
    endings: usize,
    secrets: Secrets,
    /// The steps that a pass or a follower is working on now.
    under_way: BTreeMap<usize, Policy>,
    /// The steps that the open pass has come to.
    reached: Option<BTreeSet<usize>>,
    needs_pass: bool,
    /// The steps that differ from what is stored.
    pub changed: BTreeSet<usize>,
    /// Nothing may be told or done until they are stored.
    pub must_save: bool,
    /// The steps whose tasks are to be stopped.
    pub abandoned: Vec<usize>,
}

fn size_of(step: &Step) -> usize {
    json!((&step.shown.name, &step.shown.result, &step.shown.error, &step.shown.ask)).to_string().len()
}

impl Ledger {
    pub fn open(record: Record, steps: Vec<Step>) -> Self {
        Self {
            numbers: steps
                .iter()
                .enumerate()
                .map(|(number, step)| (step.shown.name.clone(), number))
                .collect(),
            stored_bytes: steps.iter().map(size_of).sum(),
            endings: steps.iter().map(|step| step.ended_as).max().unwrap_or_default(),
            needs_pass: record.is_active || record.setback.is_some(),
            record,
            steps,
            secrets: Secrets::default(),
            under_way: BTreeMap::new(),
            reached: None,
            changed: BTreeSet::new(),
            must_save: false,
            abandoned: Vec::new(),
        }
    }

    fn change(&mut self, number: usize, change: impl FnOnce(&mut Step)) {
        let step = &mut self.steps[number];
        self.stored_bytes -= size_of(step);
        change(step);
        self.stored_bytes += size_of(step);
        self.changed.insert(number);
        self.must_save = true;
    }

    fn unfinished(&self) -> Vec<usize> {
        (0..self.steps.len()).filter(|&number| !self.steps[number].shown.status.has_ended()).collect()
    }

    fn fit_error(&self, mut error: Failure) -> Failure {
        error.message = format!("{:.LONGEST_ERROR$}", self.secrets.mask(&error.message));
        error.path = error.path.map(|path| format!("{:.300}", self.secrets.mask(&path)));
        error
    }

    fn fit_result(&self, result: Value) -> Result<Value, Failure> {
        refuse_deep(&result)
            .map_err(|problem| Failure::new(ErrorCode::TooLarge, format_args!("its result {problem}")))?;
        let result = self.secrets.mask_value(result);
        match result.to_string().len() {
            ..=LONGEST_RESULT => Ok(result),
            _ => Err(Failure::new(
                ErrorCode::TooLarge,
                "its result is longer than 1 MiB; return the name of a file",
            )),
        }
    }

    pub fn wants_pass(&self) -> bool {
        self.needs_pass
            && self.reached.is_none()
            && !self.record.status.has_ended()
            && self.record.setback.as_ref().is_none_or(|setback| setback.until.is_none())
    }

    /// Returns the results that the pass need not ask about. An approval's is not among them, since its words may have changed.
    pub fn begin_pass(&mut self) -> BTreeMap<String, Value> {
        (self.needs_pass, self.reached) = (false, Some(BTreeSet::new()));
        let shown = self.steps.iter().map(|step| &step.shown);
        let done = shown.filter(|step| step.status == RunStatus::Completed && step.kind != StepKind::Approve);
        done.map(|step| (result_key(step.kind, &step.name), step.result.clone())).collect()
    }

    /// The names of the steps that have an outcome, in the order in which they got it.
    pub fn order(&self) -> Vec<String> {
        let has_outcome =
            |step: &&Step| matches!(step.shown.status, RunStatus::Completed | RunStatus::Failed);
        let ended =
            self.steps.iter().filter(has_outcome).map(|step| (step.ended_as, step.shown.name.clone()));
        BTreeMap::from_iter(ended).into_values().collect()
    }

    /// While this holds, a step that must wait does not end the pass.
    pub fn has_local_work(&self) -> bool {
        self.under_way.keys().any(|&number| self.steps[number].is_local())
    }

    /// A pass runs with one set of rights, so other ones take another.
    pub fn declare(&mut self, rights: Option<Vec<String>>, secrets: Vec<String>) -> Verdict {
        self.secrets.add(secrets);
        if self.record.rights == rights {
            return Verdict::Run;
        }
        (self.record.rights, self.needs_pass) = (rights, true);
        Verdict::Suspend
    }

    /// A branch of the open pass has been stopped though it could go on.
    pub fn postpone(&mut self) {
        self.needs_pass = true;
    }

    fn close_pass(&mut self) -> BTreeSet<usize> {
        self.under_way.retain(|&number, _| !self.steps[number].is_local());
        self.reached.take().unwrap_or_default()
    }

    pub fn end_pass(&mut self, now: u64, ending: Ending) {
        let reached = self.close_pass();
        let outcome = match ending {
            Ending::Completed { result } => self.fit_result(result).map_err(|error| (error, None)),
            Ending::Failed { error, step } => Err((self.fit_error(error), step)),
            Ending::Suspended { again } => {
                self.needs_pass |= again;
                let waits = |number: &usize| !self.steps[*number].shown.status.has_ended();
                if again || !(self.needs_pass || reached.iter().any(waits)) {
                    return self.set_back(now, "its plugin stopped it before its next step", None);
                }
                self.record.setback = None;
                return self.withdraw_asks_outside(now, &reached);
            }
        };
        match outcome {
            Ok(result) => {
                self.record.result = result;
                self.end(now, RunStatus::Completed);
            }
            Err((error, step)) => {
                (self.record.error, self.record.failed_step) = (Some(error), step);
                self.end(now, RunStatus::Failed);
            }
        }
    }

    /// An edit has removed them, or put another step that waits before them.
    fn withdraw_asks_outside(&mut self, now: u64, reached: &BTreeSet<usize>) {
        for number in self.unfinished() {
            if !self.needs_pass
                && !reached.contains(&number)
                && self.steps[number].shown.kind == StepKind::Approve
            {
                self.end_step(now, number, RunStatus::Cancelled);
            }
        }
    }

    pub fn note_crash(&mut self, now: u64, problem: &str) {
        let running = self.under_way.keys().map(|&number| &self.steps[number]).find(|step| step.is_local());
        let place = running.map(|step| format!(", in the step `{}`", step.shown.name)).unwrap_or_default();
        self.set_back(now, problem, None);
        let Some(setback) = &mut self.record.setback else { return };
        setback.crashes += 1;
        if setback.crashes >= MOST_CRASHES {
            let problem = format_args!("its plugin crashed {MOST_CRASHES} times in a row{place}: {problem}");
            self.end_pass(
                now,
                Ending::Failed { error: Failure::new(ErrorCode::PluginCrashed, problem), step: None },
            );
        }
    }

    /// The pass has been cut off, or could not begin. Without a `pause`, each in a row waits twice as long as the last.
    pub fn set_back(&mut self, now: u64, problem: &str, pause: Option<u64>) {
        self.close_pass();
        let (count, crashes) =
            self.record.setback.as_ref().map_or((0, 0), |setback| (setback.count, setback.crashes));
        let doubled = (count > 0).then(|| (FIRST_SETBACK_MS << count.min(16)).min(LONGEST_SETBACK_MS));
        let problem = format!("{:.LONGEST_ERROR$}", self.secrets.mask(problem));
        let until = pause.or(doubled).map(|pause| now + pause);
        let count = count + u32::from(pause.is_none());
        (self.record.setback, self.needs_pass) = (Some(Setback { count, crashes, problem, until }), true);
    }

    fn end_step(&mut self, now: u64, number: usize, status: RunStatus) {
        self.endings += 1;
        let place = (self.steps.len(), self.endings);
        self.change(number, |step| {
            (step.steps_at_end, step.ended_as) = place;
            (step.shown.status, step.shown.ended_at, step.shown.wake_at) = (status, Some(now), None);
            step.task.iter_mut().for_each(|task| task.ask_ts = None);
        });
    }

    fn end(&mut self, now: u64, status: RunStatus) {
        for number in self.unfinished() {
            self.abandoned
                .extend((self.steps[number].is_open && !self.steps[number].is_local()).then_some(number));
            self.end_step(now, number, RunStatus::Cancelled);
        }
        self.close_pass();
        self.under_way.clear();
        (self.record.status, self.record.updated_at, self.record.setback) = (status, now, None);
        self.must_save = true;
    }

    /// Ends the sleeps, pauses and approvals whose time has come.
    pub fn tick(&mut self, now: u64) {
        self.record.setback.iter_mut().for_each(|setback| _ = setback.until.take_if(|until| *until <= now));
        for number in self.unfinished() {
            if self.steps[number].shown.wake_at.is_some_and(|time| time <= now) {
                self.needs_pass = true;
                match self.steps[number].shown.kind {
                    StepKind::Sleep => self.end_step(now, number, RunStatus::Completed),
                    StepKind::Approve => {
                        self.fail_step(
                            now,
                            number,
                            Failure::new(ErrorCode::Timeout, "nobody answered in time"),
                        );
                    }
                    _ => self.change(number, |step| step.shown.wake_at = None),
                }
            }
        }
    }

    fn fail_step(&mut self, now: u64, number: usize, error: Failure) {
        let error = self.fit_error(error);
        self.change(number, |step| step.shown.error = Some(error));
        self.end_step(now, number, RunStatus::Failed);
    }

    /// Brings the record up to date with the steps.
    pub fn sum_up(&mut self, now: u64) {
        let steps = || self.steps.iter().map(|step| &step.shown);
        self.record.cost = steps().fold(0.0, |sum, step| sum + step.cost).min(f64::MAX);
        if self.record.status.has_ended() {
            (self.record.is_active, self.record.wake_at, self.record.waiting_for) = (false, None, None);
            return;
        }
        let setback =
            self.record.setback.as_ref().and_then(|setback| Some((setback.until?, &setback.problem)));
        let timer = steps().filter_map(|step| Some((step.wake_at?, step))).min_by_key(|(time, _)| *time);
        let is_working = |&number: &usize| self.steps[number].ask_ts().is_none();
        let is_busy = self.reached.is_some() || self.wants_pass() || self.under_way.keys().any(is_working);
        let asked = steps().find_map(|step| {
            Some(format!("{AN_ANSWER} at `{}`: {:.200}", step.name, step.open_ask()?.question))
        });
        let timed = timer.map(|(_, step)| match &step.error {
            Some(error) => format!("another attempt at `{}`, after: {:.200}", step.name, error.message),
            None => format!("the end of the sleep `{}`", step.name),
        });
        let held_up = setback.map(|(_, problem)| format!("its plugin: {problem:.500}"));
        let wake_at = timer.map(|(time, _)| time).into_iter().chain(setback.map(|(time, _)| time)).min();
        let status = if is_busy { RunStatus::Running } else { RunStatus::Waiting };
        self.record.waiting_for = asked.or(held_up.or(timed).filter(|_| !is_busy));
        (self.record.is_active, self.record.wake_at) = (is_busy || !self.under_way.is_empty(), wake_at);
        if std::mem::replace(&mut self.record.status, status) != status {
            self.record.updated_at = now;
        }
    }
}

//! What people do to a run: answer, cancel and retry it.

use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{AnswerWorkflowRun, REJECTED, RunStatus, StepAnswer, StepKind};

use super::Ledger;
use crate::record::{Failure, Step};

const LONGEST_REMARK: usize = 64 * 1024;

/// The ask that an answer is for.
pub struct Answered {
    number: usize,
    /// The task and the `ts` of its ask, if the step only shows that. The task must take the answer first.
    pub of_task: Option<(String, u64)>,
}

fn conflict<T>(problem: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(ErrorCode::Conflict, problem))
}

fn require_person(caller: &Caller, what: &str) -> Result<()> {
    if caller.is_agent() {
        return Err(Error::new(ErrorCode::Forbidden, format_args!("an agent may not {what} a run")));
    }
    Ok(())
}

impl Ledger {
    fn require_grant(&self, caller: &Caller) -> Result<()> {
        let what = format_args!("a run of `{}`", self.record.workflow);
        Ok(self.record.grant.iter().try_for_each(|grant| caller.require(grant, what))?)
    }

    pub fn ask_for(&self, caller: &Caller, answer: &AnswerWorkflowRun) -> Result<Answered> {
        require_person(caller, "answer")?;
        if answer.text.as_ref().is_some_and(|text| text.len() > LONGEST_REMARK) {
            return Err(Error::invalid("text", "it may have 64 KiB"));
        }
        let open: Vec<_> = (0..)
            .zip(&self.steps)
            .filter_map(|(number, step)| Some((number, step, step.shown.open_ask()?)))
            .collect();
        let names =
            Vec::from_iter(open.iter().map(|(_, step, _)| format!("`{}`", step.shown.name))).join(", ");
        let mut meant = open.iter().filter(|(_, step, ask)| {
            answer.step.as_ref().is_none_or(|name| *name == step.shown.name)
                && answer.ask_id.as_ref().is_none_or(|id| *id == ask.ask_id)
        });
        let &(number, step, ask) = match (meant.next(), meant.next()) {
            (Some(only), None) => only,
            (Some(_), Some(_)) => {
                return conflict(format_args!("several steps are asking ({names}); name one"));
            }
            (None, _) if open.is_empty() => {
                return conflict(format_args!(
                    "the run is {}, and asks nothing; it may have been answered already",
                    self.record.status
                ));
            }
            (None, _) => return conflict(format_args!("that is no longer what the run asks; see {names}")),
        };
        ask.grant
            .iter()
            .try_for_each(|grant| caller.require(grant, format_args!("answering `{}`", step.shown.name)))?;
        Ok(Answered { number, of_task: step.shown.task_id.clone().zip(step.ask_ts()) })
    }

    pub fn answer(
        &mut self,
        now: u64,
        Answered { number, of_task }: Answered,
        caller: &Caller,
        given: AnswerWorkflowRun,
    ) {
        let text = given.text.filter(|text| !text.trim().is_empty()).map(|text| self.secrets.mask(&text));
        let answer = StepAnswer { approved: given.approve, by: caller.describe(), at: now, text };
        self.change(number, |step| {
            step.shown.ask.iter_mut().for_each(|ask| ask.answer = Some(answer.clone()))
        });
        if of_task.is_some() {
            return self.show_task_ask(number, None);
        }
        self.needs_pass = true;
        if !answer.approved {
            let reason = answer.text.map(|text| format!(": {text}")).unwrap_or_default();
            let error = Failure::new(ErrorCode::Forbidden, format_args!("rejected by {}{reason}", answer.by));
            self.fail_step(now, number, error.with_reason(REJECTED));
        } else if self.steps[number].shown.kind == StepKind::Approve {
            self.change(number, |step| step.shown.result = json!(answer));
            self.end_step(now, number, RunStatus::Completed);
        } else {
            self.change(number, |step| step.needs_leave = false);
        }
    }

    pub fn cancel(&mut self, now: u64, caller: &Caller) -> Result<()> {
        self.require_grant(caller)?;
        match self.record.status {
            RunStatus::Cancelled => {}
            status if status.has_ended() => return conflict(format_args!("the run has already {status}")),
            _ => self.end(now, RunStatus::Cancelled),
        }
        Ok(())
    }

    pub fn retry(&mut self, now: u64, caller: &Caller) -> Result<()> {
        require_person(caller, "retry")?;
        self.require_grant(caller)?;
        // Otherwise anyone could bring back what its starter has cancelled, with the starter's rights.
        if self.record.status.has_ended() && self.record.rights.is_none() && self.record.grant.is_none() {
            let owners = [hotplate_sdk::grant::ADMIN.to_owned()];
            let grants = self.record.starter.access().map_or(&owners[..], |access| &access.grants);
            grants
                .iter()
                .try_for_each(|grant| caller.require(grant, "retrying a run whose starter has it"))?;
        }
        match self.record.status {
            RunStatus::Completed => return conflict("the run has completed; start another"),
            RunStatus::Running => return conflict("the run is running"),
            RunStatus::Failed => self.reopen_failed_steps(caller),
            RunStatus::Waiting | RunStatus::Cancelled => {}
        }
        for number in self.unfinished() {
            if self.steps[number].shown.error.is_some() {
                self.change(number, |step| step.shown.wake_at = None);
            }
        }
        let record = &mut self.record;
        (record.status, record.updated_at, record.setback) = (RunStatus::Running, now, None);
        (record.error, record.failed_step) = (None, None);
        (self.needs_pass, self.must_save) = (true, true);
        Ok(())
    }

    /// A failure that the workflow has caught and gone on from stays as it is.
    fn reopen_failed_steps(&mut self, caller: &Caller) {
        // Its starter's token has been revoked, and nobody else could finish it.
        if self.record.error.as_ref().is_some_and(|error| error.code == ErrorCode::Unauthenticated)
            && self.record.starter.token().is_some()
        {
            self.record.starter = caller.in_place_of(&self.record.starter);
        }
        let cause = self.record.failed_step.as_ref().and_then(|name| self.numbers.get(name));
        let last = cause.copied().unwrap_or(self.steps.len().saturating_sub(1));
        for number in 0..self.steps.len() {
            let step = &self.steps[number];
            // It is that one, or has failed since that began.
            if step.shown.status == RunStatus::Failed && step.steps_at_end > last {
                self.change(number, |step: &mut Step| {
                    (step.shown.status, step.failures) = (RunStatus::Cancelled, 0)
                });
            }
        }
    }
}

//! From a running task to its recorded outcome.

use std::time::Duration;

use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{Outcome, OutcomeStatus};
use hotplate_standard::task::{CancelTask, GetTask, Task, TaskOutcome, TaskStatus, WaitTask};
use tokio::time::{Instant, timeout};

use super::Workshop;
use super::delivery::{Claim, now};
use crate::link::Link;
use crate::settings::Settings;

const RESULT_TIMEOUT: Duration = Duration::from_secs(5);
/// For time limits, and for the outcome of another attempt. A change of status is heard of at once.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const LONGEST_UNSEEN: Duration = Duration::from_secs(20);

enum Ending {
    Outcome(Box<Outcome>),
    /// Another attempt has finished first.
    Overtaken,
    /// Through a fault of this host, or because it is stopping.
    Unfinished,
}

impl Workshop<'_> {
    pub(super) async fn follow(&self, mut claim: Claim) -> Result<()> {
        let ending = &self.wait_for_ending(&mut claim).await;
        let finish = |link: Link| {
            let latest = self.bench.borrow().held.get(&claim.delivery.id).unwrap_or(&claim.delivery).clone();
            async move {
                match ending {
                    Ending::Outcome(outcome) => latest.settle(&link, outcome).await,
                    Ending::Overtaken => latest.acknowledge(&link).await,
                    Ending::Unfinished => latest.give_back(&link).await,
                }
            }
        };
        Link::persist(self.context, finish).await;
        claim.forget(self.context).await
    }

    pub(super) async fn cancel(&self, task_id: &str) -> Result<()> {
        self.context
            .call::<Value>(CancelTask::NAME, &CancelTask { task_id: Some(task_id.to_owned()) })
            .await
            .map(drop)
    }

    async fn wait_for_ending(&self, claim: &mut Claim) -> Ending {
        let (mut changes, mut is_routine, mut last_seen) = (self.changes.subscribe(), false, Instant::now());
        loop {
            match self.look(claim, is_routine).await {
                Ok(Some(ending)) => return ending,
                _ if self.is_stopping() => return Ending::Unfinished,
                Ok(None) => last_seen = Instant::now(),
                Err(error)
                    if error.code() == ErrorCode::UnknownCommand || last_seen.elapsed() > LONGEST_UNSEEN =>
                {
                    warn!(
                        id = claim.delivery.id,
                        "a task is given back, because this host cannot follow it: {error}"
                    );
                    return Ending::Unfinished;
                }
                Err(_) => {}
            }
            let changed = async { while changes.recv().await.is_ok_and(|task| task != claim.task_id) {} };
            is_routine = tokio::select! {
                changed = timeout(BETWEEN_LOOKS, changed) => changed.is_err(),
                () = self.context.stopping() => false,
            };
        }
    }

    async fn look(&self, claim: &mut Claim, is_routine: bool) -> Result<Option<Ending>> {
        let task_id = Some(claim.task_id.clone());
        let task: Task = match self.context.call(GetTask::NAME, &GetTask { task_id: task_id.clone() }).await {
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::Forbidden) => {
                let outcome =
                    claim.delivery.outcome(self.name, OutcomeStatus::Failed, Some(error.to_string()));
                return Ok(Some(Ending::Outcome(Box::new(Outcome { task_id, ..outcome }))));
            }
            task => task?,
        };
        let (status, error) = match task.status {
            TaskStatus::Running | TaskStatus::Waiting => {
                return self.look_at_running(claim, &task, is_routine).await;
            }
            TaskStatus::Interrupted => return Ok(Some(Ending::Unfinished)),
            TaskStatus::Failed if task.crashed => return Ok(Some(Ending::Unfinished)),
            TaskStatus::Completed => (OutcomeStatus::Completed, None),
            TaskStatus::Failed => (OutcomeStatus::Failed, task.error),
            TaskStatus::Cancelled if claim.overdue.is_some() => {
                (OutcomeStatus::Failed, claim.overdue.clone())
            }
            TaskStatus::Cancelled => (OutcomeStatus::Cancelled, None),
        };
        let result = self.result_of(&claim.task_id).await?;
        let outcome = claim.delivery.outcome(self.name, status, error);
        Ok(Some(Ending::Outcome(Box::new(Outcome {
            task_id,
            result,
            cap: task.cap,
            token_usage: task.token_usage,
            ..outcome
        }))))
    }

    async fn look_at_running(
        &self,
        claim: &mut Claim,
        task: &Task,
        is_routine: bool,
    ) -> Result<Option<Ending>> {
        let context = self.context;
        claim.overdue = overdue(context.state()?, task);
        if claim.overdue.is_some() {
            // The task is stopped even if the reason cannot be kept.
            let saved = claim.save(context).await;
            return self.cancel(&claim.task_id).await.and(saved).map(|()| None);
        }
        let delivery = &claim.delivery;
        // That NATS is down is no reason to give up on the task.
        if is_routine
            && Link::once(context, async |link| delivery.has_outcome(&link).await).await.unwrap_or(false)
        {
            return self.cancel(&claim.task_id).await.map(|()| Some(Ending::Overtaken));
        }
        Ok(None)
    }

    async fn result_of(&self, task_id: &str) -> Result<Option<String>> {
        let query = WaitTask { task_id: Some(task_id.to_owned()), or_ask: true };
        // It waits only if someone has just continued the task, which is then looked at again.
        let outcome = timeout(RESULT_TIMEOUT, self.context.call::<TaskOutcome>(WaitTask::NAME, &query)).await;
        Ok(outcome.map_err(|_| Error::new(ErrorCode::Timeout, "the task has been continued"))??.result)
    }
}

fn overdue(settings: &Settings, task: &Task) -> Option<String> {
    let limits = [
        (Some(task.created_at).zip(settings.task_timeout), "it did not finish", "task_timeout"),
        (
            task.pending_ask.as_ref().map(|ask| (ask.ts, settings.approval_timeout)),
            "nobody approved its tool",
            "approval_timeout",
        ),
    ];
    limits.into_iter().find_map(|(limit, problem, key)| {
        let (_, allowed) =
            limit.filter(|&(since, allowed)| Duration::from_millis(now().saturating_sub(since)) > allowed)?;
        Some(format!("{problem} within {} (plugins.nats.{key})", humantime::format_duration(allowed)))
    })
}

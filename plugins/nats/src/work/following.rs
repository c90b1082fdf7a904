//! From a running task to its recorded outcome.

use std::time::Duration;

use hotplate_protocol::Command as _;
use hotplate_protocol::fleet::{Outcome, OutcomeStatus};
use hotplate_protocol::task::{CancelTask, GetMessages, GetTask, MessagePage, Task, TaskStatus};
use hotplate_sdk::prelude::*;
use tokio::time::timeout;

use super::Workshop;
use super::delivery::{Claim, now};
use crate::link::Link;
use crate::settings::Settings;

/// For time limits, and for the outcome of another attempt. A change of status is heard of at once.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

enum Ending {
    Outcome(Box<Outcome>),
    /// Another attempt has finished first.
    Overtaken,
    /// The host is stopping.
    Unfinished,
}

impl Workshop<'_> {
    pub(super) async fn follow(&self, mut claim: Claim) -> Result<()> {
        let (context, delivery) = (self.context, &claim.delivery.clone());
        match self.wait_for_ending(&mut claim).await {
            Ending::Outcome(outcome) => {
                let outcome = &outcome;
                Link::persist(context, |link| async move { delivery.settle(&link, outcome).await }).await
            }
            Ending::Overtaken => {
                Link::persist(context, |link| async move { delivery.acknowledge(&link).await }).await
            }
            Ending::Unfinished => {
                Link::persist(context, |link| async move { delivery.give_back(&link).await }).await
            }
        }
        claim.forget(context).await
    }

    async fn wait_for_ending(&self, claim: &mut Claim) -> Ending {
        let (mut changes, mut is_routine) = (self.changes.subscribe(), false);
        loop {
            match self.look(claim, is_routine).await {
                Ok(Some(ending)) => return ending,
                _ if self.is_stopping() => return Ending::Unfinished,
                Ok(None) => {}
                Err(error) => {
                    debug!(task = claim.task_id, "a task of the fleet could not be looked at: {error}")
                }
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
            TaskStatus::Completed => (OutcomeStatus::Completed, None),
            TaskStatus::Failed => (OutcomeStatus::Failed, task.error),
            TaskStatus::Cancelled if claim.overdue.is_some() => {
                (OutcomeStatus::Failed, claim.overdue.clone())
            }
            TaskStatus::Cancelled => (OutcomeStatus::Cancelled, None),
        };
        let result =
            if status == OutcomeStatus::Completed { self.result_of(&claim.task_id).await? } else { None };
        let outcome = claim.delivery.outcome(self.name, status, error);
        Ok(Some(Ending::Outcome(Box::new(Outcome {
            task_id,
            result,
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
        let (context, cancel) = (self.context, CancelTask { task_id: Some(task.task_id.clone()) });
        claim.overdue = overdue(context.state()?, task);
        if claim.overdue.is_some() {
            claim.save(context).await?;
            return context.call::<Value>(CancelTask::NAME, &cancel).await.map(|_| None);
        }
        let delivery = &claim.delivery;
        if is_routine && Link::once(context, async |link| delivery.has_outcome(&link).await).await? {
            return context.call::<Value>(CancelTask::NAME, &cancel).await.map(|_| Some(Ending::Overtaken));
        }
        Ok(None)
    }

    async fn result_of(&self, task_id: &str) -> Result<Option<String>> {
        let mut last =
            GetMessages { task_id: Some(task_id.to_owned()), limit: Some(4), reverse: true, cursor: None };
        loop {
            let page: MessagePage = self.context.call(GetMessages::NAME, &last).await?;
            let result =
                page.messages.into_iter().find(|message| message.kind.said() == Some("completion_result"));
            last.cursor = page.next;
            if result.is_some() || last.cursor.is_none() {
                return Ok(result.map(|message| message.text));
            }
        }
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

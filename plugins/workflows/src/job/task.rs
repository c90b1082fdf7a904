//! Following a step's task on this host: starting it once, continuing it after an interruption, and waiting for its end.

use std::time::Duration;

use hotplate_protocol::Command;
use hotplate_sdk::prelude::*;
use hotplate_standard::asks;
use hotplate_standard::task::*;

use super::assignment::{Assignment, News, Reporter, Tries, Turn, failed};
use crate::ledger::{MOST_CRASHES, TaskEnding};
use crate::record::{Step, TaskProgress};

/// In case an event is missed, as when the task's host dies.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const GO_ON: &str = "Your work was interrupted. Check how far you got, and finish this:";

async fn call<C: Command + Sync>(context: &Context, command: &C) -> Result<C::Output> {
    context.call(C::NAME, command).await
}

/// A step has one task in each place, whatever its attempt.
fn key_of(run_id: &str, number: usize, progress: &TaskProgress) -> String {
    format!("workflow/{run_id}/{number}/{}", progress.moves)
}

async fn enter(context: &Context, progress: &TaskProgress) -> Result<Context> {
    match &progress.directory {
        Some(directory) => context.enter(directory).await,
        None => Ok(context.clone()),
    }
}

/// Cancels a step's task, if it has one here.
pub async fn stop(context: &Context, run_id: &str, number: usize, step: &Step) {
    let Some(progress) = step.task.as_ref().filter(|progress| !progress.is_on_fleet) else { return };
    let stopping = async {
        let task_id = match step.shown.task_id.clone() {
            None => {
                enter(context, progress).await?.call(FIND_TASK, &key_of(run_id, number, progress)).await?
            }
            known => known,
        };
        // The run's own rights may have been revoked.
        if task_id.is_some() {
            call(&context.as_host(), &CancelTask { task_id }).await.map(drop)
        } else {
            Ok(())
        }
    };
    if let Err(error) = stopping.await {
        warn!(run = run_id, "the task of the step `{}` was not stopped: {error}", step.shown.name);
    }
}

pub async fn follow(assignment: Assignment, reporter: &Reporter) -> TaskEnding {
    let timeout = assignment.timeout();
    let mut follower = Follower { assignment, reporter, crashes: 0 };
    let following = async {
        let mut tries = Tries::default();
        loop {
            match follower.look().await {
                Ok(Some(ending)) => return ending,
                Ok(None) => tries = Tries::default(),
                Err(error) if let Some(ending) = tries.after(&error).await => return ending,
                Err(_) => {}
            }
        }
    };
    tokio::select! {
        ending = following => ending,
        ending = timeout => {
            let Assignment { context, run_id, number, step, .. } = &follower.assignment;
            stop(context, run_id, *number, step).await;
            ending
        }
    }
}

struct Follower<'a> {
    /// Its step is kept as it is stored.
    assignment: Assignment,
    reporter: &'a Reporter,
    crashes: u32,
}

impl Follower<'_> {
    /// `cost` is the step's share of what this task has cost.
    async fn note(&mut self, task_id: Option<String>, progress: TaskProgress, cost: f64) {
        let (step, cost) = (&mut self.assignment.step, progress.cost_elsewhere + cost);
        (step.shown.task_id, step.task, step.shown.cost) = (task_id.clone(), Some(progress.clone()), cost);
        self.reporter.tell(News::Progress { task_id, progress, cost }).await;
    }

    /// Takes the task one stage further. It can be repeated from any point.
    async fn look(&mut self) -> Result<Option<TaskEnding>> {
        let Some(id) = self.assignment.step.shown.task_id.clone() else {
            return self.start().await.map(|()| None);
        };
        let (context, mut progress) = (self.assignment.context.clone(), self.assignment.progress());
        let TaskOutcome { task, result, .. } =
            match call(&context, &WaitTask { task_id: Some(id.clone()), or_ask: true }).await {
                // Its own task was deleted between two attempts.
                Err(error)
                    if error.code() == ErrorCode::NotFound
                        && self.assignment.request.work.task.is_none()
                        && progress.turns_before.is_none() =>
                {
                    self.note(None, progress, 0.0).await;
                    return Ok(None);
                }
                outcome => outcome?,
            };
        let spent = task.token_usage.total_cost;
        let cost = (spent - *progress.cost_before.get_or_insert(spent)).max(0.0);
        if let Some(ask) = &task.pending_ask {
            self.note(Some(id.clone()), progress, cost).await;
            return self.show_ask(&id, ask).await.map(|()| None);
        }
        let turns_before = *progress.turns_before.get_or_insert(task.turns);
        self.note(Some(id.clone()), progress, cost).await;
        let prompt = self.assignment.request.work.text.clone();
        if task.turns <= turns_before {
            return self.resume(&id, Some(prompt)).await.map(|()| None);
        }
        self.crashes += u32::from(task.crashed);
        let was_cut_off =
            task.status == TaskStatus::Interrupted || (task.crashed && self.crashes <= MOST_CRASHES);
        if was_cut_off {
            return self.go_on(&id, prompt).await;
        }
        Ok(Some(match task.status {
            TaskStatus::Cancelled => failed(ErrorCode::Cancelled, "its task was cancelled", true),
            _ => self.assignment.ending(Turn {
                task_id: id,
                directory: Some(task.directory),
                answer: result,
                error: task.error,
            }),
        }))
    }

    async fn go_on(&self, id: &str, prompt: String) -> Result<Option<TaskEnding>> {
        let Assignment { context, step, request, .. } = &self.assignment;
        let queue = call(context, &GetTask { task_id: Some(id.to_owned()) }).await?.queued_messages;
        // Then it was still waiting for its turn, and has done nothing.
        let text = if queue.iter().flatten().any(|message| message.text.ends_with(&prompt)) {
            None
        } else if step.once || request.policy.once {
            return Ok(Some(TaskEnding::Interrupted));
        } else {
            Some(if self.assignment.is_shell() { prompt } else { format!("{GO_ON}\n\n{prompt}") })
        };
        self.resume(id, text).await.map(|()| None)
    }

    async fn start(&mut self) -> Result<()> {
        let Assignment { context, run_id, number, request, step } = &self.assignment;
        let mut progress = self.assignment.progress();
        let key = key_of(run_id, *number, &progress);
        let context = enter(context, &progress).await?;
        // The prompt may have been edited since, and `StartNewTask` would then refuse the key.
        let found: Option<String> =
            context.call(FIND_TASK, &key).await.map_err(|error| match error.code() {
                ErrorCode::UnknownCommand => {
                    Error::failed("it needs the `tasks` plugin, which this host lacks")
                }
                _ => error,
            })?;
        // One that an earlier attempt left has not had this one's prompt.
        progress.turns_before = (found.is_none() || step.failures == 0).then_some(0);
        progress.cost_before = Some(0.0);
        let task = StartNewTask {
            text: request.work.text.clone(),
            configuration: Some(self.assignment.first_configuration()),
            new_tab: Some(true),
            idempotency_key: Some(key),
            ..StartNewTask::default()
        };
        let task_id = match found {
            Some(task_id) => task_id,
            None => call(&context, &task).await?.task_id,
        };
        self.note(Some(task_id), progress, 0.0).await;
        Ok(())
    }

    /// Without text, it runs what is queued.
    async fn resume(&self, id: &str, text: Option<String>) -> Result<()> {
        let (task_id, configuration) = (Some(id.to_owned()), Some(self.assignment.configuration()));
        call(
            &self.assignment.context,
            &ResumeTask { task_id, run_queued: text.is_none(), text, configuration },
        )
        .await
        .map(drop)
    }

    /// Returns once the task no longer waits on `ask`.
    async fn show_ask(&self, id: &str, ask: &Message) -> Result<()> {
        let context = &self.assignment.context;
        let mut changes = context.subscribe_about(&[STATUS_CHANGED], id).await?;
        let (question, detail) = match (asks::describe(ask), asks::question_in(ask)) {
            (Some((what, detail)), _) => (format!("The agent wants to {what}"), detail),
            (None, Some((question, suggestions))) => (question, suggestions.join("\n")),
            (None, None) => (format!("The agent asks ({})", ask.kind), ask.text.clone()),
        };
        self.reporter.tell(News::Asking(Some((ask.ts, question, detail)))).await;
        let waiting = async {
            let query = GetTask { task_id: Some(id.to_owned()) };
            while call(context, &query).await?.pending_ask.is_some_and(|waiting| waiting.ts == ask.ts) {
                let _ = tokio::time::timeout(BETWEEN_LOOKS, changes.next()).await;
            }
            Ok(())
        };
        let outcome = waiting.await;
        self.reporter.tell(News::Asking(None)).await;
        outcome
    }
}

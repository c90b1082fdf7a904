//! Carrying out an order on a task that exists.

use hotplate_protocol::task::TaskStatus;
use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;

use super::stored::Stored;
use crate::order::{Choices, Order};
use crate::{access, current};

/// Carries out an order wholly or not at all.
pub async fn obey(task: &mut Stored, order: Order, caller: &Caller) -> Result<()> {
    let before = task.life().clone();
    let outcome = apply(task, order, caller).await;
    if outcome.is_err() {
        *task.life() = before;
    }
    outcome
}

async fn apply(task: &mut Stored, order: Order, caller: &Caller) -> Result<()> {
    let context = task.context.clone();
    let life = task.life();
    access::check_task(caller, &life.record)?;
    let next_runner = match &order {
        Order::Resume { choices: Choices { runner: Some(runner), .. }, .. } => Some(Some(&**runner)),
        Order::Resume { prompt: Some(_), .. } | Order::Send(_) => Some(life.record.runner.as_deref()),
        _ => None,
    };
    if let Some(runner) = next_runner {
        access::check_runner(&context.as_caller(caller.clone()), runner).await?;
    }
    access::note_influence(caller, &order, &mut life.record);
    match order {
        Order::Start { .. } => return Err(Error::new(ErrorCode::Conflict, "the task has already started")),
        Order::Resume { prompt, choices: Choices { runner, given } } => {
            current::set(&context, caller, &life.record.id).await?;
            if let Some(runner) = runner.filter(|runner| life.record.runner.as_ref() != Some(runner)) {
                if life.is_active() {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        "a task's runner cannot change while it runs; cancel it first",
                    ));
                }
                life.use_runner(runner);
            }
            life.configure(given);
            life.resume();
            prompt.map_or(Ok(()), |prompt| life.send(prompt.sent_by(caller)))?;
        }
        Order::Send(prompt) => life.send(prompt.sent_by(caller))?,
        Order::Answer { ts, approve, text } => life.answer(ts, approve, text, Vec::new())?,
        Order::Cancel => life.stop(TaskStatus::Cancelled),
        Order::Replace if life.record.connection.as_deref() != caller.client() => {}
        Order::Close | Order::Replace => life.close(),
        Order::DeleteQueued(id) => life.delete_queued(&id)?,
        Order::Delete if life.is_active() => {
            return Err(Error::new(ErrorCode::Conflict, "the task is running; cancel it first"));
        }
        Order::Delete => return task.delete().await,
        Order::Wake => {}
    }
    task.commit().await
}

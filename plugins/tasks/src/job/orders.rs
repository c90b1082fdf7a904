//! Carrying out an order on a task that exists.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, Mail, grant};
use hotplate_standard::task::TaskStatus;

use super::runner::{self, Runner};
use super::stored::Stored;
use crate::events;
use crate::lookup::{access, current};
use crate::mail::{Choices, Order};

/// Carries out an order and answers it. `runner` is the call of the open turn, if there is one.
///
/// An order that cannot be stored is undone, unless it stops work. The turn then ends anyway, as a failure:
/// that is the only ending that clients may be told of before it is stored.
pub async fn obey(task: &mut Stored, mail: Mail<Order>, runner: &mut Option<Runner>) {
    let Mail { message: order, caller, answer, .. } = mail;
    let before = task.lifecycle().clone();
    let rejects = matches!(order, Order::Answer { approve: false, .. });
    let closes = matches!(order, Order::Close | Order::Replace);
    if let Err(refusal) = apply(task, order, &caller).await {
        task.roll_back(before).await;
        return answer.send::<()>(Err(refusal));
    }
    let has_stopped = before.is_active() && !task.lifecycle().is_active();
    if has_stopped {
        // Before the write, which may take seconds to fail.
        runner::stop(task, runner).await;
    }
    let outcome = match task.commit().await {
        Ok(()) => Ok(()),
        Err(error) if has_stopped || (rejects && error.code() != ErrorCode::TooLarge) => {
            runner::stop(task, runner).await;
            task.give_up(&error).await;
            if closes { events::release(&task.context, &before.record.id).await } else { Ok(()) }
        }
        Err(error) => {
            task.roll_back(before).await;
            Err(error)
        }
    };
    answer.send(outcome);
}

async fn apply(task: &mut Stored, order: Order, caller: &Caller) -> Result<()> {
    let context = task.context.clone();
    let lifecycle = task.lifecycle();
    access::check_task(caller, &lifecycle.record)?;
    access::check_agent(caller, &order, &lifecycle.record)?;
    let has_prompt =
        matches!(order, Order::Resume { prompt: Some(_), .. } | Order::Send(_) | Order::Queue(_));
    let next_runner = match &order {
        Order::Resume { choices: Choices { runner: Some(runner), .. }, .. } => Some(Some(&**runner)),
        Order::Resume { run_queued: true, .. } => Some(lifecycle.record.runner.as_deref()),
        _ => has_prompt.then_some(lifecycle.record.runner.as_deref()),
    };
    if let Some(runner) = next_runner {
        access::check_runner(&context.as_caller(caller.clone()), runner).await?;
    }
    // A queue that waits for its directory takes further messages.
    if !lifecycle.is_active() && lifecycle.queue.is_empty() && has_prompt {
        check_directory(&context.as_caller(caller.clone()), lifecycle.record.creator.directory_str()).await?;
    }
    access::note_influence(caller, &order, &mut lifecycle.record);
    match order {
        Order::Start { .. } => return Err(Error::new(ErrorCode::Conflict, "the task has already started")),
        Order::Resume { prompt, choices: Choices { runner, given, notices }, run_queued } => {
            current::set(&context, caller, &lifecycle.record.id).await?;
            if let Some(runner) = runner.filter(|runner| lifecycle.record.runner.as_ref() != Some(runner)) {
                if lifecycle.is_active() {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        "a task's runner cannot change while it runs; cancel it first",
                    ));
                }
                lifecycle.use_runner(runner);
            }
            lifecycle.configure(given);
            lifecycle.resume();
            notices.iter().for_each(|notice| lifecycle.notice(notice));
            prompt.map_or(Ok(()), |prompt| lifecycle.send(prompt.sent_by(caller)))?;
            if run_queued {
                lifecycle.run_queued();
            }
        }
        Order::Send(prompt) => lifecycle.send(prompt.sent_by(caller))?,
        Order::Queue(prompt) => lifecycle.enqueue(prompt.sent_by(caller))?,
        Order::Answer { ts, approve, text } => {
            if approve && lifecycle.is_asking_about_host() {
                caller.require(grant::NETWORK, "allowing a host")?;
            }
            lifecycle.answer(ts, approve, text, Vec::new())?;
        }
        Order::Cancel => lifecycle.stop(TaskStatus::Cancelled),
        Order::Replace if lifecycle.record.connection.as_deref() != caller.client() => {}
        Order::Replace => lifecycle.close(),
        Order::Close => {
            lifecycle.close();
            lifecycle.signal(&[events::CLOSED]);
        }
        Order::DeleteQueued(id) => lifecycle.delete_queued(&id)?,
        Order::Delete if lifecycle.is_active() => {
            return Err(Error::new(ErrorCode::Conflict, "the task is running; cancel it first"));
        }
        Order::Delete => task.delete().await?,
        Order::Prune(before) if lifecycle.is_active() || lifecycle.record.updated_at >= before => {
            return Err(Error::new(ErrorCode::Conflict, "the task has been continued"));
        }
        Order::Prune(_) => task.delete().await?,
        Order::Tell(text) => lifecycle.tell(&text),
        Order::Wake => {}
        Order::Question(_) | Order::Delegate(_) => {
            return Err(Error::new(ErrorCode::Conflict, "the task's turn has ended"));
        }
        Order::SubtaskEnded { id, result } => lifecycle.take_subtask_result(&id, &result),
    }
    Ok(())
}

/// A turn there could only fail, and would hide how the task had ended.
async fn check_directory(context: &Context, directory: &str) -> Result<()> {
    match context.enter(directory).await {
        Err(error) if error.code() == ErrorCode::InvalidData => Err(Error::new(
            ErrorCode::Conflict,
            format_args!(
                "the task cannot be continued without its directory, and is left as it was: {error}"
            ),
        )),
        _ => Ok(()),
    }
}

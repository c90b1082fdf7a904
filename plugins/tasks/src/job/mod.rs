//! The job that is a task's one writer. It carries out one order, and the turn that this may open.
//!
//! It then returns, even with mail unread or messages queued, so that each turn starts in the newest code.

mod admission;
mod approval;
mod history;
mod orders;
mod questions;
mod runner;
mod sandbox;
mod stored;
mod subtasks;
mod turn;
mod typed_result;
pub mod worktree;

use std::time::Duration;

use futures_util::FutureExt;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, LostJob, Mail};
use hotplate_standard::task::TaskStatus;
use orders::obey;
use stored::Stored;

use crate::lifecycle::Lifecycle;
use crate::lookup::start_order::{StartOrder, Turn};
use crate::lookup::{access, current};
use crate::mail::{Choices, Inherited, JOB, Order, Prompt};
use crate::memory::{keys, running_limit};
use crate::store::{deleting, record};

/// Between attempts to store a failure. The pause doubles, because each attempt that fails is logged.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub async fn recover(context: Context, lost: LostJob) -> Result<()> {
    running_limit::leave(&context, &lost.key).await?;
    context.job(JOB, &lost.key).send(&Order::Wake).await
}

pub async fn run(context: Context, mut mailbox: Mailbox<Order>) -> Result<()> {
    // Before anything else, since jobs begin in order and may get their mail in another.
    let turn = context.state::<StartOrder>()?.turn(context.caller()).await;
    let Some(mail) = mailbox.recv().await else { return Ok(()) };
    // Any other start has waited for those before it, or has no place among them.
    let turn = matches!(mail.message, Order::Start { digest: None, inherited: None, .. }).then_some(turn);
    let Some(mut task) = open(&context, mailbox.key(), mail, turn).await else { return Ok(()) };
    let mut pause = FIRST_PAUSE;
    loop {
        if let Err(error) = carry_on(&mut task, &mut mailbox).await {
            task.give_up(&error).await;
        }
        subtasks::cancel_orphans(&mut task).await;
        // The job stays until the failure is stored: an open turn with no job is taken for a crash.
        if !task.has_unsaved_failure() {
            return Ok(());
        }
        match tokio::time::timeout(pause, mailbox.recv()).await {
            Ok(Some(mail)) => obey(&mut task, mail, &mut None).await,
            Ok(None) => return task.commit().await,
            Err(_) => {
                task.commit().await.ok();
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }
}

/// Answers the job's first mail. The task is returned even if that was refused, since it may have a turn due.
async fn open(context: &Context, id: &str, mail: Mail<Order>, turn: Option<Turn>) -> Option<Stored> {
    if let Order::Start { prompt, choices, inherited, digest } = mail.message {
        let created = async {
            let task = draft(context, id, prompt, choices, inherited, digest, &mail.caller).await?;
            create(task, id, &mail.caller, turn).await
        };
        let created = created.await;
        mail.answer.send(created.as_ref().map(drop).map_err(Error::clone));
        return created.ok();
    }
    match load(context, id, &mail.caller).await {
        Ok(mut task) => {
            obey(&mut task, mail, &mut None).await;
            Some(task)
        }
        // Its directory cannot be read either, so only a caller who may go anywhere can delete it.
        Err(error)
            if error.code() == ErrorCode::Failed
                && matches!(mail.message, Order::Delete)
                && mail.caller.directories().is_none() =>
        {
            mail.answer.send(deleting::remove_damaged(context, id).await);
            None
        }
        Err(error) => {
            mail.answer.send::<()>(Err(error));
            None
        }
    }
}

/// A new task, of which nothing is stored yet.
async fn draft(
    context: &Context,
    id: &str,
    prompt: Prompt,
    choices: Choices,
    inherited: Option<Inherited>,
    digest: Option<String>,
    caller: &Caller,
) -> Result<Stored> {
    if digest.is_some() {
        if record::Record::load(context, id).await?.is_some() {
            return Err(Error::new(ErrorCode::Conflict, "the task has already started"));
        }
        deleting::finish(context, id).await?;
    }
    let (parent, must_ask) = inherited.map(|inherited| (inherited.parent, inherited.must_ask)).unzip();
    let mut task =
        Stored::new(context, Lifecycle::start(id, prompt.sent_by(caller), parent, context.host_id()));
    task.lifecycle().record.runner = choices.runner;
    task.lifecycle().record.start_digest = digest;
    task.lifecycle().record.must_ask =
        must_ask == Some(true) || !caller.has_grant(hotplate_sdk::grant::AUTO_APPROVE);
    task.lifecycle().configure(choices.given);
    choices.notices.iter().for_each(|notice| task.lifecycle().notice(notice));
    Ok(task)
}

async fn create(mut task: Stored, id: &str, caller: &Caller, turn: Option<Turn>) -> Result<Stored> {
    // It must be current before its first event, which a client may answer with a command that names no task.
    let context = task.context.clone();
    let created = async {
        if task.lifecycle().record.parent.is_some() {
            return task.commit().await;
        }
        // So that the commit sends its write at once, ahead of the next task's.
        task.save_secrets().await?;
        current::set_if_created(&context, caller, id, turn, task.commit()).await
    };
    let created = created.await;
    if let Err(error) = created {
        context.memory().delete(&keys::secrets_key(id)).await?;
        return Err(error);
    }
    Ok(task)
}

async fn load(context: &Context, id: &str, caller: &Caller) -> Result<Stored> {
    let mut task = Stored::load(context, id).await?.ok_or_else(|| record::not_found(id))?;
    access::check_task(caller, &task.lifecycle().record)?;
    task.recover().await.map(|()| task)
}

/// Runs the turn that is due, if one is. Fails only if the store does.
async fn carry_on(task: &mut Stored, mailbox: &mut Mailbox<Order>) -> Result<()> {
    if task.lifecycle().is_between_turns() {
        if task.context.stopping().now_or_never().is_some() {
            task.lifecycle().stop(TaskStatus::Interrupted);
        } else {
            task.lifecycle().next_turn();
        }
        task.commit().await?;
    }
    if let Some(prompt) = task.lifecycle().starting.take() {
        admission::run_in_turn(task, mailbox, prompt).await?;
        // If this fails, its entries are only evicted sooner.
        task.refresh_memory().await.ok();
    }
    // A full mailbox refuses this, but then its unread mail starts the next job.
    if task.lifecycle().is_between_turns()
        && let Err(error) = task.context.job(JOB, mailbox.key()).send(&Order::Wake).await
    {
        debug!(task = mailbox.key(), "it was not woken for its next turn: {error}");
    }
    Ok(())
}

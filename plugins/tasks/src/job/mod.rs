//! The job that is a task's one writer. It carries out one order, and the turn that this may open.
//!
//! It then returns, even with mail unread or messages queued, so that each turn starts in the newest code.

mod orders;
mod questions;
mod stored;
mod turn;

use futures_util::FutureExt;
use hotplate_protocol::task::TaskStatus;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, LostJob, Mail};
use orders::obey;
use stored::Stored;

use crate::life::Life;
use crate::order::{JOB, Order};
use crate::record;
use crate::{access, current, memory};

pub async fn recover(context: Context, lost: LostJob) -> Result<()> {
    context.job(JOB, &lost.key).send(&Order::Wake).await
}

pub async fn run(context: Context, mut mailbox: Mailbox<Order>) -> Result<()> {
    let Some(Mail { message, caller, answer, .. }) = mailbox.recv().await else { return Ok(()) };
    let mut task = match open_and_obey(&context, mailbox.key(), message, &caller).await {
        Ok(task) => task,
        Err(error) => {
            answer.send::<()>(Err(error));
            return Ok(());
        }
    };
    let refusal = task.refusal.take();
    answer.send(refusal.map_or(Ok(()), Err));
    if let Err(error) = carry_on(&mut task.stored, &mut mailbox).await {
        task.stored.fail_without_store(&error).await?;
        return Err(error);
    }
    Ok(())
}

/// A task that is open, even if the order that opened it was refused: it may still have a turn to start.
struct Opened {
    stored: Stored,
    refusal: Option<Error>,
}

async fn open_and_obey(context: &Context, id: &str, order: Order, caller: &Caller) -> Result<Opened> {
    if let Order::Start { prompt, choices } = order {
        let mut stored = Stored::new(context, Life::start(id, prompt.sent_by(caller), context.host_id()));
        stored.life().record.runner = choices.runner;
        stored.life().record.must_ask = !caller.has_grant(hotplate_sdk::grant::AUTO_APPROVE);
        stored.life().configure(choices.given);
        // Before its first event, since any client may answer that with a command that names no task.
        let context = stored.context.clone();
        if let Err(error) = current::set_if_created(&context, caller, id, stored.commit()).await {
            context.memory().delete(&memory::secrets_key(id)).await?;
            return Err(error);
        }
        return Ok(Opened { stored, refusal: None });
    }
    let mut stored = Stored::load(context, id).await?.ok_or_else(|| record::not_found(id))?;
    access::check_task(caller, &stored.life().record)?;
    stored.life().recover();
    stored.commit().await?;
    let refusal = obey(&mut stored, order, caller).await.err();
    Ok(Opened { stored, refusal })
}

/// Runs the turn that is due, if one is. Fails only if the store does.
async fn carry_on(task: &mut Stored, mailbox: &mut Mailbox<Order>) -> Result<()> {
    if task.life().is_between_turns() {
        if task.context.stopping().now_or_never().is_some() {
            task.life().stop(TaskStatus::Interrupted);
        } else {
            task.life().next_turn();
        }
        task.commit().await?;
    }
    if let Some(prompt) = task.life().starting.take() {
        turn::run(task, mailbox, prompt).await?;
        task.refresh_memory().await;
    }
    if task.life().is_between_turns() {
        task.context.job(JOB, mailbox.key()).send(&Order::Wake).await?;
    }
    Ok(())
}

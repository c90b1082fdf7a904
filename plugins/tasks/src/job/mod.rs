//! The job that is a task's one writer. It carries out one order, and the turn that this may open.
//!
//! It then returns, even with mail unread or messages queued, so that each turn starts in the newest code.

mod questions;
mod stored;
mod turn;

use futures_util::FutureExt;
use hotplate_protocol::task::{QueuedMessage, TaskStatus};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Caller, LostJob, Mail};
use stored::{Stored, now};

use crate::commands::Choices;
use crate::life::Life;
use crate::record::{self, Queued};
use crate::{access, current};

pub const KIND: &str = "task";

#[derive(Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<String>,
}

impl Prompt {
    fn sent_by(self, sender: &Caller) -> Queued {
        let message = QueuedMessage {
            id: uuid::Uuid::new_v4().to_string(),
            timestamp: now(),
            text: self.text,
            images: self.images,
        };
        Queued { message, sender: sender.clone() }
    }
}

/// Mail to a task. A generation may be sent it by an older or a newer one, so variants only gain
/// optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Start {
        prompt: Prompt,
        choices: Choices,
    },
    Resume {
        prompt: Option<Prompt>,
        choices: Choices,
    },
    Answer {
        ts: Option<u64>,
        approve: bool,
        text: Option<String>,
    },
    Send(Prompt),
    Cancel,
    Close,
    /// Closes it, if it is the sending connection's own.
    Replace,
    DeleteQueued(String),
    Delete,
    /// Asks for nothing but what opening the task does: settling a crash, or starting a queued turn.
    Wake,
}

pub async fn recover(context: Context, lost: LostJob) -> Result<()> {
    context.job(KIND, &lost.key).send(&Order::Wake).await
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
        current::set(&stored.context, caller, id).await?;
        stored.commit().await?;
        return Ok(Opened { stored, refusal: None });
    }
    let mut stored = Stored::load(context, id).await?.ok_or_else(|| record::not_found(id))?;
    access::check_task(caller, &stored.life().record)?;
    stored.life().recover();
    stored.commit().await?;
    let refusal = obey(&mut stored, order, caller).await.err();
    Ok(Opened { stored, refusal })
}

/// Carries out an order wholly or not at all.
async fn obey(task: &mut Stored, order: Order, caller: &Caller) -> Result<()> {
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
    }
    if task.life().is_between_turns() {
        task.context.job(KIND, mailbox.key()).send(&Order::Wake).await?;
    }
    Ok(())
}

//! One turn: the runner's updates and the task's mail, until either ends it.

use std::time::Duration;

use hotplate_protocol::task::TaskStatus;
use hotplate_runner::{Outcome, PREFIX, Turn, Update};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Call, Step};
use tokio::time::Instant;

use super::orders::obey;
use super::questions::Questions;
use super::stored::Stored;
use crate::order::Order;
use crate::record::Queued;
use crate::runners;

/// Each update repeats a message's whole text, so there are at most 20 a second.
const BETWEEN_UPDATES: Duration = Duration::from_millis(50);
/// A fast stream is committed in batches of this many changes, which is about half a megabyte.
const MOST_UNCOMMITTED: usize = 16;

/// Fails only if the store does.
pub async fn run(task: &mut Stored, mailbox: &mut Mailbox<Order>, prompt: Queued) -> Result<()> {
    match begin(task, prompt).await {
        Ok((call, questions)) => follow(task, mailbox, call, questions).await?,
        Err(error) => task.life().fail(&error.to_string()),
    }
    task.commit().await
}

async fn begin(task: &mut Stored, Queued { message, sender }: Queued) -> Result<(Call, Questions)> {
    let context = task.context.as_caller(sender).enter(task.context.caller().directory_str()).await?;
    let runner = match task.life().record.runner.clone() {
        Some(runner) => runner,
        None => runners::default(&context).await?,
    };
    task.life().use_runner(runner.clone());
    let record = &task.life().record;
    let mut turn = Turn::default();
    (turn.task_id, turn.number, turn.resume) = (record.id.clone(), record.turns, record.resume.clone());
    (turn.prompt, turn.images) = (message.text, message.images);
    let call = context.begin(&format!("{PREFIX}{runner}"), &turn).await?;
    Ok((call, Questions::new(context, turn.prompt)))
}

/// Returning drops the call, which cancels the runner.
async fn follow(
    task: &mut Stored,
    mailbox: &mut Mailbox<Order>,
    mut call: Call,
    mut questions: Questions,
) -> Result<()> {
    let (mut next_update, mut has_unshown) = (Instant::now(), false);
    while task.life().record.turn_open {
        tokio::select! {
            // Mail first, so that a flood of output cannot hold up a cancel.
            biased;
            mail = mailbox.recv() => match mail {
                Some(mail) => {
                    mail.answer.send(obey(task, mail.message, &mail.caller).await);
                    questions.settle(task).await?;
                }
                None => task.life().stop(TaskStatus::Interrupted),
            },
            () = tokio::time::sleep_until(next_update), if has_unshown => {
                task.life().transcript.show();
                task.commit().await?;
                (next_update, has_unshown) = (Instant::now() + BETWEEN_UPDATES, false);
            }
            step = call.next() => {
                take_step(task, &mut questions, step).await?;
                has_unshown = true;
                if task.life().transcript.uncommitted() >= MOST_UNCOMMITTED {
                    task.commit().await?;
                }
            }
        }
    }
    Ok(())
}

async fn take_step(task: &mut Stored, questions: &mut Questions, step: Result<Step>) -> Result<()> {
    match step {
        Ok(Step::Question(question, answer)) => questions.receive(task, question.parse(), answer).await?,
        Ok(Step::Progress(update)) => match update.parse() {
            Ok(Update::ToolUnasked(tool)) => questions.note_unasked(task, &tool).await?,
            Ok(Update::Withdraw) => questions.withdraw(task).await?,
            Ok(update) => task.life().update(update),
            // A newer runner may report things that this version cannot show.
            Err(error) => debug!("skipped a runner's update: {error}"),
        },
        Ok(Step::Done(outcome)) => match outcome.parse::<Outcome>() {
            Ok(outcome) => task.life().complete(&outcome.answer),
            Err(error) => task.life().fail(&format!("the runner gave an {error}")),
        },
        Ok(_) => {}
        Err(error) => {
            let runner = task.life().record.runner.clone().unwrap_or_default();
            let is_missing = error.code() == ErrorCode::UnknownCommand
                && error.to_string().contains(&format!("`{PREFIX}"));
            let cause = if is_missing {
                runners::explain_missing(&task.context, &runner).await
            } else {
                error.to_string()
            };
            task.life().record.crashed = error.code() == ErrorCode::PluginCrashed;
            task.life().fail(&cause);
        }
    }
    Ok(())
}

//! One turn: the runner's updates and the task's mail, until either ends it.

use std::time::Duration;

use hotplate_protocol::task::TaskStatus;
use hotplate_runner::{Outcome, PREFIX, Question, Turn, Update};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Call, Step};
use tokio::time::Instant;

use super::orders::obey;
use super::questions::Questions;
use super::stored::Stored;
use crate::order::Order;
use crate::record::{self, Queued};
use crate::runners;

/// Each update repeats a message's whole text, so there are at most 20 a second.
const BETWEEN_UPDATES: Duration = Duration::from_millis(50);
/// A fast stream is committed in batches of this many changes, which is about half a megabyte.
const MOST_UNCOMMITTED: usize = 16;

/// Fails only if the store does.
pub async fn run(task: &mut Stored, mailbox: &mut Mailbox<Order>, prompt: Queued) -> Result<()> {
    match begin(task, &prompt).await {
        Ok((call, questions)) => {
            follow(task, mailbox, call, TurnState { questions, unspent: Some(prompt) }).await?
        }
        Err(error) => {
            let is_refused = matches!(error.code(), ErrorCode::Unauthenticated | ErrorCode::Forbidden);
            fail(task, Some(prompt).filter(|_| !is_refused), error.code(), &error.to_string());
        }
    }
    // An order that could not be stored has already failed the task.
    if task.has_unsaved_failure() { Ok(()) } else { task.commit().await }
}

async fn begin(task: &mut Stored, Queued { message, sender }: &Queued) -> Result<(Call, Questions)> {
    let context = task.context.as_caller(sender.clone()).enter(task.context.caller().directory_str()).await?;
    let runner = match task.life().record.runner.clone() {
        Some(runner) => runner,
        None => runners::default(&context).await?,
    };
    task.life().use_runner(runner.clone());
    let record = &task.life().record;
    let mut turn = Turn::default();
    (turn.task_id, turn.number, turn.resume) = (record.id.clone(), record.turns, record.resume.clone());
    (turn.prompt, turn.images) = (message.text.clone(), message.images.clone());
    let call = context.begin(&format!("{PREFIX}{runner}"), &turn).await?;
    Ok((call, Questions::new(context, turn.prompt)))
}

/// What a turn remembers between the runner's steps.
struct TurnState {
    questions: Questions,
    /// The prompt, until the runner shows that it has begun the work.
    unspent: Option<Queued>,
}

/// Returning drops the call, which cancels the runner.
async fn follow(
    task: &mut Stored,
    mailbox: &mut Mailbox<Order>,
    call: Call,
    mut state: TurnState,
) -> Result<()> {
    let (mut runner, mut next_update, mut has_unshown) = (Some(call), Instant::now(), false);
    while task.life().record.turn_open
        && let Some(call) = &mut runner
    {
        tokio::select! {
            // Mail first, so that a flood of output cannot hold up a cancel.
            biased;
            mail = mailbox.recv() => match mail {
                Some(mail) => {
                    obey(task, mail, &mut runner).await;
                    state.questions.settle(task).await?;
                }
                None => task.life().stop(TaskStatus::Interrupted),
            },
            () = tokio::time::sleep_until(next_update), if has_unshown => {
                task.life().transcript.show();
                task.commit().await?;
                (next_update, has_unshown) = (Instant::now() + BETWEEN_UPDATES, false);
            }
            step = call.next() => {
                take_step(task, &mut state, step).await?;
                has_unshown = true;
                if task.life().transcript.uncommitted() >= MOST_UNCOMMITTED {
                    task.commit().await?;
                }
            }
        }
    }
    Ok(())
}

async fn take_step(task: &mut Stored, state: &mut TurnState, step: Result<Step>) -> Result<()> {
    let TurnState { questions, unspent } = state;
    match step {
        Ok(Step::Question(question, answer)) => {
            let question = question.parse();
            unspent.take_if(|_| !matches!(question, Ok(Question::Brief | Question::History)));
            questions.receive(task, question, answer).await?;
        }
        Ok(Step::Progress(update)) => {
            let update = update.parse();
            unspent.take_if(|_| !matches!(update, Ok(Update::Notice(_))));
            match update {
                Ok(Update::ToolUnasked(tool)) => questions.note_unasked(task, &tool).await?,
                Ok(Update::Withdraw) => questions.withdraw(task).await?,
                Ok(update) => task.life().update(update),
                // A newer runner may report things that this version cannot show.
                Err(error) => debug!("skipped a runner's update: {error}"),
            }
        }
        Ok(Step::Done(outcome)) => match outcome.parse::<Outcome>() {
            Ok(outcome) => task.life().complete(&outcome.answer),
            Err(error) => task.life().fail(&format!("the runner gave an {error}")),
        },
        Ok(_) => {}
        Err(error) => runner_failed(task, unspent.take(), &error).await,
    }
    Ok(())
}

async fn runner_failed(task: &mut Stored, unspent: Option<Queued>, error: &Error) {
    let mut cause = error.to_string();
    let could_not_start = match error.code() {
        ErrorCode::Overloaded | ErrorCode::Unavailable => true,
        ErrorCode::UnknownCommand if cause.contains(&format!("`{PREFIX}")) => {
            let runner = task.life().record.runner.clone().unwrap_or_default();
            cause = runners::explain_missing(&task.context, &runner).await;
            true
        }
        // The host has no code for a program that is missing or may not be run, only these words.
        ErrorCode::Failed => cause.starts_with("cannot start `"),
        _ => false,
    };
    task.life().record.crashed = error.code() == ErrorCode::PluginCrashed;
    fail(task, unspent.filter(|_| could_not_start), error.code(), &cause);
}

/// Fails the turn, and may put `unstarted` back in the queue.
fn fail(task: &mut Stored, unstarted: Option<Queued>, code: ErrorCode, cause: &str) {
    let context = task.context.clone();
    let life = task.life();
    // Whoever sent a lone message sees what is missing, mends it, and expects the next one to be the one that runs.
    let unstarted = unstarted.filter(|_| code == ErrorCode::Overloaded || life.is_working_through_queue());
    // The whole queue is sent as one event.
    let fits = |prompt: &Queued| record::fits_in_a_frame(&context, &(prompt, &life.queue)).unwrap_or(false);
    match unstarted.filter(fits) {
        Some(prompt) => life.postpone(prompt, cause),
        None => life.fail(cause),
    }
}

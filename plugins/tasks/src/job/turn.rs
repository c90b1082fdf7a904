//! One turn: the runner's updates and the task's mail, until either ends it.

use std::time::Duration;

use futures_util::future::OptionFuture;
use hotplate_runner::{Outcome, PREFIX, Question, Turn, Update};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Call, Mail, Step};
use hotplate_standard::task::{QueuedMessage, TaskStatus};
use tokio::time::Instant;

use super::orders::obey;
use super::questions::Questions;
use super::runner::{self, Runner};
use super::stored::Stored;
use super::{sandbox, subtasks};
use crate::job::worktree;
use crate::lifecycle::allowance::{Allowance, Clocks, Reached};
use crate::lifecycle::output_limit::OutputBudget;
use crate::mail::Order;
use crate::runners;
use crate::settings::Settings;
use crate::store::record::{self, Queued};

/// Each update repeats a message's whole text, so there are at most 20 a second.
const BETWEEN_UPDATES: Duration = Duration::from_millis(50);
/// A fast stream is committed in batches of this many changes, which is about half a megabyte.
const MOST_UNCOMMITTED: usize = 16;
const BEFORE_NOTICE: Duration = Duration::from_secs(2);

/// Fails only if the store does.
pub async fn run(task: &mut Stored, mailbox: &mut Mailbox<Order>, prompt: Queued) -> Result<()> {
    let begun = async {
        let sender = task
            .context
            .as_caller(prompt.sender.clone())
            .enter(task.context.caller().directory_str())
            .await?;
        worktree::repair(&sender).await;
        if task.wants_checkpoints() == Some(true) {
            record_start(task, mailbox, &sender, &mut None).await;
        }
        match task.lifecycle().record.turn_open {
            true => begin(task, &sender, &prompt.message).await.map(|begun| Some((sender, begun))),
            false => Ok(None),
        }
    };
    match begun.await {
        Ok(None) => {}
        Ok(Some((sender, (call, questions)))) => {
            let used = &task.lifecycle().record.token_usage;
            let used_before = (used.requests, used.total_cost);
            let clocks = task.with_settings(Clocks::of)?;
            let mut state = TurnState {
                sender,
                was_held: false,
                questions,
                unspent: Some(prompt),
                subtasks: 0,
                clocks,
                used_before,
            };
            let mut runner = Some(Runner::new(call));
            let followed = follow(task, mailbox, &mut runner, &mut state).await;
            runner::stop(task, &mut runner).await;
            followed?
        }
        Err(error) => {
            let is_refused = matches!(error.code(), ErrorCode::Unauthenticated | ErrorCode::Forbidden);
            fail(task, Some(prompt).filter(|_| !is_refused), error.code(), &error.to_string());
        }
    }
    commit_end(task).await
}

pub async fn commit_end(task: &mut Stored) -> Result<()> {
    // An order that could not be stored has already failed the task.
    if task.has_unsaved_failure() { Ok(()) } else { task.commit().await }
}

/// Takes the task's mail meanwhile, which may end the turn. `runner` is its call, if that has begun.
async fn record_start(
    task: &mut Stored,
    mailbox: &mut Mailbox<Order>,
    sender: &Context,
    runner: &mut Option<Runner>,
) {
    let (mut recording, mut notice_due) =
        (std::pin::pin!(task.recording_of_start(sender.clone())), Some(Instant::now() + BEFORE_NOTICE));
    while task.lifecycle().record.turn_open {
        tokio::select! {
            outcome = &mut recording => return task.note_start(sender.clone(), outcome),
            Some(()) = OptionFuture::from(notice_due.map(tokio::time::sleep_until)) => {
                notice_due = None;
                task.lifecycle().notice("Waiting for a checkpoint of the task's directory. The first one there takes longest.");
                // If this fails, so will the turn's next.
                task.commit().await.ok();
            }
            mail = mailbox.recv() => match mail {
                Some(mail) => obey(task, mail, runner).await,
                None => task.lifecycle().stop(TaskStatus::Interrupted),
            },
        }
    }
    // It may have got as far as to store something.
    task.lifecycle().record.has_checkpoints = true;
}

async fn begin(task: &mut Stored, context: &Context, message: &QueuedMessage) -> Result<(Call, Questions)> {
    let runner = match task.lifecycle().record.runner.clone() {
        Some(runner) => runner,
        None => runners::default(context).await?,
    };
    task.lifecycle().use_runner(runner.clone());
    let context = sandbox::confine(task, context, &runner).await?;
    let most = context.state::<Settings>()?.max_output.unwrap_or(bytesize::ByteSize::mib(64));
    task.lifecycle().output = Some(OutputBudget::of(most.as_u64()));
    let record = &task.lifecycle().record;
    let mut turn = Turn::default();
    (turn.task_id, turn.number, turn.resume) = (record.id.clone(), record.turns, record.resume.clone());
    (turn.prompt, turn.images, turn.depth) = (message.text.clone(), message.images.clone(), record.depth());
    let call = context.begin(&format!("{PREFIX}{runner}"), &turn).await?;
    Ok((call, Questions::new(context, turn.prompt, task.with_settings(|settings| settings.output_schema())?)))
}

/// What a turn remembers between the runner's steps.
struct TurnState {
    /// In the task's directory, and in no sandbox.
    sender: Context,
    was_held: bool,
    questions: Questions,
    /// The prompt, until the runner shows that it has begun the work.
    unspent: Option<Queued>,
    /// How many it has started.
    subtasks: usize,
    clocks: Clocks,
    /// The task's requests and cost before this turn.
    used_before: (u64, f64),
}

async fn follow(
    task: &mut Stored,
    mailbox: &mut Mailbox<Order>,
    runner: &mut Option<Runner>,
    state: &mut TurnState,
) -> Result<()> {
    let (mut next_update, mut has_unshown) = (Instant::now(), false);
    while task.lifecycle().record.turn_open
        && let Some(call) = runner
    {
        tokio::select! {
            // Mail first, so that a flood of output cannot hold up a cancel.
            biased;
            mail = mailbox.recv() => match mail {
                Some(mail) => {
                    take_mail(task, state, mail, runner).await?;
                    state.questions.settle(task).await?;
                }
                None => task.lifecycle().stop(TaskStatus::Interrupted),
            },
            reached = state.clocks.run_out() => stop_at_cap(task, state.unspent.take(), &reached),
            Some(()) = OptionFuture::from(state.questions.host_deadline().map(tokio::time::sleep_until)) => {
                state.questions.give_up_on_host(task).await?;
            }
            () = tokio::time::sleep_until(next_update), if has_unshown => {
                task.lifecycle().transcript.show();
                task.commit().await?;
                (next_update, has_unshown) = (Instant::now() + BETWEEN_UPDATES, false);
            }
            step = call.next() => {
                match step {
                    None => continue,
                    Some(Ok(Step::Question(question, answer))) if matches!(question.parse(), Ok(Question::Checkpoint)) => {
                        // One from before a wait for a place would count what others did meanwhile.
                        if task.wants_checkpoints().is_none_or(|is_made| is_made && state.was_held) {
                            record_start(task, mailbox, &state.sender, runner).await;
                        }
                        answer.send(Ok(()));
                    }
                    Some(step) => take_step(task, state, step).await?,
                }
                has_unshown = true;
                // A turn's end is committed only once its runner has stopped.
                if task.lifecycle().record.turn_open && task.lifecycle().transcript.uncommitted() >= MOST_UNCOMMITTED {
                    task.commit().await?;
                }
            }
        }
        if let Some(reached) = state.questions.declined.take() {
            stop_at_cap(task, state.unspent.take(), &reached);
        }
        task.divide_turn().await;
    }
    Ok(())
}

async fn take_mail(
    task: &mut Stored,
    state: &mut TurnState,
    mail: Mail<Order>,
    runner: &mut Option<Runner>,
) -> Result<()> {
    match mail.message {
        Order::Question(question) => state.questions.add_question(question, mail.answer),
        Order::Delegate(request) => {
            let started = subtasks::start(task, &state.questions.context, state.subtasks, request).await;
            state.subtasks += usize::from(started.is_ok());
            match &started {
                Ok(id) => task.activity.name_subtask(id),
                Err(_) => task.activity.end_subtask(),
            }
            task.commit().await?;
            mail.answer.send(started);
        }
        Order::SubtaskEnded { ref id, .. } if task.lifecycle().record.subtasks.contains(id) => {
            task.activity.end_subtask();
            // Before the agent hears of it, and goes on.
            task.divide_turn().await;
            obey(task, mail, runner).await;
        }
        _ => obey(task, mail, runner).await,
    }
    Ok(())
}

async fn take_step(task: &mut Stored, state: &mut TurnState, step: Result<Step>) -> Result<()> {
    let TurnState { questions, unspent, clocks, used_before, was_held, .. } = state;
    match step {
        Ok(Step::Question(question, answer)) => {
            let question = question.parse();
            unspent.take_if(|_| {
                !matches!(question, Ok(Question::Brief | Question::History | Question::MayRequest))
            });
            if matches!(question, Ok(Question::Approve(_))) {
                task.activity.note_request_for_leave();
            }
            questions.receive(task, question, answer).await?;
        }
        Ok(Step::Progress(update)) => {
            let update = update.parse();
            unspent.take_if(|_| {
                !matches!(update, Ok(Update::Notice(_) | Update::HeldBy(_) | Update::ReportsAllTools))
            });
            update.iter().for_each(|update| task.activity.note(update));
            match update {
                Ok(Update::ToolUnasked(tool)) => questions.note_unasked(task, &tool).await?,
                Ok(Update::Withdraw) => questions.withdraw(task, None).await?,
                Ok(Update::WithdrawOne(number)) => questions.withdraw(task, Some(number)).await?,
                Ok(Update::Running(lines)) => clocks.set_running(lines),
                Ok(Update::HeldBy(setting)) => {
                    clocks.hold(setting.is_some());
                    *was_held = true;
                    task.lifecycle().record.held_by = setting;
                }
                Ok(Update::Request) => {
                    task.lifecycle().update(Update::Request);
                    task.lifecycle().record.news.retain(|news| !questions.told.contains(news));
                    let allowance = task.with_settings(Allowance::of)?;
                    if let Some(reached) = allowance.overrun(&task.lifecycle().record, *used_before) {
                        stop_at_cap(task, None, &reached);
                    }
                }
                Ok(update) => task.lifecycle().update(update),
                // A newer runner may report things that this version cannot show.
                Err(error) => debug!("skipped a runner's update: {error}"),
            }
        }
        Ok(Step::Done(outcome)) => match outcome.parse::<Outcome>() {
            Ok(Outcome { answer, .. }) if let Some(typed) = &mut questions.typed_result => {
                match typed.conclude(&answer).await {
                    Ok(result) => {
                        task.lifecycle().record.has_output = true;
                        task.lifecycle().complete(&result);
                    }
                    Err(problem) => {
                        task.lifecycle().partial_answer = Some(answer);
                        task.lifecycle().fail(&format!("{problem} (outputSchema)"));
                    }
                }
            }
            Ok(outcome) => task.lifecycle().complete(&outcome.answer),
            Err(error) => task.lifecycle().fail(&format!("the runner gave an {error}")),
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
        ErrorCode::UnknownCommand => {
            let runner = task.lifecycle().record.runner.clone().unwrap_or_default();
            // Otherwise the runner has run, and a command that it called is the one that is missing.
            let missing = runners::explain_if_missing(&task.context, &runner).await;
            missing.map(|explanation| cause = explanation).is_some()
        }
        ErrorCode::Failed => error.is_of_unstarted_program(),
        _ => false,
    };
    task.lifecycle().record.crashed = error.code() == ErrorCode::PluginCrashed;
    fail(task, unspent.filter(|_| could_not_start), error.code(), &cause);
}

/// The whole queue is sent as one event.
fn fits_in_queue(task: &mut Stored, prompt: &Queued) -> bool {
    let context = task.context.clone();
    record::fits_in_a_frame(&context, &(prompt, &task.lifecycle().queue)).unwrap_or(false)
}

fn stop_at_cap(task: &mut Stored, unstarted: Option<Queued>, reached: &Reached) {
    let unstarted = unstarted.filter(|prompt| fits_in_queue(task, prompt));
    task.lifecycle().stop_at_cap(reached, unstarted);
}

/// Fails the turn, and may put `unstarted` back in the queue.
fn fail(task: &mut Stored, unstarted: Option<Queued>, code: ErrorCode, cause: &str) {
    // Whoever sent a lone message sees what is missing, mends it, and expects the next one to be the one that runs.
    let unstarted =
        unstarted.filter(|_| code == ErrorCode::Overloaded || task.lifecycle().is_working_through_queue());
    match unstarted.filter(|prompt| fits_in_queue(task, prompt)) {
        Some(prompt) => task.lifecycle().postpone(prompt, cause),
        None => task.lifecycle().fail(cause),
    }
}

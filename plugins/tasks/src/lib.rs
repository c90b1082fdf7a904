//! Tasks: their life cycle, transcript, queue and approvals, and the events that Roo Code's clients expect.
//!
//! Every change to a task is an `Order` mailed to a job that is keyed by the task's id and shared among
//! hosts, so a task has one writer. That job lasts for one order or one turn. The runner does the work.

#![forbid(unsafe_code)]

mod access;
mod approval;
mod bare;
mod caps;
mod commands;
mod configuration;
mod current;
mod deleting;
mod events;
mod history;
mod import;
mod indexing;
mod job;
mod life;
mod line;
mod listing;
mod locate;
mod memory;
mod order;
mod output;
mod pruning;
mod queries;
mod queue;
mod record;
mod runners;
mod settings;
mod short_ids;
mod start_response;
#[cfg(test)]
mod tests;
mod transcript;
mod unsaved;
mod waiting;
mod worktree;

use std::time::Duration;

use hotplate_protocol::checkpoint::TELL;
use hotplate_protocol::task::CHECK_TASK;
use hotplate_runner::LIST_MODELS;
use hotplate_sdk::prelude::*;
use settings::Settings;

hotplate_sdk::export!(setup);

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings = Settings::of(&plugin)?;
    let plugin = match settings.keep_for {
        Some(age) => plugin.every(age.min(Duration::from_secs(3600)), pruning::keep_for),
        None => plugin,
    };
    let ordered = |name| Command::new(name).ordered();
    Ok(locate::declare(events::declare(plugin))
        .state(settings)
        .state(memory::Sweeper::default())
        // It may wait for a worktree's setup, which has its own time limit.
        .command(ordered("StartNewTask").no_timeout(), start_response::start)
        .default_event::<(Value,)>(start_response::EVENT)
        .command(ordered("ResumeTask"), commands::resume)
        .command(ordered("SendMessage"), commands::send)
        .command(ordered("CancelTask"), commands::cancel)
        .command(ordered("CloseTask"), commands::close)
        .command(ordered("DeleteQueuedMessage"), commands::delete_queued)
        .command(ordered("DeleteTask"), commands::delete)
        .command(ordered("AnswerAsk"), commands::answer)
        .command(
            ordered("PressPrimaryButton").about("Approves the ask that a task is waiting on."),
            |context, press| commands::press(context, press, true),
        )
        .command(
            ordered("PressSecondaryButton").about("Rejects the ask that a task is waiting on."),
            |context, press| commands::press(context, press, false),
        )
        .command(Command::new("ImportTasks").no_timeout().grant(hotplate_sdk::grant::ADMIN), import::import)
        .command("ListKeyVariables", runners::key_variables)
        .command(Command::new(LIST_MODELS).internal().no_timeout(), runners::models)
        .command(
            Command::new(CHECK_TASK).internal().about("Checks a task, and strips it for passing on."),
            commands::check,
        )
        .command(Command::new(TELL).internal(), commands::tell)
        .command(Command::new("PruneTasks").no_timeout().grant(hotplate_sdk::grant::ADMIN), pruning::command)
        // The first search of a large store from the first release has to index it.
        .command(Command::new("ListTasks").timeout(Duration::from_secs(600)), listing::list)
        .command("GetTask", queries::get)
        .command("GetMessages", queries::messages)
        .command(Command::new("WaitTask").no_timeout(), waiting::wait)
        .command(Command::new("AskQuestion").no_timeout(), waiting::ask_question)
        .command(Command::new("RunSubtask").no_timeout(), waiting::run_subtask)
        .shared_job(order::JOB, job::run)
        .job(indexing::JOB, indexing::run)
        .job(pruning::KEEPING, pruning::keep)
        .on_start(start)
        .on_job_lost(job::recover))
}

async fn start(context: Context) -> Result<()> {
    let noting = context.clone();
    // Not awaited: a store that takes no writes must not keep tasks from being read. A search tries again.
    tokio::spawn(async move { indexing::note_older_tasks(&noting).await });
    if context.state::<Settings>()?.keep_for.is_some() {
        pruning::keep_for(context.clone()).await?;
    }
    // `max_running` may have been raised.
    line::advance(&context).await
}

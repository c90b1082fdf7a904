//! Tasks: their life cycle, transcript, queue and approvals, and the events that Roo Code's clients expect.
//!
//! Every change to a task is an `Order` mailed to a job that is keyed by the task's id and shared among
//! hosts, so a task has one writer. That job lasts for one order or one turn. The runner does the work.

#![forbid(unsafe_code)]

mod access;
mod approval;
mod bare;
mod commands;
mod configuration;
mod current;
mod events;
mod history;
mod import;
mod job;
mod life;
mod memory;
mod order;
mod queries;
mod record;
mod runners;
mod settings;
#[cfg(test)]
mod tests;
mod transcript;
mod unsaved;
mod worktree;

use hotplate_protocol::host::CLIENT_DISCONNECTED;
use hotplate_protocol::task::CHECK_TASK;
use hotplate_runner::LIST_MODELS;
use hotplate_sdk::prelude::*;
use settings::Settings;

hotplate_sdk::export!(setup);

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings = Settings::of(&plugin)?;
    let ordered = |name| Command::new(name).ordered();
    Ok(events::declare(plugin)
        .state(settings)
        .state(memory::Sweeper::default())
        // It may wait for a worktree's setup, which has its own time limit.
        .command(ordered("StartNewTask").no_timeout(), commands::start)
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
        .command(Command::new(LIST_MODELS).internal().no_timeout(), runners::models)
        .command(
            Command::new(CHECK_TASK).internal().about("Checks a task, and strips it for passing on."),
            commands::check,
        )
        .command("ListTasks", queries::list)
        .command("GetTask", queries::get)
        .command("GetMessages", queries::messages)
        .shared_job(order::JOB, job::run)
        .on_job_lost(job::recover)
        .on(CLIENT_DISCONNECTED, current::forget_connection)
        // The next sweep of the memory makes up for a missed disconnect.
        .on_gap(async |_| Ok(())))
}

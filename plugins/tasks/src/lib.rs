//! Tasks: their life cycle, transcript, queue and approvals, and the events that Roo Code's clients expect.
//!
//! Every change to a task is an `Order` mailed to a job that is keyed by the task's id and shared among
//! hosts, so a task has one writer. That job lasts for one order or one turn. The runner does the work.

#![forbid(unsafe_code)]

mod commands;
mod configuration;
mod events;
mod job;
mod lifecycle;
mod lookup;
mod mail;
mod memory;
mod runners;
mod settings;
mod store;
#[cfg(test)]
mod tests;

use std::time::Duration;

use commands::{changing, idempotency, import, listing, locators, pruning, reading, start_response, waiting};
use hotplate_runner::LIST_MODELS;
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::TELL;
use hotplate_standard::task::{CHECK_TASK, FIND_TASK, RELEASE_TASK};
use memory::{keys, running_limit};
use settings::Settings;
use store::indexing;

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings = Settings::of(&plugin)?;
    let plugin = match settings.keep_for {
        Some(age) => plugin.every(age.min(Duration::from_secs(3600)), pruning::keep_for),
        None => plugin,
    };
    let attending = |name| Command::new(name).ordered().while_draining();
    let reading = |name| Command::new(name).effect(Effect::Read);
    let destructive = |name| Command::new(name).effect(Effect::Destructive);
    Ok(locators::declare(events::declare(plugin))
        .state(settings)
        .state(keys::Sweeper::default())
        .state(lookup::start_order::StartOrder::default())
        .state(lookup::current::Unmade::default())
        // It may wait for a worktree's setup, which has its own time limit.
        // An MCP client's calls may share one connection, on which each task would otherwise close the last.
        .command(
            Command::new("StartNewTask").overlapping().no_timeout().mcp_default("newTab", true),
            start_response::start,
        )
        .default_event::<(Value,)>(start_response::EVENT)
        .command(attending("ResumeTask"), changing::resume)
        .command(attending("SendMessage"), changing::send)
        .command(attending("CancelTask"), changing::cancel)
        .command(attending("CloseTask"), changing::close)
        .command(attending("DeleteQueuedMessage"), changing::delete_queued)
        .command(destructive("DeleteTask").ordered().audited(&["taskId"]), changing::delete)
        .command(attending("AnswerAsk").audited(&["taskId", "askTs", "approve"]), changing::answer)
        .command(
            attending("PressPrimaryButton")
                .audited(&["taskId"])
                .about("Approves the ask that a task is waiting on."),
            |context, press| changing::press(context, press, true),
        )
        .command(
            attending("PressSecondaryButton")
                .audited(&["taskId"])
                .about("Rejects the ask that a task is waiting on."),
            |context, press| changing::press(context, press, false),
        )
        .command(Command::new("ImportTasks").no_timeout().grant(hotplate_sdk::grant::ADMIN), import::import)
        .command(reading("ListKeyVariables"), runners::key_variables)
        .command(
            Command::new("CheckAgents").grant(hotplate_sdk::grant::ADMIN).no_timeout(),
            runners::check_agents,
        )
        .command(Command::new(LIST_MODELS).internal().no_timeout(), runners::models)
        .command(
            Command::new(CHECK_TASK).internal().about("Checks a task, and strips it for passing on."),
            changing::check,
        )
        .command(Command::new(FIND_TASK).internal(), idempotency::find)
        .command(Command::new(RELEASE_TASK).internal(), changing::release)
        .command(Command::new(TELL).internal(), changing::tell)
        .command(destructive("PruneTasks").no_timeout().grant(hotplate_sdk::grant::ADMIN), pruning::command)
        // A search may first have to index a large store.
        .command(reading("ListTasks").timeout(Duration::from_secs(600)), listing::list)
        .command(reading("GetTask"), reading::get)
        .command(reading("GetMessages"), reading::messages)
        .command(reading("WaitTask").no_timeout(), waiting::wait)
        .command(Command::new("AskQuestion").no_timeout(), waiting::ask_question)
        .command(Command::new("RunSubtask").no_timeout(), waiting::run_subtask)
        .shared_job(mail::JOB, job::run)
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
    running_limit::advance(&context).await
}

//! The runs of workflows, which other plugins declare.
//!
//! `ledger` decides what a run does next, and has no I/O. `job` is a run's one writer: a shared job, keyed by the run's id,
//! that lasts while there is something to do. A run that waits is only in the `store`, where `dispatch` finds it when it is due.

#![forbid(unsafe_code)]

mod clock;
mod commands;
mod dispatch;
mod job;
mod ledger;
mod mail;
mod record;
mod store;
#[cfg(test)]
mod tests;

use std::time::Duration;

use commands::{changing, pruning, reading, starting};
use hotplate_sdk::prelude::*;
use hotplate_standard::workflow::{RUN_CHANGED, RunChange};
use hotplate_workflow::wire::{PREFIX, START_RUN};

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(with = "humantime_serde")]
    keep_for: Option<Duration>,
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let plugin = match plugin.config::<Settings>()?.keep_for {
        Some(age) if age < Duration::from_secs(1) => {
            return Err(Error::invalid(
                "keep_for",
                "it must be a second or more; leave it out to keep runs for ever",
            ));
        }
        Some(age) => {
            plugin.every(age.min(Duration::from_secs(600)), pruning::keep_for).state(pruning::KeepFor(age))
        }
        None => plugin,
    };
    let reading = |name| Command::new(name).effect(Effect::Read);
    Ok(plugin
        .state(mail::Attended::default())
        .event::<RunChange>(RUN_CHANGED)
        .command(Command::new(START_RUN).internal(), starting::start)
        .command(reading("GetWorkflowRun"), reading::get)
        .command(reading("WaitWorkflowRun").no_timeout(), reading::wait)
        .command(reading("ListWorkflowRuns"), reading::list)
        .command(
            Command::new("AnswerWorkflowRun")
                .audited(&["runId", "askId", "approve"])
                .not_for_agents()
                .while_draining(),
            changing::answer,
        )
        .command(Command::new("CancelWorkflowRun").while_draining(), changing::cancel)
        .command(Command::new("RetryWorkflowRun").not_for_agents(), changing::retry)
        .command(
            Command::new("PruneWorkflowRuns")
                .effect(Effect::Destructive)
                .no_timeout()
                .grant(hotplate_sdk::grant::ADMIN),
            pruning::command,
        )
        .shared_job(mail::RUN, job::run)
        .job(mail::DISPATCH, dispatch::run)
        .on_command_loaded(&format!("{PREFIX}*"), mail::look_for_workflows)
        // A run that was cut off is still due, and the next generation's dispatcher finds it.
        .on_job_lost(async |context, _| mail::look_for_workflows(context).await))
}

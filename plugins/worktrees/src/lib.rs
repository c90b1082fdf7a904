//! Git worktrees, so that several tasks can work on one repository at once.
//!
//! Work is compared and merged as trees, which git builds in a scratch index. Nobody's own index or history changes.

#![forbid(unsafe_code)]

mod apply;
mod commands;
mod create;
mod diff;
mod journals;
mod losses;
mod occupants;
mod plan;
mod record;
mod remove;
mod repair;
mod repository;
mod scratch;
mod settings;
mod setup;
#[cfg(test)]
mod tests;
mod trash;
mod unapplied;
mod work;

use std::time::Duration;

use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::Worktree;

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings = settings::Settings::of(&plugin)?;
    let patient = |name| Command::new(name).timeout(Duration::from_secs(600));
    Ok(plugin
        .state(settings)
        .command(Command::new("CreateWorktree").no_timeout(), commands::create)
        .command(Command::new("ListWorktrees").effect(Effect::Read), commands::list)
        .command(patient("DiffWorktree").effect(Effect::Read), commands::diff)
        .command(patient("ApplyWorktree"), commands::apply)
        .command(patient("CheckWorktreeRemoval").effect(Effect::Read), commands::check_removal)
        .command(patient("RemoveWorktree").effect(Effect::Destructive).audited(&["name"]), commands::remove)
        .event::<Worktree>(record::CREATED)
        .event::<Worktree>(record::APPLIED)
        .event::<Worktree>(record::REMOVED)
        .job(commands::CHANGE, commands::carry_out)
        .on_job_lost(commands::recover))
}

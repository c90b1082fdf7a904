//! A fleet of hosts on NATS: a work queue with recorded outcomes, calls to a named host, and a stream of events.
//!
//! JetStream does the queueing and the redelivery. What a host is working on is in its memory, and one job attends to
//! all of it, so a new generation takes over where the old one leaves off.

#![forbid(unsafe_code)]

mod calls;
mod events;
mod layout;
mod link;
mod member;
mod queries;
mod settings;
mod submit;
#[cfg(test)]
mod tests;
mod work;

use hotplate_sdk::prelude::*;

/// What a network caller needs in order to use the fleet, whose hosts run its tasks with their own `grants`.
const GRANT: &str = "fleet";

hotplate_sdk::export!(|plugin| setup(plugin.hidden_from_mcp()));

fn setup(plugin: Plugin) -> Result<Plugin> {
    // Most hosts are in no fleet, and should not pay for a worker.
    if plugin.config::<serde_json::Map<String, Value>>()?.is_empty() {
        return Ok(plugin.on_demand());
    }
    let settings = settings::Settings::of(&plugin)?;
    let command = |name| Command::new(name).grant(GRANT);
    Ok(plugin
        .state(settings)
        .state(link::Connector::default())
        .state(tokio::sync::Semaphore::new(calls::MOST_AT_ONCE))
        .command(command("SubmitToFleet"), submit::submit)
        .command(command("GetFleet").effect(Effect::Read), queries::status)
        .command(command("WaitForFleet").effect(Effect::Read).no_timeout(), queries::wait)
        .on_start(member::apply)
        .shared_job(member::KIND, member::run)
        .job(calls::KIND, calls::answer)
        // The next generation starts a member of its own, and a lost call's sender times out.
        .on_job_lost(async |_, _| Ok(())))
}

//! Choosing a task's runner, and explaining when there is none.

use hotplate_protocol::host::{Describe, Description};
use hotplate_runner::PREFIX;
use hotplate_sdk::prelude::*;

use crate::Settings;

/// The runner of a task that names none.
pub async fn default(context: &Context) -> Result<String> {
    match &context.state::<Settings>()?.default_runner {
        Some(runner) => Ok(runner.clone()),
        None => Err(Error::failed(format_args!(
            "no runner was chosen: pass --runner, send `configuration.runner`, or set plugins.tasks.default_runner; {}",
            on_offer(context, None).await
        ))),
    }
}

pub async fn explain_missing(context: &Context, runner: &str) -> String {
    format!("there is no runner `{runner:.128}`; {}", on_offer(context, Some(runner)).await)
}

async fn on_offer(context: &Context, wanted: Option<&str>) -> String {
    let commands = context
        .call::<Description>("Describe", &Describe {})
        .await
        .map(|all| all.commands)
        .unwrap_or_default();
    let runners: Vec<&str> =
        commands.iter().filter_map(|command| command.info.name.strip_prefix(PREFIX)).collect();
    if runners.is_empty() {
        return "no plugin that provides one is loaded (see `hotplate plugin list`)".to_owned();
    }
    let hint = wanted.map(|wanted| hotplate_protocol::did_you_mean(wanted, runners.iter().copied()));
    format!("this host has {}{}", runners.join(", "), hint.unwrap_or_default())
}

//! From `run`'s flags, and the usual key variables, to Roo Code's `configuration`.

use anyhow::{Result, anyhow, ensure};
use hotplate_client::Client;
use hotplate_client::host::Describe;
use hotplate_client::provider::{PROVIDERS, Provider};
use hotplate_client::task::Configuration;

use crate::args::Choices;

pub fn configuration(choices: &Choices) -> Result<Configuration> {
    let Choices { runner, mode, provider, model, base_url, reasoning_effort, tools, sandbox, .. } = choices;
    let chosen = provider.as_deref().map(Provider::named).transpose().map_err(|problem| anyhow!(problem))?;
    let flags = [
        ("runner", runner),
        ("mode", mode),
        ("sandbox", sandbox),
        ("apiProvider", provider),
        ("model", model),
        ("reasoningEffort", reasoning_effort),
    ];
    let flags = flags
        .into_iter()
        .chain(chosen.map(|provider| (provider.base_url, base_url)))
        .map(|(key, value)| (key, value.clone()));
    // Without --provider it is the task's, the host's or the agent's own, so any of the keys may be wanted.
    let wants_key = |provider: &&Provider| {
        runner.as_deref() != Some("shell") && chosen.is_none_or(|chosen| chosen == **provider)
    };
    // Under their variables' names, which rank below a key in the host's configuration.
    let keys = PROVIDERS
        .iter()
        .filter(wants_key)
        .map(|provider| (provider.key_variable, std::env::var(provider.key_variable).ok()));
    let texts = flags.chain(keys).filter_map(|(key, value)| Some((key.to_owned(), value?.into())));
    let caps = [
        ("turnTimeout", choices.turn_timeout),
        ("commandExecutionTimeout", choices.command_timeout),
        ("allowedMaxCost", choices.max_cost),
        ("allowedMaxRequests", choices.max_requests.map(Into::into)),
    ];
    let caps = caps.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into())));
    let checkpoints = choices.checkpoints.map(|wanted| ("enableCheckpoints".to_owned(), wanted.into()));
    Ok(texts
        .chain(caps)
        .chain(checkpoints)
        .chain((!tools.is_empty()).then(|| ("tools".to_owned(), tools.clone().into())))
        .collect())
}

/// The first release's host may still be running after an upgrade, and ignores a sandbox and caps in silence.
pub async fn check_limits_are_known(client: &Client, configuration: Option<&Configuration>) -> Result<()> {
    let limits =
        ["sandbox", "turnTimeout", "commandExecutionTimeout", "allowedMaxCost", "allowedMaxRequests"];
    let Some(limit) = limits.into_iter().find(|key| configuration.is_some_and(|all| all.contains_key(*key)))
    else {
        return Ok(());
    };
    let commands = client.call(&Describe {}).await?.commands;
    // It came with them.
    let lacks_queue = commands.iter().any(|command| {
        command.info.name == "SendMessage" && command.info.input["properties"]["queue"].is_null()
    });
    ensure!(!lacks_queue, "the host is of an earlier release, which would ignore `{limit}`; restart it");
    Ok(())
}

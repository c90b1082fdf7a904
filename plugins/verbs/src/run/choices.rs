//! From `run`'s flags, and the usual key variables, to Roo Code's `configuration`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hotplate_client::Client;
use hotplate_client::host::Status;
use hotplate_standard::provider::{ListKeyVariables, PROVIDERS, Provider};
use hotplate_standard::task::{AGENT_SANDBOX, Configuration, OUTPUT_SCHEMA};
use hotplate_subcommand::{Global, output};
use serde_json::{Value, json};

use crate::args::{Choices, Turn};

pub fn configuration(Turn { choices, yes, .. }: &Turn) -> Result<Configuration> {
    let Choices { runner, mode, provider, model, base_url, reasoning_effort, tools, sandbox, .. } = choices;
    let chosen = provider.as_deref().map(Provider::named).transpose().map_err(|problem| anyhow!(problem))?;
    let flags = [
        ("runner", runner),
        ("mode", mode),
        ("sandbox", sandbox),
        ("network", &choices.network),
        ("apiProvider", provider),
        ("model", model),
        ("reasoningEffort", reasoning_effort),
    ];
    let flags = flags
        .into_iter()
        .chain(chosen.map(|provider| (provider.base_url, base_url)))
        .map(|(key, value)| (key, value.clone()));
    let texts = flags.filter_map(|(key, value)| Some((key.to_owned(), value?.into())));
    let caps = [
        ("turnTimeout", choices.turn_timeout),
        ("commandExecutionTimeout", choices.command_timeout),
        ("allowedMaxCost", choices.max_cost),
        ("allowedMaxRequests", choices.max_requests.map(Into::into)),
    ];
    let caps = caps.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into())));
    let checkpoints = choices.checkpoints.map(|wanted| ("enableCheckpoints".to_owned(), wanted.into()));
    let schema = choices.output_schema.as_deref().map(read_schema).transpose()?;
    Ok(texts
        .chain(schema.map(|schema| (OUTPUT_SCHEMA.to_owned(), schema)))
        .chain(caps)
        .chain(
            Some(&choices.allowed_hosts)
                .filter(|hosts| !hosts.is_empty())
                .map(|hosts| ("allowedHosts".to_owned(), json!(hosts))),
        )
        .chain(checkpoints)
        .chain(yes.then(|| (AGENT_SANDBOX.to_owned(), "workspace-write".into())))
        .chain((!tools.is_empty()).then(|| ("tools".to_owned(), tools.clone().into())))
        .collect())
}

fn read_schema(path: &Path) -> Result<Value> {
    let read = || {
        anyhow::Ok(hotplate_protocol::decode(
            std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').as_bytes(),
        )?)
    };
    let schema: Value = read().with_context(|| format!("cannot read the schema from {}", path.display()))?;
    // Both allow any value, but an empty setting counts as one that is not set.
    Ok(if schema == json!({}) { true.into() } else { schema })
}

/// Adds the key that the turn needs from this process's environment, and never more than one. It goes under its
/// variable's name, which ranks below a key in the host's configuration.
pub async fn add_key(
    client: &Client,
    global: &Global,
    host: &Status,
    task_id: Option<&str>,
    configuration: &mut Configuration,
) {
    let text = |key: &str| configuration.get(key).and_then(|value| value.as_str());
    let key_of =
        |provider: &Provider| std::env::var(provider.key_variable).ok().filter(|key| !key.is_empty());
    let mut providers: Vec<_> = PROVIDERS.iter().filter(|provider| key_of(provider).is_some()).collect();
    if providers.is_empty() || text("runner") == Some("shell") {
        return;
    }
    if let Some(chosen) = text("apiProvider") {
        providers.retain(|provider| provider.name == chosen);
    } else if global.connect.is_some() {
        // Another machine does not get to choose among our keys.
        return;
    } else {
        let request =
            ListKeyVariables { task_id: task_id.map(Into::into), configuration: Some(configuration.clone()) };
        // What is wrong with the settings is reported when the turn is asked for.
        if let Ok(wanted) = client.call(&request).await {
            providers.retain(|provider| wanted.iter().any(|variable| variable == provider.key_variable));
        }
        providers.dedup_by_key(|provider| provider.key_variable);
        let maker = text("model").and_then(|model| model.split_once('/')).map(|(maker, _)| maker);
        if let Some(named) = providers.iter().find(|provider| Some(provider.name) == maker) {
            providers = vec![named];
        }
    }
    match providers[..] {
        [only] => configuration.extend(key_of(only).map(|key| (only.key_variable.to_owned(), key.into()))),
        // A private host has this environment itself.
        _ if providers.is_empty() || host.private => {}
        _ => {
            let variables = Vec::from_iter(providers.iter().map(|provider| provider.key_variable)).join(", ");
            output::note(format_args!("the host is sent none of {variables}; to send one, pass --provider"));
        }
    }
}

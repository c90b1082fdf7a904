//! Choosing a task's runner, listing its models and keys, and explaining when there is none.

use hotplate_protocol::host::{Describe, Description};
use hotplate_runner::{DEFAULT_RUNNER, MODELS_PREFIX, ModelChoice, Models, ModelsRequest, PREFIX};
use hotplate_sdk::prelude::*;
use hotplate_standard::agent_check::{AgentCheck, CHECK_PREFIX, CheckAgents};
use hotplate_standard::provider::{KEYS_PREFIX, ListKeyVariables, Provider};

use crate::configuration::{Effective, Given, choose_model};
use crate::lookup::{access, current};
use crate::mail::Choices;
use crate::memory::keys::secrets_key;
use crate::settings::Settings;
use crate::store::record::Record;

/// The runner of a task that names none.
pub async fn default(context: &Context) -> Result<String> {
    if let Some(runner) = &context.state::<Settings>()?.default_runner {
        return Ok(runner.clone());
    }
    let why = match context.call(DEFAULT_RUNNER, &()).await {
        Ok(runner) => return Ok(runner),
        Err(error) if error.code() == ErrorCode::UnknownCommand => "no runner was chosen".to_owned(),
        // The sender is refused, which no choice of runner would change.
        Err(error) if matches!(error.code(), ErrorCode::Unauthenticated | ErrorCode::Forbidden) => {
            return Err(error);
        }
        Err(error) => error.to_string(),
    };
    Err(Error::new(
        ErrorCode::NotFound,
        format_args!(
            "{why}. To name a runner, pass --runner, send `configuration.runner`, or set plugins.tasks.default_runner; {}",
            on_offer(&names(context, PREFIX).await)
        ),
    ))
}

/// `None` if there is such a runner.
pub async fn explain_if_missing(context: &Context, runner: &str) -> Option<String> {
    let names = names(context, PREFIX).await;
    let hint = hotplate_protocol::did_you_mean(runner, names.iter().map(String::as_str));
    let is_missing = !names.iter().any(|name| name == runner);
    is_missing.then(|| format!("there is no runner `{runner:.128}`; {}{hint}", on_offer(&names)))
}

/// Only an agent has models.
pub async fn is_agent(context: &Context, runner: &str) -> Result<bool> {
    let all = context.call::<Description>("Describe", &Describe {}).await?;
    Ok(all.commands.iter().any(|command| command.info.name.strip_prefix(MODELS_PREFIX) == Some(runner)))
}

/// Of the runners that have a command with this prefix.
async fn names(context: &Context, prefix: &str) -> Vec<String> {
    let commands = context
        .call::<Description>("Describe", &Describe {})
        .await
        .map(|all| all.commands)
        .unwrap_or_default();
    commands.iter().filter_map(|command| Some(command.info.name.strip_prefix(prefix)?.to_owned())).collect()
}

fn on_offer(names: &[String]) -> String {
    match names {
        [] => "no plugin that provides one is loaded (see `hotplate plugin list`)".to_owned(),
        names => format!("this host has {}", names.join(", ")),
    }
}

pub async fn models(context: Context, request: ModelsRequest) -> Result<Models> {
    let Choices { runner, given, .. } = match &request.configuration {
        Some(configuration) => Choices::read(&context, Some(configuration))?,
        None => choices_of_current_task(&context).await?,
    };
    let runner = match runner {
        Some(runner) => runner,
        None => default(&context).await?,
    };
    let choice = choice_for(&context, &given)?;
    match context.call(&format!("{MODELS_PREFIX}{runner}"), &choice).await {
        Err(error) if error.code() != ErrorCode::UnknownCommand => Err(error),
        Err(_) if let Some(problem) = explain_if_missing(&context, &runner).await => {
            Err(Error::new(ErrorCode::NotFound, problem))
        }
        // A runner that is no agent has no models.
        models => Ok(models.unwrap_or_default()),
    }
}

fn choice_for(context: &Context, given: &Given) -> Result<ModelChoice> {
    let settings = Effective {
        task: given,
        host: &context.state::<Settings>()?.defaults,
        expected_secrets: &Default::default(),
    };
    choose_model(&settings, Settings::key_from_environment)
        .map_err(|error| Error::invalid("configuration", error))
}

/// With the host's own keys and settings.
pub async fn check_agents(context: Context, _: CheckAgents) -> Result<Vec<AgentCheck>> {
    let (choice, mut checks) = (choice_for(&context, &Given::default())?, Vec::new());
    let default = default(&context).await.ok();
    for runner in names(&context, CHECK_PREFIX).await {
        let mut check: AgentCheck = context.call(&format!("{CHECK_PREFIX}{runner}"), &choice).await?;
        check.is_default = default.as_ref() == Some(&runner);
        checks.push(check);
    }
    Ok(checks)
}

async fn choices_of_current_task(context: &Context) -> Result<Choices> {
    let Some(id) = current::find(context).await? else { return Ok(Choices::default()) };
    let Some(record) = Record::load(context, &id).await? else { return Ok(Choices::default()) };
    choices_of(context, record).await
}

async fn choices_of(context: &Context, record: Record) -> Result<Choices> {
    let secrets = context.memory().get(&secrets_key(&record.id)).await?.unwrap_or_default();
    Ok(Choices {
        runner: record.runner,
        given: Given { plain: record.configuration, secrets },
        notices: Vec::new(),
    })
}

pub async fn key_variables(context: Context, request: ListKeyVariables) -> Result<Vec<String>> {
    const OFFERED: &str = "the client's key";
    let stored = match request.task_id {
        Some(id) => {
            let id = current::resolve(&context, Some(id)).await?;
            choices_of(&context, access::load_task(&context, &id).await?).await?
        }
        None => Choices::default(),
    };
    let newer = Choices::read(&context, request.configuration.as_ref())?;
    let runner = match newer.runner.or(stored.runner) {
        Some(runner) => runner,
        None => default(&context).await?,
    };
    let host = &context.state::<Settings>()?.defaults;
    let mut given = stored.given;
    given.update(newer.given);
    let usable: Vec<String> = match context.call(&format!("{KEYS_PREFIX}{runner}"), &()).await {
        // A runner that does not say gets a key only for a provider that was chosen.
        Err(error) if error.code() == ErrorCode::UnknownCommand => {
            let chosen = given.text("apiProvider").or(host.text("apiProvider")).map(Provider::named);
            chosen.into_iter().flatten().map(|provider| provider.key_variable.to_owned()).collect()
        }
        usable => usable?,
    };
    // The turn's own rules choose among keys that are offered for all of them.
    given.secrets.extend(usable.into_iter().map(|variable| (variable, OFFERED.into())));
    let choice =
        choose_model(&Effective { task: &given, host, expected_secrets: &Default::default() }, |_| None)?;
    Ok(choice.keys.into_iter().filter(|(_, key)| key == OFFERED).map(|(variable, _)| variable).collect())
}

//! Whether an agent is installed, starts, and can reach a model.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hotplate_runner::{Brief, ModelChoice};
use hotplate_sdk::prelude::*;
use hotplate_standard::agent_check::{AgentCheck, Login};

use crate::agent::{Agent, Agents};
use crate::launch::{self, Launch};
use crate::options::Setting;
use crate::settings::Profile;

/// For an agent that has said that it will tell of its login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(context: Context, profile: Arc<Profile>, choice: ModelChoice) -> Result<AgentCheck> {
    let mut check = AgentCheck::default();
    check.name.clone_from(&profile.name);
    check.path = launch::installed_at(&profile).map(|path| path.display().to_string());
    if let Some(preset) = profile.preset {
        (check.package, check.how_to_log_in) =
            (Some(preset.package.to_owned()), Some(preset.login.to_owned()));
        check.tested = preset.tested.iter().map(ToString::to_string).collect();
    }
    let variables = BTreeSet::from_iter(profile.providers().map(|provider| provider.key_variable.to_owned()));
    check.key_variables = variables.into_iter().collect();
    if check.path.is_some() {
        check.problem =
            question(&context, &profile, choice, &mut check).await.err().map(|error| error.to_string());
    }
    Ok(check)
}

async fn question(
    context: &Context,
    profile: &Profile,
    choice: ModelChoice,
    check: &mut AgentCheck,
) -> Result<()> {
    let mut brief = Brief::default();
    brief.model = choice;
    let launch = Launch::plan(profile, &brief, context.caller())?;
    let _alone = context.state::<Agents>()?.listing.lock().await;
    let mut agent = Agent::start(context, &profile.name, launch, &brief.model, None).await?;
    check.version = agent.introduction.agent_info.as_ref().map(|info| info.version.clone());
    match agent.new_session(context).await {
        Ok(()) => check.login = login_of(&mut agent, profile).await,
        Err(_) if agent.login == Some(None) => check.login = Login::Missing,
        Err(error) => return Err(error),
    }
    agent.connection.end().await;
    Ok(())
}

async fn login_of(agent: &mut Agent, profile: &Profile) -> Login {
    let keys = Vec::from_iter(agent.launch.supplied_keys().map(Into::into));
    if !keys.is_empty() {
        return Login::Keys(keys);
    }
    match profile.preset {
        // It offers the models of each provider that it has a login for, and its maker's with or without one.
        Some(preset) if preset.opencode_prefix.is_some() => {
            let models = agent.options.get(Setting::Model).offered.iter();
            let providers = models.filter_map(|(id, _)| Some(id.split_once('/')?.0));
            let others = BTreeSet::from_iter(providers.filter(|provider| *provider != preset.name));
            if others.is_empty() { Login::Unknown } else { Login::Own(Vec::from_iter(others).join(", ")) }
        }
        // Only Claude opens a session without one.
        Some(preset) if preset.name != "claude" => {
            Login::Own(agent.login.take().flatten().unwrap_or_else(|| "its own settings".to_owned()))
        }
        Some(_) => {
            while agent.login.is_none()
                && let Ok(Ok(incoming)) = tokio::time::timeout(LOGIN_TIMEOUT, agent.connection.next()).await
            {
                agent.pass_over(incoming);
            }
            agent.login.take().map_or(Login::Unknown, |login| login.map_or(Login::Missing, Login::Own))
        }
        None => Login::Unknown,
    }
}

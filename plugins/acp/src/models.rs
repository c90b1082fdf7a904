//! The models that an agent offers in a directory.

use std::sync::Arc;

use hotplate_runner::{Brief, ModelChoice, ModelInfo, Models};
use hotplate_sdk::prelude::*;

use crate::agent::{Agent, Agents};
use crate::launch::Launch;
use crate::opencode_models;
use crate::options::Setting;
use crate::settings::Profile;

pub async fn list(context: Context, profile: Arc<Profile>, choice: ModelChoice) -> Result<Models> {
    let mut brief = Brief::default();
    brief.model = choice.clone();
    let launch = Launch::plan(&profile, &brief, context.caller())?;
    let prefix = launch.model_prefix.clone();
    let _alone = context.state::<Agents>()?.listing.lock().await;
    let models = match launch.opencode_prefix {
        Some(_) => opencode_models::list(&context, &profile.name, launch, &choice).await?,
        None => from_session(&context, &profile.name, launch, &choice).await?,
    };
    Ok(models
        .into_iter()
        .map(|(id, info)| (id.strip_prefix(&prefix).unwrap_or(&id).to_owned(), info))
        .collect())
}

/// The protocol carries only ids and names.
async fn from_session(context: &Context, name: &str, launch: Launch, choice: &ModelChoice) -> Result<Models> {
    let mut agent = Agent::start(context, name, launch, choice, None).await?;
    agent.new_session(context).await?;
    let describe = |(id, name): &(String, Option<String>)| {
        let mut info = ModelInfo::default();
        info.description.clone_from(name);
        (id.clone(), info)
    };
    Ok(agent.options.get(Setting::Model).offered.iter().map(describe).collect())
}

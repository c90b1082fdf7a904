//! The models that an agent offers in a directory.

use std::sync::Arc;

use hotplate_runner::{Brief, ModelChoice, ModelInfo, Models};
use hotplate_sdk::Output;
use hotplate_sdk::prelude::*;

use crate::agent::{Agent, Agents};
use crate::connection::Noise;
use crate::launch::Launch;
use crate::options::Setting;
use crate::settings::Profile;
use crate::{opencode, private_dir};

const LONGEST_LISTING: usize = 64 * 1024 * 1024;
const LISTING_TRIES: usize = 5;

pub async fn list(context: Context, profile: Arc<Profile>, choice: ModelChoice) -> Result<Models> {
    let mut brief = Brief::default();
    brief.model = choice.clone();
    let launch = Launch::plan(&profile, &brief, context.caller())?;
    let prefix = launch.model_prefix.clone();
    let _alone = context.state::<Agents>()?.listing.lock().await;
    let models = match launch.opencode_prefix {
        Some(_) => from_opencode(&context, &profile.name, launch, &choice).await?,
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

/// opencode's own listing also has sizes and prices.
async fn from_opencode(
    context: &Context,
    name: &str,
    launch: Launch,
    choice: &ModelChoice,
) -> Result<Models> {
    let [older, newer] = opencode::LISTINGS.map(|verb| launch.clone().with_verb(verb));
    let failed_with = |listed: &Result<Models>, words| {
        listed.as_ref().is_err_and(|error| error.to_string().contains(words))
    };
    let mut listed = from_command(context, name, older, choice).await;
    if !failed_with(&listed, opencode::LISTING_TOO_OLD) {
        return listed;
    }
    for _ in 0..LISTING_TRIES {
        listed = from_command(context, name, newer.clone(), choice).await;
        if !failed_with(&listed, opencode::LISTING_TOO_EARLY) {
            return listed;
        }
    }
    Err(Error::failed(format_args!("`{name}` took too long to start its own plugins, {LISTING_TRIES} times")))
}

async fn from_command(context: &Context, name: &str, launch: Launch, choice: &ModelChoice) -> Result<Models> {
    let relay = launch.open_relay().await?;
    let (process, secrets) = launch.process(choice, relay.as_ref(), &[], None);
    // opencode 1 may exit with a lock still held there, for which the next agent would wait a minute.
    let state = private_dir::create("hotplate-listing-")?;
    let process = process.envs([("XDG_STATE_HOME", state.path().to_string_lossy())]);
    let (mut child, mut listing, mut noise) = (context.spawn(process).await, Vec::new(), Noise::default());
    while listing.len() <= LONGEST_LISTING {
        match child.next().await? {
            Output::Stdout(bytes) => listing.extend(bytes),
            Output::Stderr(bytes) => noise.add(&bytes),
            Output::Exit(exit) if exit.success() => {
                return Ok(opencode::parse_models(&secrets.mask(&String::from_utf8_lossy(&listing))));
            }
            Output::Exit(exit) => return Err(noise.explain(&format!("`{name} models` {exit}"), &secrets)),
            _ => {}
        }
    }
    Err(Error::failed(format_args!("`{name} models` printed more than {} MiB", LONGEST_LISTING >> 20)))
}

//! Runners for coding agents that speak the Agent Client Protocol (<https://agentclientprotocol.com>).

#![forbid(unsafe_code)]

mod agent;
mod check;
mod claude;
mod codex;
mod connection;
mod conversation;
mod gemini;
mod launch;
mod mcp_servers;
mod meter;
mod models;
mod opencode;
mod opencode_models;
mod options;
mod own_settings;
mod permission;
mod pool;
mod presets;
mod private_dir;
mod private_socket;
mod project;
mod providers;
mod redact;
mod relay;
mod report;
mod result_tool;
mod sandbox;
mod settings;
mod shell_gate;
mod stand_in;
#[cfg(test)]
mod tests;
mod tool_link;
mod toolbox;
mod tools;
mod turn;
mod usage;
mod wire;

use std::sync::Arc;

use agent::Agents;
use hotplate_runner::{DEFAULT_RUNNER, MODELS_PREFIX, RELEASED, runner};
use hotplate_sdk::prelude::*;
use hotplate_standard::agent_check::CHECK_PREFIX;
use hotplate_standard::provider::KEYS_PREFIX;
use presets::PRESETS;
use settings::{Profile, Settings};

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

fn setup(mut plugin: Plugin) -> Result<Plugin> {
    let (limits, profiles) = plugin.config::<Settings>()?.resolve()?;
    for profile in &profiles {
        let (for_turns, for_models, for_checks) = (profile.clone(), profile.clone(), profile.clone());
        let check = Command::new(format!("{CHECK_PREFIX}{}", profile.name)).internal().no_timeout();
        let models = Command::new(format!("{MODELS_PREFIX}{}", profile.name)).internal().no_timeout();
        let keys: Vec<_> = profile.providers().map(|provider| provider.key_variable).collect();
        plugin = plugin
            .command(Command::new(format!("{KEYS_PREFIX}{}", profile.name)).internal(), move |_, (): ()| {
                std::future::ready(Ok(keys.clone()))
            })
            .command(
                runner(&profile.name).about(format!("Runs the agent {}.", profile.program())),
                move |context, turn| turn::run(context, for_turns.clone(), turn),
            )
            .command(check, move |context, choice| check::run(context, for_checks.clone(), choice))
            .command(models, move |context, choice| models::list(context, for_models.clone(), choice));
    }
    Ok(plugin
        .state(Agents::new(limits))
        .state(profiles)
        .command(Command::new(DEFAULT_RUNNER).internal(), default_runner)
        .on(RELEASED, Agents::release)
        // An agent whose release was missed still stops once it has been idle.
        .on_gap(async |_| Ok(())))
}

async fn default_runner(context: Context, (): ()) -> Result<String> {
    let profiles: &Vec<Arc<Profile>> = context.state()?;
    let mut presets =
        PRESETS.iter().filter_map(|preset| profiles.iter().find(|profile| profile.name == preset.name));
    presets.find(|profile| launch::installed_at(profile).is_some()).map(|profile| profile.name.clone()).ok_or_else(|| {
        let programs: Vec<_> = PRESETS.iter().map(|preset| preset.command[0]).collect();
        Error::failed(format_args!(
            "no coding agent is on the host's PATH (looked for {}); install one, for example with `npm install -g {}`; `hotplate doctor` lists them, and what else is missing",
            programs.join(", "),
            PRESETS[0].package
        ))
    })
}

//! The `[plugins.acp]` table.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::did_you_mean;
use hotplate_runner::BUILT_IN_MODES;
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::{PROVIDERS, Provider};

use crate::mcp_servers::{Server, ServerTable};
use crate::presets::{PRESETS, Preset};

/// The agents that this was measured with take 500 to 750 MB each.
const DEFAULT_MAX_AGENTS: u16 = 4;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    max_agents: Option<NonZeroU16>,
    #[serde(with = "humantime_serde")]
    idle_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    start_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    silence_timeout: Option<Duration>,
    pass_env: Vec<String>,
    env: BTreeMap<String, Secret>,
    mcp_servers: BTreeMap<String, ServerTable>,
    agents: BTreeMap<String, AgentTable>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct AgentTable {
    preset: Option<String>,
    command: Option<Vec<String>>,
    pass_env: Vec<String>,
    env: BTreeMap<String, Secret>,
    modes: BTreeMap<String, String>,
    project_config: bool,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_agents: u16,
    pub idle: Duration,
    pub start: Duration,
    pub silence: Duration,
}

/// One named agent.
pub struct Profile {
    pub name: String,
    pub preset: Option<&'static Preset>,
    pub command: Vec<String>,
    pub pass_env: Vec<String>,
    pub env: BTreeMap<String, Secret>,
    /// The agent's mode for each of Roo Code's.
    pub modes: BTreeMap<String, String>,
    /// The agent may load configuration and plugins from the task's directory.
    pub project_config: bool,
    pub mcp_servers: Vec<Server>,
}

impl Profile {
    pub fn is(&self, preset: &str) -> bool {
        self.preset.is_some_and(|own| own.name == preset)
    }

    /// Those whose settings it takes.
    pub fn providers(&self) -> impl Iterator<Item = &'static Provider> + use<> {
        let usable = self.preset.and_then(|preset| preset.providers);
        PROVIDERS.iter().filter(move |provider| usable.is_none_or(|usable| usable.contains(&provider.name)))
    }

    pub fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }
}

impl Settings {
    pub fn resolve(mut self) -> Result<(Limits, Vec<Arc<Profile>>)> {
        // Keeps arithmetic on instants far from overflow.
        let or_seconds = |given: Option<Duration>, default| {
            given.unwrap_or(Duration::from_secs(default)).min(Duration::from_secs(1 << 30))
        };
        let limits = Limits {
            max_agents: self.max_agents.map_or(DEFAULT_MAX_AGENTS, NonZeroU16::get),
            idle: or_seconds(self.idle_timeout, 300),
            // After opencode 1 has been killed while it starts, the next may wait a minute for its lock.
            start: or_seconds(self.start_timeout, 90),
            silence: or_seconds(self.silence_timeout, 600),
        };
        let mut agents = std::mem::take(&mut self.agents);
        PRESETS.iter().for_each(|preset| _ = agents.entry(preset.name.to_owned()).or_default());
        let profiles: Result<_> =
            agents.into_iter().map(|(name, table)| self.profile(name, table).map(Arc::new)).collect();
        Ok((limits, profiles?))
    }

    fn profile(&self, name: String, table: AgentTable) -> Result<Profile> {
        let invalid =
            |key: &str, problem: String| Err(Error::invalid(format!("agents.{name}.{key}"), problem));
        let wanted = table.preset.as_deref().unwrap_or(&name);
        let preset = PRESETS.iter().find(|preset| preset.name == wanted);
        let hint = did_you_mean(wanted, PRESETS.iter().map(|preset| preset.name));
        let command = match (table.command, preset) {
            (_, None) if table.preset.is_some() => {
                return invalid("preset", format!("there is no preset `{wanted}`{hint}"));
            }
            (None, None) => return invalid("command", format!("an agent that is no preset needs one{hint}")),
            (None, Some(preset)) => preset.command.iter().map(ToString::to_string).collect(),
            (Some(command), _) => command,
        };
        if let Err(problem) = hotplate_sdk::Process::check_program(command.first().map_or("", String::as_str))
        {
            return invalid("command", problem.to_string());
        }
        let standard = preset.into_iter().flat_map(|preset| BUILT_IN_MODES.iter().zip(preset.modes));
        Ok(Profile {
            modes: standard
                .map(|((slug, _), own)| ((*slug).to_owned(), own.to_owned()))
                .chain(table.modes)
                .collect(),
            pass_env: [&self.pass_env[..], &table.pass_env].concat(),
            env: self.env.clone().into_iter().chain(table.env).collect(),
            project_config: table.project_config,
            mcp_servers: self
                .mcp_servers
                .iter()
                .map(|(name, table)| table.resolve(name))
                .collect::<Result<_>>()?,
            name,
            preset,
            command,
        })
    }
}

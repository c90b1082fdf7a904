//! The `[plugins.worktrees]` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hotplate_protocol::from_home;
use hotplate_sdk::prelude::*;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    setup: Vec<Setup>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    repository: PathBuf,
    pub command: Vec<String>,
    #[serde(default = "ten_minutes", with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(default)]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
}

fn ten_minutes() -> Duration {
    Duration::from_secs(600)
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let settings: Self = plugin.config()?;
        for (index, setup) in settings.setup.iter().enumerate() {
            let (key, problem) = if from_home(&setup.repository).is_relative() {
                ("repository", "the path must be absolute, or start with ~/")
            } else if setup.command.first().is_none_or(String::is_empty) {
                ("command", "it must start with a program")
            } else if setup.timeout.is_zero() {
                ("timeout", "it must be longer than nothing")
            } else {
                continue;
            };
            return Err(Error::invalid(format!("setup[{index}].{key}"), problem));
        }
        Ok(settings)
    }

    /// In the order in which they run.
    pub fn setups_for(&self, repository: &Path) -> Vec<&Setup> {
        let is_for_it = |setup: &&Setup| {
            from_home(&setup.repository).canonicalize().is_ok_and(|named| named == repository)
        };
        self.setup.iter().filter(is_for_it).collect()
    }
}

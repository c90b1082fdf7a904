//! The `[plugins.tasks]` table.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;
use hotplate_sdk::SandboxMode;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::Configuration;

use crate::configuration::{Given, Unhonoured};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub default_runner: Option<String>,
    #[serde(rename = "defaults")]
    written_defaults: Configuration,
    /// Used where a task's `configuration` has no value.
    #[serde(skip)]
    pub defaults: Given,
    /// The least that any task has.
    pub sandbox: SandboxMode,
    /// How long a connection to a host that is not allowed waits for an answer.
    #[serde(with = "humantime_serde")]
    pub host_timeout: Option<Duration>,
    /// Bytes of one turn's output that are stored.
    pub max_output: Option<ByteSize>,
    pub max_running: Option<NonZeroUsize>,
    #[serde(with = "humantime_serde")]
    pub keep_for: Option<Duration>,
    /// In one turn.
    pub max_subtasks: Option<usize>,
    pub max_subtask_depth: Option<u32>,
    #[serde(skip)]
    pub unhonoured: Unhonoured,
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let settings: Self = plugin.config()?;
        if settings.keep_for.is_some_and(|age| age < Duration::from_secs(1)) {
            return Err(Error::invalid(
                "keep_for",
                "it must be a second or more; leave it out to keep tasks for ever",
            ));
        }
        Ok(Self { defaults: Given::read_defaults(&settings.written_defaults)?, ..settings })
    }

    pub fn key_from_environment(variable: &str) -> Option<String> {
        std::env::var(variable).ok().filter(|key| !key.is_empty())
    }
}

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
struct Table {
    default_runner: Option<String>,
    defaults: Configuration,
    sandbox: SandboxMode,
    max_output: Option<ByteSize>,
    max_running: Option<NonZeroUsize>,
    #[serde(with = "humantime_serde")]
    keep_for: Option<Duration>,
    max_subtasks: Option<usize>,
    max_subtask_depth: Option<u32>,
}

pub struct Settings {
    pub default_runner: Option<String>,
    /// Used where a task's `configuration` has no value.
    pub defaults: Given,
    /// The least that any task has.
    pub sandbox: SandboxMode,
    /// Bytes of one turn's output that are stored.
    pub max_output: u64,
    pub max_running: Option<NonZeroUsize>,
    pub keep_for: Option<Duration>,
    /// In one turn.
    pub max_subtasks: usize,
    pub max_subtask_depth: u32,
    pub unhonoured: Unhonoured,
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let Table {
            default_runner,
            defaults,
            sandbox,
            max_output,
            max_running,
            keep_for,
            max_subtasks,
            max_subtask_depth,
        } = plugin.config()?;
        if keep_for.is_some_and(|age| age < Duration::from_secs(1)) {
            return Err(Error::invalid(
                "keep_for",
                "it must be a second or more; leave it out to keep tasks for ever",
            ));
        }
        Ok(Self {
            default_runner,
            defaults: Given::read_defaults(&defaults)?,
            sandbox,
            max_output: max_output.unwrap_or(ByteSize::mib(64)).as_u64(),
            max_running,
            keep_for,
            max_subtasks: max_subtasks.unwrap_or(16),
            max_subtask_depth: max_subtask_depth.unwrap_or(2),
            unhonoured: Unhonoured::default(),
        })
    }

    pub fn key_from_environment(variable: &str) -> Option<String> {
        std::env::var(variable).ok().filter(|key| !key.is_empty())
    }
}

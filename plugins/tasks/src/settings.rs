//! The `[plugins.tasks]` table.

use hotplate_protocol::task::Configuration;
use hotplate_sdk::prelude::*;

use crate::configuration::{Given, Unhonoured};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Table {
    default_runner: Option<String>,
    defaults: Configuration,
}

pub struct Settings {
    pub default_runner: Option<String>,
    /// Used where a task's `configuration` has no value.
    pub defaults: Given,
    pub unhonoured: Unhonoured,
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let Table { default_runner, defaults } = plugin.config()?;
        Ok(Self {
            default_runner,
            defaults: Given::read_defaults(&defaults)?,
            unhonoured: Unhonoured::default(),
        })
    }

    pub fn key_from_environment(variable: &str) -> Option<String> {
        std::env::var(variable).ok().filter(|key| !key.is_empty())
    }
}

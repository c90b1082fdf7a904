//! How the host puts a call to a plugin's hook: as a call of its own, with a name that no command can have.

use serde::{Deserialize, Serialize};

pub fn hook_command(plugin: &str) -> String {
    format!("hook/{plugin}")
}

/// The call that asks a plugin where a call of its `command` would act.
pub fn locator_command(command: &str) -> String {
    format!("where/{command}")
}

/// A command and its data, before it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt<Data = serde_json::Value> {
    pub command: String,
    pub data: Data,
}

impl<Data> Attempt<Data> {
    pub fn new(command: impl Into<String>, data: Data) -> Self {
        Self { command: command.into(), data }
    }
}

/// What a hook makes of an [`Attempt`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Ruling<Data = serde_json::Value> {
    Allow,
    /// The caller gets `forbidden`, with this reason.
    Deny(String),
    /// This runs instead, once the other hooks and the router have checked it.
    Rewrite(Attempt<Data>),
}

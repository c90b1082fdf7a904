//! Whether a host's agents are fit for a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

hotplate_protocol::commands! {
    CheckAgents -> Vec<AgentCheck>,
}

/// What the name of a runner's optional command starts with, which takes a choice of model and answers an [`AgentCheck`].
pub const CHECK_PREFIX: &str = "check.";

/// Starts each agent that is installed, one at a time, and asks it for its version and login. No model is asked anything.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct CheckAgents {}

/// What was found of one agent.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentCheck {
    /// The runner's name.
    pub name: String,
    /// A task that names no runner gets this one.
    pub is_default: bool,
    /// Where its program is, if it is installed.
    pub path: Option<String>,
    /// The npm package of a preset.
    pub package: Option<String>,
    /// As it tells it.
    pub version: Option<String>,
    /// The versions that Hotplate is tested with, newest first.
    pub tested: Vec<String>,
    /// Why it cannot start.
    pub problem: Option<String>,
    /// How it would reach a model.
    pub login: Login,
    /// What its user does to log in, for a preset.
    pub how_to_log_in: Option<String>,
    /// The variables whose key it could use instead.
    pub key_variables: Vec<String>,
}

/// How an agent would reach a model. Only the provider can tell whether a key or login is still good.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "detail", rename_all = "camelCase")]
pub enum Login {
    /// With keys from Hotplate, by their variables.
    Keys(Vec<String>),
    /// By itself, in a way that is described.
    Own(String),
    /// It has no way.
    Missing,
    /// It does not say.
    #[default]
    Unknown,
}

//! The audit trail and the plugins' log: files of JSON lines in the data directory, which its hosts share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::link::Level;

crate::command::commands! {
    ReadAuditTrail -> JournalPage<AuditEntry>,
    ReadPluginLog -> JournalPage<LogEntry>,
}

/// The outcome of a call that has reached its plugin. A later entry with the same `id` has the real one.
pub const STARTED: &str = "started";
pub const OK: &str = "ok";

/// Reads who has called what, when, and with what outcome.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadAuditTrail {
    /// A glob of the commands.
    pub command: Option<String>,
    /// Only the calls of this token, and of its tasks.
    pub token: Option<String>,
    /// Only the calls of this task's agent, and the answers to it. The end of its id will do.
    pub task: Option<String>,
    /// How many of the latest entries to give. 100 by default, and no limit with `after`.
    pub limit: Option<usize>,
    /// The `cursor` of an earlier page.
    pub after: Option<String>,
}

/// Reads what plugins have logged and printed, and what the host has said of them.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadPluginLog {
    /// By default all plugins, and the host's own lines.
    pub plugin: Option<String>,
    /// How many of the latest entries to give. 100 by default, and no limit with `after`.
    pub limit: Option<usize>,
    /// The `cursor` of an earlier page.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JournalPage<Entry> {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Give it as `after` for what comes next.
    pub cursor: String,
    /// What is missing among them, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// Milliseconds since 1970.
    pub time: u64,
    /// A command, or else `pluginLoaded`, `pluginUnloaded` or `settingsChanged` for a change of files.
    pub command: String,
    /// `ok`, an error's code, or `started`.
    pub outcome: String,
    /// `token NAME`, `plugin NAME`, `anonymous`, `owner` for the host's own user, or `host`.
    pub by: String,
    /// The task whose agent has called, for that caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The plugin that has made the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// What it has acted on, such as a token's name.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub names: Map<String, Value>,
    /// Of a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    /// Milliseconds since 1970.
    pub time: u64,
    pub level: Level,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// It may have several lines.
    pub message: String,
}

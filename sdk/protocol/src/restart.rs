//! The host's commands for replacing it, and for stopping it once its work has ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::command::commands! {
    RestartHost -> HostProcess,
    DrainHost -> (),
}

/// Starts a new host, and hands everything but the running work to it. If it fails, or this call is abandoned before
/// then, nothing changes. Progress says what a migration of the store is waiting for.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RestartHost {
    /// Only for the host's own user. By default the path by which the host was started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HostProcess {
    pub host_id: String,
    pub version: String,
    pub pid: u32,
}

/// Refuses new work, and stops the host once what is running has ended. Progress says what that is.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DrainHost {}

/// The progress of [`RestartHost`] and [`DrainHost`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// Such as "the job task 7".
    pub waiting_for: Vec<String>,
}

/// Why a host has asked its plugins to finish their work, though nothing has replaced them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum WindingDown {
    /// A new host is waiting to migrate the store.
    ForMigration,
    #[serde(other)]
    ForStop,
}

/// How much of its id a host passes on at a restart.
const LINE_LENGTH: usize = 16;

#[doc(hidden)]
pub fn line_of(id: &str) -> &str {
    &id[id.floor_char_boundary(id.len().saturating_sub(LINE_LENGTH))..]
}

/// Whether restarts have led from one of these hosts to the other, by their ids. Such hosts have one sequence of events,
/// and one memory.
pub fn is_same_line(one: &str, other: &str) -> bool {
    line_of(one) == line_of(other)
}

#[doc(hidden)]
pub fn successor_id(fresh: &str, predecessor: &str) -> String {
    format!("{fresh:.LINE_LENGTH$}{}", line_of(predecessor))
}

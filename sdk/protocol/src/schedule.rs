//! The host's commands for the schedules of any plugin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::manifest::{Schedule, When};

crate::command::commands! {
    ListPluginSchedules -> Vec<ScheduleInfo>,
    RunPluginSchedule -> (),
    AdvanceTestClock -> Advanced,
}

/// Lists the schedules of the plugins that are loaded, with their next and last runs.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPluginSchedules {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleInfo {
    pub plugin: String,
    #[serde(flatten)]
    pub schedule: Schedule,
    /// Milliseconds since 1970. Absent if its pattern names no later time.
    pub next_at: Option<u64>,
    /// On this host.
    pub running: bool,
    /// The latest that has ended.
    pub last: Option<ScheduledRun>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledRun {
    /// Milliseconds since 1970.
    pub started_at: u64,
    pub ended_at: u64,
    pub outcome: RunOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    Completed,
    Failed,
    Cancelled,
    /// Its host stopped first.
    Interrupted,
}

/// Runs a schedule now, and answers with the outcome. Its next run stays when it was.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunPluginSchedule {
    pub name: String,
    /// Needed only if several plugins have a schedule of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

/// Moves a test host's clock on, but not past a scheduled run. Repeat it with what is left until it has finished.
#[doc(hidden)]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AdvanceTestClock {
    pub ms: u64,
}

#[doc(hidden)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Advanced {
    pub left_ms: u64,
    /// No time is left, and no scheduled run is under way.
    pub finished: bool,
}

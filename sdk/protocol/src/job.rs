//! The host's commands for the jobs of any plugin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

crate::command::commands! {
    ListPluginJobs -> Vec<JobSummary>,
    FollowPluginJob -> Value,
    CancelPluginJob -> (),
}

/// Lists the jobs that the caller may follow and cancel.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPluginJobs {}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobSummary {
    pub plugin: String,
    pub kind: String,
    pub key: String,
    pub state: JobState,
    pub directory: String,
    /// Absent while the job is waiting to start.
    pub generation: Option<u64>,
    /// How long it has been running.
    pub age_ms: u64,
    /// The connection that asks has started or followed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// The JSON Schema of its progress, if it reports any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Value>,
}

impl JobSummary {
    /// A job that is waiting to start.
    #[doc(hidden)]
    pub fn new(plugin: String, kind: String, key: String, directory: String) -> Self {
        Self { plugin, kind, key, directory, ..Default::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    #[default]
    Waiting,
    Cancelling,
    #[serde(other)]
    Running,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobAddress {
    pub kind: String,
    pub key: String,
    /// Needed only if several plugins have a job of this kind and key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

/// Follows a job: its recent and further progress is this call's, and so is its outcome. Cancelling the call leaves
/// the job running.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowPluginJob {
    #[serde(flatten)]
    pub job: JobAddress,
    /// A job that was cancelled gives `cancelled`, even if it then returned a result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fail_if_cancelled: bool,
}

/// Cancels a job, and answers once it has ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CancelPluginJob {
    #[serde(flatten)]
    pub job: JobAddress,
}

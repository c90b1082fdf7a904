//! The commands of the `nats` plugin, for it and its clients. The host uses none of this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::task::{Configuration, TokenUsage};

hotplate_protocol::commands! {
    SubmitToFleet -> Submitted,
    GetFleet -> Fleet,
    WaitForFleet -> (),
}

/// Puts a task in the fleet's queue, unless its id is queued already or has an outcome.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmitToFleet {
    pub task: FleetTask,
    /// Only finds out whether it would be taken.
    #[serde(default)]
    pub check: bool,
}

/// `StartNewTask`'s data, and an id. Also the body of a message in the queue.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FleetTask {
    /// Any text of up to 200 bytes.
    pub id: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<String>>,
    /// It may hold no provider key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Configuration>,
    /// Has no effect: a fleet's task never replaces another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_tab: Option<bool>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    /// False if the id was known already, or with `check`.
    pub queued: bool,
}

/// Reports the fleet's queue and its hosts.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetFleet {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    #[serde(flatten)]
    pub queue: Queue,
    pub outcomes: u64,
    pub dead_letters: u64,
    pub hosts: Vec<FleetHost>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    /// Never given to a host yet.
    pub queued: u64,
    /// Given to a host, and not finished. That host may have died since.
    pub taken: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FleetHost {
    pub name: String,
    pub capacity: usize,
    pub running: usize,
}

/// Reports [`FleetNews`] as progress, until each of `ids` has an outcome or the queue is empty.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WaitForFleet {
    /// By default every task, also those that finished long ago.
    pub ids: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a box would break its released users")]
pub enum FleetNews {
    Outcome(Outcome),
    Queue(Queue),
    /// NATS cannot be reached just now. The wait goes on.
    Problem(String),
}

/// How a fleet's task ended. Also a value in the bucket of outcomes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub id: String,
    pub status: OutcomeStatus,
    /// The host that recorded it, and its task there if one started.
    pub host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// Counts deliveries, from 1.
    pub attempt: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The cap that its task reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap: Option<String>,
    /// How many bytes were cut from the start of `result` or `error`, to fit the server's payload limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    #[serde(default)]
    pub token_usage: TokenUsage,
    /// Milliseconds since 1970.
    pub finished_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeStatus {
    Completed,
    Cancelled,
    /// It went to the dead letters.
    Dead,
    #[serde(other)]
    Failed,
}

impl std::fmt::Display for OutcomeStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

//! The commands and events of the `workflows` plugin.

use std::fmt;

use hotplate_protocol::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lists::one_or_many;

hotplate_protocol::commands! {
    GetWorkflowRun -> WorkflowRun,
    WaitWorkflowRun -> WorkflowRun,
    ListWorkflowRuns -> RunPage,
    AnswerWorkflowRun -> RunRef,
    CancelWorkflowRun -> RunRef,
    RetryWorkflowRun -> RunRef,
    PruneWorkflowRuns -> PrunedRuns,
}

/// The event, with a run's id as its subject, whose payload is a [`RunChange`].
pub const RUN_CHANGED: &str = "workflowRunChanged";
/// The `reason` of the error of a step that a person has rejected.
pub const REJECTED: &str = "rejected";

macro_rules! commands_on_one_run {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            pub run_id: String,
        }
    )*};
}

commands_on_one_run! {
    /// Reports a run with its steps.
    GetWorkflowRun,
    /// Stops a run and its tasks. It can be retried.
    CancelWorkflowRun,
    /// Continues a failed or cancelled run from the step where it ended. A waiting one looks at the newest code now.
    RetryWorkflowRun,
    /// The run that a command has started or acted on.
    RunRef,
}

/// Waits until a run has completed, failed or been cancelled, and returns it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitWorkflowRun {
    pub run_id: String,
    /// Also returns when it is `waiting`.
    #[serde(default)]
    pub or_waiting: bool,
}

/// Approves or rejects what a run is waiting for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt `askId` must not answer whatever is waiting.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AnswerWorkflowRun {
    pub run_id: String,
    pub approve: bool,
    /// A reason or a remark.
    pub text: Option<String>,
    /// The step's name. This or `askId` is needed if several are asking.
    pub step: Option<String>,
    /// The ask that was shown. If that is no longer waiting, the answer gets `conflict`.
    pub ask_id: Option<String>,
}

/// Lists runs, newest first, without their steps, input and result.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListWorkflowRuns {
    /// Only the runs of this workflow.
    pub workflow: Option<String>,
    /// Only those that have one of these. A single one may be given bare.
    #[serde(deserialize_with = "one_or_many")]
    pub status: Vec<RunStatus>,
    /// Only those that wait for a person's answer.
    pub asking: bool,
    /// Only those in and below this directory.
    pub directory: Option<String>,
    /// 50 by default, and at most 500.
    pub limit: Option<usize>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunPage {
    pub runs: Vec<WorkflowRun>,
    /// Why some runs of this page cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<String>,
    /// Absent on the last page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// Deletes the runs that ended more than a time ago. Their tasks stay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt `dryRun` must not delete.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PruneWorkflowRuns {
    /// Such as `30d` or `12h`.
    pub older_than: String,
    /// Only counts them.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PrunedRuns {
    /// How many were deleted, or would be.
    pub runs: usize,
}

/// Of a run, or of one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    /// For a person, a time, or code that can go on with it.
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A run has begun, has another status, or waits for something else.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunChange {
    pub run_id: String,
    pub workflow: String,
    pub status: RunStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowRun {
    pub run_id: String,
    pub workflow: String,
    pub status: RunStatus,
    pub directory: String,
    /// Milliseconds since 1970.
    pub created_at: u64,
    pub updated_at: u64,
    /// The name of the token that started it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// What it waits for, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    /// Of its steps, in US dollars.
    pub cost: f64,
    /// The address of the other host that is running it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default)]
    pub input: Value,
    /// What the workflow has returned.
    #[serde(default)]
    pub result: Value,
    /// Why it has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// In the order in which they began.
    #[serde(default)]
    pub steps: Vec<RunStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// A function of the workflow's own.
    Step,
    Call,
    Agent,
    Shell,
    Approve,
    Sleep,
}

impl fmt::Display for StepKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunStep {
    /// From its second use in a run, a name is followed by `#2`, `#3` and so on.
    pub name: String,
    pub kind: StepKind,
    pub status: RunStatus,
    /// Milliseconds since 1970.
    pub started_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<u64>,
    /// When its sleep, or its pause before another attempt, ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<u64>,
    pub attempts: u32,
    #[serde(default)]
    pub result: Value,
    /// Of its latest attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// In US dollars.
    #[serde(default)]
    pub cost: f64,
    /// What it asks a person, or last did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask: Option<StepAsk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepAsk {
    pub ask_id: String,
    pub question: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What whoever answers must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<StepAnswer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepAnswer {
    pub approved: bool,
    /// `token NAME`, or `owner` for the host's own user.
    pub by: String,
    /// Milliseconds since 1970.
    pub at: u64,
    #[serde(default)]
    pub text: Option<String>,
}

impl RunStep {
    /// The ask that it is waiting on.
    pub fn open_ask(&self) -> Option<&StepAsk> {
        self.ask.as_ref().filter(|ask| self.status == RunStatus::Waiting && ask.answer.is_none())
    }
}

//! What the `workflows` plugin and a workflow's SDK say to each other, in any language. This is version 1: it only gains
//! optional fields and kinds.
//!
//! A workflow `NAME` is the internal command `workflow.NAME`. One call of it, a *pass*, takes a [`Pass`], asks
//! [`Question`]s, and returns an [`Ending`].

use std::collections::BTreeMap;

use hotplate_protocol::Error;
use hotplate_standard::task::Configuration;
use hotplate_standard::workflow::StepKind;
pub use hotplate_webhook::START_RUN;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PREFIX: &str = "workflow.";

/// The data of [`START_RUN`], which answers with a `RunRef`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StartRun {
    pub workflow: String,
    pub input: Value,
    /// The grants that it has in place of its starter's.
    pub rights: Option<Vec<String>>,
    /// That of its command.
    pub grant: Option<String>,
    /// The caller's idempotency key alone says whether it is a repeat, whatever its input and directory.
    pub is_delivery: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    pub run_id: String,
    pub input: Value,
    pub rights: Option<Vec<String>>,
    /// Of the steps that need not be asked about, by [`result_key`].
    pub results: BTreeMap<String, Value>,
    /// The steps that have an outcome, in the order in which they got it. Where the function can see that order, as in a
    /// race, it must see the same one in each pass.
    pub order: Vec<String>,
}

pub fn result_key(kind: StepKind, name: &str) -> String {
    format!("{kind}:{name}")
}

/// Each is answered with a [`Verdict`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// Asked first, if the plugin has secrets or its rights are not those of the pass.
    Declare {
        rights: Option<Vec<String>>,
        secrets: Vec<String>,
    },
    Begin(Box<StepRequest>),
    Finish(Finish),
    /// The step of this name was dropped while it ran.
    Abandon(String),
}

/// The fields of all kinds of step.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRequest {
    pub name: String,
    pub kind: StepKind,
    #[serde(flatten)]
    pub policy: Policy,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub retries: u32,
    /// Before the first retry. It doubles with each.
    pub backoff_ms: Option<u64>,
    /// The SDK keeps that of a step that it runs itself.
    pub timeout_ms: Option<u64>,
    /// It is unsafe to repeat.
    pub once: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Work {
    /// A prompt, a command line or a question.
    pub text: String,
    pub detail: String,
    pub grant: Option<String>,
    pub duration_ms: u64,
    pub configuration: Configuration,
    /// `true`, or a name.
    pub worktree: Value,
    pub directory: Option<String>,
    /// The id of a task to continue.
    pub task: Option<String>,
    pub fleet: bool,
    /// A command that fails is the step's failure.
    pub check: bool,
}

/// How an attempt at a step that the SDK runs has ended.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finish {
    pub name: String,
    pub result: Value,
    pub error: Option<Error>,
    /// Its work was done, so another attempt would do that twice.
    pub is_final: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "verdict")]
pub enum Verdict {
    /// Run the step, and say how it finished. To `Declare`: go on.
    Run,
    Done {
        result: Value,
    },
    Failed {
        error: Error,
    },
    /// Ask to begin it again.
    Again,
    /// This branch of the function goes no further in this pass.
    Suspend,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", tag = "ending")]
pub enum Ending {
    Completed {
        #[serde(default)]
        result: Value,
    },
    Failed {
        error: Error,
        /// The one whose failure it is.
        step: Option<String>,
    },
    Suspended {
        /// It has stopped by itself, since there is newer code.
        again: bool,
    },
}

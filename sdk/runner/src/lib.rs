//! The contract between the `tasks` plugin and a runner.
//!
//! `tasks` owns a task's life cycle, transcript and queue. A runner does the work of one turn: it is an
//! internal command `runner.<name>` that takes a [`Turn`], reports [`Update`]s as progress, and returns
//! an [`Outcome`]. An error fails the turn, and a cancelled turn's handler is dropped.
//!
//! ```
//! use hotplate_runner::{Outcome, Turn, Update, runner};
//! use hotplate_sdk::prelude::*;
//!
//! async fn shout(context: Context, turn: Turn) -> Result<Outcome> {
//!     let loud = turn.prompt.to_uppercase();
//!     context.progress(&Update::Text(loud.clone())).await?;
//!     Ok(Outcome::new(loud))
//! }
//!
//! hotplate_sdk::export!(|plugin| plugin.command(runner("shout"), shout));
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use hotplate_sdk::Command;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a runner's command name starts with.
pub const PREFIX: &str = "runner.";

/// The command of the runner that `configuration.runner = name` picks.
pub fn runner(name: &str) -> Command {
    Command::new(format!("{PREFIX}{name}")).internal().no_timeout()
}

/// One turn of a task. It runs as the sender of its prompt, in the task's directory.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Turn {
    /// The task's id.
    pub task_id: String,
    /// 1 for the first turn. A runner that keeps something warm between turns can tell from this that it
    /// missed one.
    pub number: u64,
    /// What the user asked for.
    pub prompt: String,
    /// Data URIs.
    pub images: Vec<String>,
    /// The latest [`Update::Resume`] that this runner gave for this task.
    pub resume: Option<Value>,
}

/// What a runner reports during a turn. Text is a delta, to be added to what came before.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Update {
    /// Prose for the user.
    Text(String),
    /// A model's thinking.
    Reasoning(String),
    /// A command's output.
    Output(String),
    /// A token with which a later turn can carry on. Send it as early as possible: a turn may be cut short.
    Resume(Value),
}

/// How a turn ended well.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Outcome {
    /// The text of the turn's `completion_result`.
    pub answer: String,
}

impl Outcome {
    /// A turn that ended with `answer`.
    pub fn new(answer: impl Into<String>) -> Self {
        Self { answer: answer.into() }
    }
}

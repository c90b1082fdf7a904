//! The contract between the `tasks` plugin and a runner.
//!
//! `tasks` owns a task's life cycle, transcript and queue. A runner does the work of one turn: it is an
//! internal command `runner.<name>` that takes a [`Turn`], reports [`Update`]s as progress, and returns
//! an [`Outcome`]. An error fails the turn, and a cancelled turn's handler is dropped, unless it heeds a
//! [`stop_signal`].
//!
//! The codes `overloaded` and `unavailable` say that the turn could not start, and its prompt may then be kept for a
//! later turn. So report an [`Update`] other than a notice before doing anything that must not be done twice.
//!
//! A runner that drives an agent also asks `tasks` for its [`brief`], the [`history`] and leave to use a
//! tool ([`approve`]). Once it has reported a tool in a turn, only what changes while its tools run counts as that turn's
//! work: from a tool's approval to its [`Update::ToolEnded`].
//!
//! The processes that a runner spawns are in the task's sandbox. The runner's own code is not.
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

mod mode;
mod model;
mod question;
mod tool;

use hotplate_sdk::Command;
pub use hotplate_sdk::Effect;
pub use hotplate_standard::task::PlanStep;
pub use mode::{BUILT_IN_MODES, Brief, BriefRequest, DEFAULT_MODE, Group, Mode};
pub use model::{ModelChoice, ModelInfo, Models, ModelsRequest, Prices};
pub use question::{
    Question, Verdict, approve, ask_for_host, brief, checkpoint, history, may_request, review_answer,
    stop_signal, submit,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use tool::{McpTool, Tool, ToolKind};

/// What a runner's command name starts with.
pub const PREFIX: &str = "runner.";

/// What the name of a runner's optional command for [`Models`] starts with.
pub const MODELS_PREFIX: &str = "models.";
/// An internal command that names the runner for a task that names none, or says why there is none.
pub const DEFAULT_RUNNER: &str = "runners.default";
/// The internal command that takes a [`BriefRequest`] and returns a [`Brief`].
pub const BRIEF: &str = "catalog.brief";
/// The internal command that takes a [`ModelsRequest`] and returns the [`Models`] of the runner it leads to.
pub const LIST_MODELS: &str = "tasks.models";
/// The event, with a task's id as its subject, after which nothing should be kept warm for that task.
pub const RELEASED: &str = "taskReleased";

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
    /// 1 for a sub-task, 2 for a sub-task of that, and so on. Its parents' turns wait for it, so it must not wait for
    /// anything that they hold.
    pub depth: u32,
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
    /// A picture, as a data URI.
    Image(String),
    /// Something that the runner itself has to say, such as why it is waiting.
    Notice(String),
    /// A request has gone to a model. [`Update::Usage`] is counted against the latest of these.
    Request,
    /// What has been used since the last report.
    Usage(Usage),
    /// A tool is running for which [`approve`] was not asked.
    ToolUnasked(Tool),
    /// The agent no longer waits for the tools that [`approve`] was asked about. Those calls return, as
    /// rejections unless a client has just answered.
    Withdraw,
    /// A tool that ran has ended, with an error if it failed.
    ToolEnded(Tool, Option<String>),
    /// As [`Update::Withdraw`], for the tool that has this number.
    WithdrawOne(u64),
    /// An MCP server's tool has been approved, and is being called.
    McpStarted,
    /// What it has answered.
    McpResponse(String),
    /// The agent's whole plan, as it is now.
    Plan(Vec<PlanStep>),
    /// The next text is a message of its own.
    EndOfMessage,
    /// The command lines that are running now, which `commandExecutionTimeout` limits.
    Running(Vec<String>),
    /// The turn cannot begin yet because of the setting of this name, or with `None`, now can.
    HeldBy(Option<String>),
    /// A request to the model has failed for this reason, and will be tried again.
    Retrying(String),
    /// The turn's result if it does not complete, such as what a failed program has printed.
    PartialAnswer(String),
    /// The runner changes files only through tools that it reports, even if this turn has none.
    ReportsAllTools,
}

/// Tokens and money, to be added to a task's totals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent to the model.
    pub tokens_in: u64,
    /// Tokens that it produced.
    pub tokens_out: u64,
    /// In US dollars, unless there is a `currency`.
    pub cost: f64,
    /// An ISO 4217 code.
    pub currency: Option<String>,
    /// Something has been used that the agent has not reported.
    pub partial: bool,
    /// How full the model's context is now. This one replaces the last, and is not added.
    pub context_tokens: Option<u64>,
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

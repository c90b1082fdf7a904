//! The commands and events of the `tasks` plugin.

use std::collections::BTreeMap;
use std::fmt;

use hotplate_protocol::SandboxMode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::lists::one_or_many;

hotplate_protocol::commands! {
    StartNewTask -> TaskRef,
    ResumeTask -> TaskRef,
    SendMessage -> TaskRef,
    CancelTask -> TaskRef,
    CloseTask -> TaskRef,
    DeleteQueuedMessage -> TaskRef,
    ListTasks -> TaskPage,
    GetTask -> Task,
    GetMessages -> MessagePage,
    DeleteTask -> TaskRef,
    AnswerAsk -> TaskRef,
    ImportTasks -> Imported,
    PruneTasks -> Pruned,
    WaitTask -> TaskOutcome,
    AskQuestion -> String,
    RunSubtask -> SubtaskResult,
}

/// The internal command that checks a [`StartNewTask`] that is to be kept or sent elsewhere. It refuses one that holds a
/// secret, and returns it without the settings that it does not know, since those may be secret too.
pub const CHECK_TASK: &str = "CheckTask";

/// The internal command that takes an `idempotencyKey`, as text, and returns the id of the task that it has started, or null.
pub const FIND_TASK: &str = "tasks.find";
/// The internal command that takes a [`TaskRef`], and ends the agent that is kept warm for that task.
pub const RELEASE_TASK: &str = "tasks.release";
/// The key of a `configuration` that holds the JSON Schema of the task's result. `false` removes an earlier one.
pub const OUTPUT_SCHEMA: &str = "outputSchema";

/// The event whose payload is one [`MessageEvent`].
pub const MESSAGE: &str = "message";
/// The event whose payload is a task's id and its new [`TaskStatus`].
pub const STATUS_CHANGED: &str = "taskStatusChanged";

/// The event whose payload is a task's id, the `ts` of an ask, and the [`AskOutcome`] that has been stored with it.
pub const ASK_SETTLED: &str = "taskAskSettled";

/// The event, with a task's id, that follows `CloseTask`.
pub const CLOSED: &str = "taskClosed";
/// The ask whether to go on past `allowedMaxRequests` or `allowedMaxCost`.
pub const CAP_REACHED: &str = "auto_approval_max_req_reached";

/// What a `say:text` starts with when it is Hotplate, and not the user or the agent, that speaks.
pub const NOTICE: &str = "[Hotplate] ";

/// The setting for the sandbox of a task whose runner is an agent, if `sandbox` is not set.
pub const AGENT_SANDBOX: &str = "agentSandbox";

/// Roo Code's settings, plus `runner`, `model`, `tools`, `sandbox`, `network`, `allowedHosts`, `agentSandbox`, `modelPrices`,
/// `outputSchema`, `turnTimeout`, `workingDirectory` and
/// `worktree`. Keys that are not known are accepted.
pub type Configuration = Map<String, Value>;

/// Starts a task, and returns once it is stored.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartNewTask {
    /// The prompt.
    pub text: String,
    /// Data URIs.
    pub images: Option<Vec<String>>,
    pub configuration: Option<Configuration>,
    /// Leaves this connection's running task alone, instead of cancelling it.
    pub new_tab: Option<bool>,
    /// Makes the call safe to repeat: with the same key it returns the task that it has started, and changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// Zoo Code's clients give a string here, and wait for the `taskStartResponse` that has it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(skip)]
    pub request_id: Value,
}

/// Reopens a task, and continues it at once when given text. A bare task id is also accepted.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResumeTask {
    pub task_id: Option<String>,
    pub text: Option<String>,
    /// Laid over the task's own.
    pub configuration: Option<Configuration>,
    /// Continues it even without text, if messages are queued.
    pub run_queued: bool,
}

/// Starts a task's next turn, or queues the message while one is running.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SendMessage {
    pub task_id: Option<String>,
    pub text: Option<String>,
    pub images: Option<Vec<String>>,
    /// Also queues it while an ask is waiting. Otherwise it rejects that ask, or answers its question.
    pub queue: bool,
}

macro_rules! commands_on_one_task {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            /// Absent means the current task.
            pub task_id: Option<String>,
        }
    )*};
}

commands_on_one_task! {
    /// Stops a task's running turn and leaves it resumable. A bare task id is also accepted.
    CancelTask,
    /// Stops a task without inviting a resume. A bare task id is also accepted.
    CloseTask,
    /// Reports a task's status and queue.
    GetTask,
}

/// Waits until a task has completed, failed or been stopped, and returns it with its result.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitTask {
    /// Absent means the current task.
    pub task_id: Option<String>,
    /// Also returns when the task is `waiting`, with the `pendingAsk` that someone must answer.
    pub or_ask: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskOutcome {
    #[serde(flatten)]
    pub task: Task,
    /// The answer of its last turn. A program that failed or was stopped has what it printed until then.
    pub result: Option<String>,
    /// That answer as a value, if the turn had an `outputSchema`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// Asks the user a question, and waits for the answer. Only a task's agent can call it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AskQuestion {
    pub question: String,
    /// A few whole answers to choose from, the likeliest first.
    #[serde(default)]
    pub suggestions: Vec<String>,
}

/// Hands a piece of work to another agent in the same directory, and waits for its result. Only a task's agent can call it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunSubtask {
    /// All that the other agent needs to know: it does not see this conversation.
    pub text: String,
    /// Such as `code`, `architect`, `ask` or `debug`. By default, this task's.
    pub mode: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubtaskResult {
    pub task_id: String,
    pub result: String,
}

/// One step of an agent's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub content: String,
    /// `pending`, `in_progress` or `completed`.
    #[serde(default)]
    pub status: String,
}

/// Deletes a task that is not running, with its transcript. It must be named: this cannot be undone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeleteTask {
    pub task_id: String,
}

/// Takes a message out of a task's queue. A bare message id is also accepted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeleteQueuedMessage {
    pub task_id: Option<String>,
    pub message_id: String,
}

/// Approves or rejects the tool request that a task is waiting on, or answers its question.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerAsk {
    pub task_id: Option<String>,
    /// The `ts` of the ask. If that is not the one waiting, the answer gets `conflict`.
    pub ask_ts: u64,
    pub approve: bool,
    /// A reason or a remark, which is passed on to the agent.
    pub text: Option<String>,
}

/// Brings in a Roo Code history, reporting an [`ImportProgress`] for each task. It can be repeated.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImportTasks {
    /// Roo Code's storage directory, the `tasks` directory in it, or one task's directory.
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImportProgress {
    pub task_id: String,
    pub done: usize,
    pub total: usize,
    pub imported: bool,
    /// Why it was skipped, or how it was changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub imported: usize,
    pub already_present: usize,
    pub unreadable: usize,
}

/// Lists tasks, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListTasks {
    /// Only tasks in this directory.
    pub directory: Option<String>,
    /// Also those in the directories below it.
    pub below: bool,
    /// Only tasks that have one of these. A single one may be given bare.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub status: Vec<TaskStatus>,
    /// Only tasks whose prompts and results have all these words, in any letter case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// Only tasks whose directory has this in its name, in any letter case. A worktree also has its repository's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory_name: Option<String>,
    /// Only tasks that are at rest, and the one that changed last comes first. Not with `query`. It has no task whose
    /// turn was cut short by a crash, until that task changes again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_update: bool,
    /// 50 by default, and at most 500.
    pub limit: Option<usize>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

/// Deletes the tasks that have not run for a time, with their checkpoints. Each is reported as progress, as a [`Task`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt `dryRun` must not delete.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PruneTasks {
    /// Such as `30d` or `12h`.
    pub older_than: String,
    /// Only reports them.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    /// How many were deleted, or would be.
    pub tasks: usize,
}

/// Reads a task's transcript, oldest message first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GetMessages {
    pub task_id: Option<String>,
    /// 200 by default, and at most 1,000. A page of long messages ends sooner.
    pub limit: Option<usize>,
    /// Starts past this `ts`, such as the `next` of the previous page.
    pub cursor: Option<u64>,
    /// Reads from the newest message backwards.
    pub reverse: bool,
}

/// The task that a command acted on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskRef {
    pub task_id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskPage {
    pub tasks: Vec<Task>,
    /// Those of this page whose records cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<DamagedTask>,
    /// Absent on the last page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DamagedTask {
    pub task_id: String,
    pub problem: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessagePage {
    pub messages: Vec<Message>,
    /// Absent on the last page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    Running,
    /// A turn is waiting for an approval, or for the answer to a question.
    Waiting,
    Completed,
    Failed,
    Cancelled,
    /// Its host stopped or died during a turn.
    Interrupted,
}

impl TaskStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub task_id: String,
    pub status: TaskStatus,
    /// The start of the first prompt.
    pub title: String,
    pub directory: String,
    pub runner: Option<String>,
    /// Milliseconds since 1970.
    pub created_at: u64,
    pub updated_at: u64,
    pub turns: u64,
    pub token_usage: TokenUsage,
    pub tool_usage: ToolUsage,
    /// Why the last turn failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The last turn failed because a plugin crashed, so it is worth trying again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crashed: bool,
    /// The answer of its last turn is JSON that fits its `outputSchema`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_output: bool,
    /// The last turn failed because it reached this cap, such as `turnTimeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap: Option<String>,
    /// It is `running`, and its turn has not begun because of this setting: `max_running` or `max_agents`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<String>,
    /// That of its latest turn.
    #[serde(default, skip_serializing_if = "SandboxMode::is_off")]
    pub sandbox: SandboxMode,
    /// The address of the other host that is running it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The ask that a `waiting` task waits on. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_ask: Option<Message>,
    /// Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_messages: Option<Vec<QueuedMessage>>,
    /// The task whose sub-task it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_task_id: Option<String>,
    /// The sub-tasks that it is waiting for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running_subtasks: Vec<String>,
    /// Its agent's latest plan. Left out of listings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlanStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueuedMessage {
    pub id: String,
    pub timestamp: u64,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenUsage {
    pub total_tokens_in: u64,
    pub total_tokens_out: u64,
    /// In US dollars.
    pub total_cost: f64,
    pub context_tokens: u64,
    /// To the model.
    #[serde(skip_serializing_if = "is_zero")]
    pub requests: u64,
    /// What was reported in other currencies, by their ISO 4217 codes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_costs: BTreeMap<String, f64>,
    /// The agent has not reported all of some request, so more may have been used.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Counts by Roo Code's tool names.
pub type ToolUsage = BTreeMap<String, ToolCount>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCount {
    pub attempts: u64,
    pub failures: u64,
}

/// One entry of a transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// Milliseconds since 1970, strictly rising within a task: the message's identity.
    pub ts: u64,
    #[serde(flatten)]
    pub kind: MessageKind,
    /// The whole text so far, never a delta.
    #[serde(default)]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// True while streaming, false on the closing update, and absent on a message created whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial: Option<bool>,
    /// An ask that was settled as it was made, and needs no answer.
    #[serde(default, rename = "isAnswered", skip_serializing_if = "std::ops::Not::not")]
    pub is_answered: bool,
    /// How an ask ended. On an `ask:resume_task`, how the turn before it was stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<AskOutcome>,
    /// On the notice that a sub-task has started.
    #[serde(default, rename = "subtaskId", skip_serializing_if = "Option::is_none")]
    pub subtask_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AskOutcome {
    /// By a client, or with `isAnswered` by a setting.
    Approved,
    /// Likewise. A question was given no answer.
    Rejected,
    /// It was a question.
    Answered,
    /// The agent stopped waiting for it.
    Withdrawn,
    /// The task was cancelled or closed first.
    Cancelled,
    /// The host stopped or died first.
    Interrupted,
    /// The turn failed first, as when its agent crashes.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum MessageKind {
    Say { say: String },
    Ask { ask: String },
}

impl MessageKind {
    pub fn say(name: &str) -> Self {
        Self::Say { say: name.to_owned() }
    }

    pub fn ask(name: &str) -> Self {
        Self::Ask { ask: name.to_owned() }
    }

    /// The kind of statement, or `None` for a question.
    pub fn said(&self) -> Option<&str> {
        match self {
            Self::Say { say } => Some(say),
            Self::Ask { .. } => None,
        }
    }
}

impl fmt::Display for MessageKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Say { say } => write!(formatter, "say:{say}"),
            Self::Ask { ask } => write!(formatter, "ask:{ask}"),
        }
    }
}

/// The one element of a `message` event's payload.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageEvent {
    pub task_id: String,
    pub action: MessageAction,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageAction {
    Created,
    Updated,
}

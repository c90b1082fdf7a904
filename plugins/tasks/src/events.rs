//! The events that this plugin publishes.

pub use hotplate_runner::RELEASED;
use hotplate_sdk::prelude::*;
pub use hotplate_standard::task::{ASK_SETTLED, CLOSED, MESSAGE, STATUS_CHANGED};
use hotplate_standard::task::{AskOutcome, MessageEvent, QueuedMessage, TaskStatus, TokenUsage, ToolUsage};

pub const CREATED: &str = "taskCreated";
pub const STARTED: &str = "taskStarted";
pub const COMPLETED: &str = "taskCompleted";
pub const ABORTED: &str = "taskAborted";
pub const FOCUSED: &str = "taskFocused";
pub const UNFOCUSED: &str = "taskUnfocused";
pub const RESUMABLE: &str = "taskResumable";
pub const IDLE: &str = "taskIdle";
pub const ASK_RESPONDED: &str = "taskAskResponded";
pub const INTERACTIVE: &str = "taskInteractive";
pub const ACTIVE: &str = "taskActive";
pub const MODE_SWITCHED: &str = "taskModeSwitched";
pub const TOOL_FAILED: &str = "taskToolFailed";
pub const USAGE_UPDATED: &str = "taskTokenUsageUpdated";
pub const QUEUE_UPDATED: &str = "queuedMessagesUpdated";
pub const PAUSED: &str = "taskPaused";
pub const UNPAUSED: &str = "taskUnpaused";
pub const SPAWNED: &str = "taskSpawned";
pub const DELEGATED: &str = "taskDelegated";
pub const DELEGATION_COMPLETED: &str = "taskDelegationCompleted";
pub const DELEGATION_RESUMED: &str = "taskDelegationResumed";

// Not in Roo Code's schema, so only subscribers get these.
pub const FAILED: &str = "taskFailed";
pub const DELETED: &str = "taskDeleted";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Completion {
    pub is_subtask: bool,
}

/// Ends what runners keep warm for a task. This changes nothing stored, so it works while the store fails.
pub async fn release(context: &Context, id: &str) -> Result<()> {
    context.emit(Publication::new(RELEASED, &[id]).about(id)).await
}

/// Likewise, for `CloseTask`.
pub async fn close(context: &Context, id: &str) -> Result<()> {
    release(context, id).await?;
    context.emit(Publication::new(CLOSED, &[id]).about(id)).await
}

pub fn declare(plugin: Plugin) -> Plugin {
    [CREATED, STARTED, ABORTED, FOCUSED, UNFOCUSED, RESUMABLE, IDLE, ASK_RESPONDED, INTERACTIVE, ACTIVE]
        .into_iter()
        .chain([PAUSED, UNPAUSED])
        .fold(plugin, Plugin::default_event::<(String,)>)
        .default_event::<(String, TokenUsage, ToolUsage, Completion)>(COMPLETED)
        .default_event::<(MessageEvent,)>(MESSAGE)
        .default_event::<(String, Vec<QueuedMessage>)>(QUEUE_UPDATED)
        .default_event::<(String, String)>(MODE_SWITCHED)
        .default_event::<(String, String, String)>(TOOL_FAILED)
        .default_event::<(String, TokenUsage, ToolUsage)>(USAGE_UPDATED)
        .default_event::<(String, String)>(SPAWNED)
        .default_event::<(String, String)>(DELEGATED)
        .default_event::<(String, String, String)>(DELEGATION_COMPLETED)
        .default_event::<(String, String)>(DELEGATION_RESUMED)
        .event::<(String,)>(RELEASED)
        .event::<(String,)>(CLOSED)
        .event::<(String, String)>(FAILED)
        .event::<(String, TaskStatus)>(STATUS_CHANGED)
        .event::<(String, u64, AskOutcome)>(ASK_SETTLED)
        .event::<(String,)>(DELETED)
}

//! The commands of the `checkpoints` plugin, for it and its clients. The host uses none of this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::worktree::WorktreeDiff;

/// The `reason` of an `UndoTask` that would succeed with `force`.
pub const NEEDS_FORCE: &str = "needs_force";

hotplate_protocol::commands! {
    DiffTask -> TaskDiff,
    UndoTask -> Undone,
    RedoTask -> Undone,
    ListTurns -> TurnList,
}

/// The internal command that takes a [`Moment`], and records the caller's directory.
pub const RECORD: &str = "checkpoints.record";
/// Likewise within a turn, where its tools start or stop running.
pub const DIVIDE: &str = "checkpoints.divide";
/// The internal command that takes a [`Moment`] which could not be recorded.
pub const MISSED: &str = "checkpoints.missed";
/// The internal command that takes a task's id, and deletes its checkpoints.
pub const FORGET: &str = "checkpoints.forget";
/// The internal command of `tasks` that takes a [`News`].
pub const TELL: &str = "tasks.tell";

/// The start of a turn, its end, or a point between them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub task_id: String,
    pub turn: u64,
    pub is_end: bool,
    #[serde(default)]
    pub since_last: Interval,
}

/// What a turn has done since its last checkpoint. By default, all that has changed is its work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Interval {
    /// None of its tools ran, but for those that made the `edits`.
    pub was_idle: bool,
    /// The files of edits that were reported only after they were made.
    pub edits: Vec<String>,
    /// Its only tool was this sub-task.
    pub subtask: Option<String>,
    /// None of its tools is running or about to.
    pub is_idle: bool,
    /// It waits for a client, so it cannot start one unasked either.
    pub is_waiting: bool,
}

/// Something for a task's transcript, and for its agent at its next turn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct News {
    pub task_id: String,
    pub text: String,
}

/// Shows what a task has changed in its directory.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiffTask {
    pub task_id: String,
    /// Only this turn, counted from 1. By default, all that have not been undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
}

/// Takes back what a task's turns changed in its directory, and nothing else. On a conflict it changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt `turn` must not undo another.
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UndoTask {
    pub task_id: String,
    /// This turn and those after it. By default the last turn, or the latest undo or redo that has followed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// Also a turn whose end was recorded late, with whatever changed until then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

/// Takes back an undo, however long ago it was. On a conflict it changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RedoTask {
    pub task_id: String,
    /// The undo that took this turn, with all its turns. By default the latest that has not been taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
}

/// Says which of a task's turns have checkpoints, and which are undone.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListTurns {
    pub task_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TurnList {
    pub turns: Vec<TurnStatus>,
    /// Those that have not been taken back, oldest first.
    pub undos: Vec<Undo>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TurnStatus {
    /// Counted from 1.
    pub turn: u64,
    /// It has a checkpoint.
    pub recorded: bool,
    pub undone: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Undo {
    pub turns: Vec<u64>,
    /// In milliseconds since 1970.
    pub at: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskDiff {
    #[serde(flatten)]
    pub diff: WorktreeDiff,
    #[serde(flatten)]
    pub caveats: Caveats,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Undone {
    /// The files that changed.
    pub files: Vec<String>,
    pub turns: Vec<u64>,
    /// It took back an undo, so the work of those turns is there again.
    pub restored: bool,
    #[serde(flatten)]
    pub caveats: Caveats,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caveats {
    /// Up to 100 paths that were not recorded, the ignored ones last.
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub reason: Omission,
    /// A directory's ends with a slash.
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Omission {
    Large,
    Repository,
    Unreadable,
    Ignored,
}

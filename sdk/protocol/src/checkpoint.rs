//! The commands of the `checkpoints` plugin, for it and its clients. The host uses none of this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::worktree::WorktreeDiff;

crate::commands! {
    DiffTask -> TaskDiff,
    UndoTask -> Undone,
}

/// The internal command that takes a [`Moment`], and records the caller's directory.
pub const RECORD: &str = "checkpoints.record";
/// The internal command that takes a task's id, and deletes its checkpoints.
pub const FORGET: &str = "checkpoints.forget";
/// The internal command of `tasks` that takes a [`News`].
pub const TELL: &str = "tasks.tell";

/// The start or the end of a turn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub task_id: String,
    pub turn: u64,
    pub is_end: bool,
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
    /// This turn and those after it. By default the last turn, or the undo that has followed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// Also a turn whose end was recorded late, with whatever changed until then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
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

//! The commands and events of the `worktrees` plugin, for it and its clients. The host uses none of this.
//!
//! Each command acts on the repository of the call's directory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

hotplate_protocol::commands! {
    CreateWorktree -> Worktree,
    ListWorktrees -> Vec<Worktree>,
    DiffWorktree -> WorktreeDiff,
    ApplyWorktree -> Applied,
    CheckWorktreeRemoval -> Losses,
    RemoveWorktree -> (),
}

/// Makes a git worktree on a branch of its own. Its setup script's output is reported as [`SetupOutput`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CreateWorktree {
    /// Letters, digits, `-` and `_`. By default one is made up.
    pub name: Option<String>,
    /// The commit, branch or tag to start from. By default the repository's `HEAD`.
    pub base: Option<String>,
    /// Returns the worktree of this name if there is one, instead of failing.
    pub reuse: bool,
}

/// The progress of [`CreateWorktree`], and of a `StartNewTask` that makes a worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetupOutput {
    pub output: String,
}

/// Lists a repository's worktrees, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListWorktrees {
    /// Those of every repository.
    pub all: bool,
}

/// Shows a worktree's work: what is committed, staged, unstaged or new.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DiffWorktree {
    pub name: String,
}

/// Merges a worktree's work into the repository's own files, without committing. On a conflict it changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
// A misspelt `check` must not apply.
#[serde(deny_unknown_fields)]
pub struct ApplyWorktree {
    pub name: String,
    /// Only finds out what it would change.
    #[serde(default)]
    pub check: bool,
    /// The `tree` of a diff. If the work has changed since that, nothing is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
}

/// Names all that removing a worktree would stop or destroy. It changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckWorktreeRemoval {
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Losses {
    pub losses: Vec<Loss>,
    /// `RemoveWorktree` would refuse without `force`.
    pub needs_force: bool,
    /// Given this, `RemoveWorktree` refuses if the losses have changed.
    pub mark: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    /// Words that follow the worktree's name, such as "has work that the repository lacks".
    pub what: String,
    /// Paths, commits, tasks or terminals.
    pub items: Vec<String>,
    /// How many more items there are.
    pub omitted: usize,
}

/// Deletes a worktree and its branch, unless a task is running in it or it has work that the repository lacks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemoveWorktree {
    pub name: String,
    /// Cancels its tasks and discards its work.
    #[serde(default)]
    pub force: bool,
    /// The `mark` of a `CheckWorktreeRemoval`. Only what that named is destroyed, or else nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
}

/// Also the payload of `worktreeCreated`, `worktreeApplied` and `worktreeRemoved`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub name: String,
    pub repository: String,
    pub path: String,
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// Milliseconds since 1970.
    pub created_at: u64,
    /// False while it is being set up, or if that was cut short.
    pub ready: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorktreeDiff {
    pub files: Vec<ChangedFile>,
    /// As `git diff` prints it.
    pub patch: String,
    /// The patch was too long, and lacks the last files.
    pub truncated: bool,
    /// Identifies the work as it was just then.
    pub tree: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub status: FileStatus,
    /// The earlier path of a renamed file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Lines. Both are absent for a binary file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub additions: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletions: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// The repository's files that changed.
    pub files: Vec<String>,
    /// Files that have been edited where earlier work was applied. That work was not applied to them again.
    pub edited: Vec<String>,
}

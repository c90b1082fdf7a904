use serde::{Deserialize, Serialize};

/// What a tool does, which decides the settings that may approve it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolKind {
    /// Reads files.
    Read,
    /// Looks through files; with no paths, those of the task's directory.
    Search,
    /// Creates, changes, moves or deletes files.
    Edit,
    /// Runs a command line.
    Execute,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// One use of a tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tool {
    /// What it does.
    pub kind: ToolKind,
    /// The agent's own name or summary for it.
    pub title: String,
    /// Every path that it touches, or for a command where it runs. A read or an edit with none counts as
    /// outside the task's directory.
    pub paths: Vec<String>,
    /// The exact command line. Without it, no setting approves an `Execute`.
    pub command: Option<String>,
    /// A unified diff for an edit, and otherwise its input.
    pub content: String,
    /// The edit only creates files.
    pub creates: bool,
}

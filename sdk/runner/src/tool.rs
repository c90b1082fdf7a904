use hotplate_sdk::Effect;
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
    /// Starts a sub-task, whose prompt is the content and whose mode is the title.
    Subtask,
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
    /// Which tool it is, if it is an MCP server's. Its content is then its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp: Option<McpTool>,
    /// What its command has declared, if it is one of the host's. An agent's own word for that does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// The runner's own number for this use, with which it can [withdraw](crate::Update::WithdrawOne) it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
}

/// A tool of an MCP server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name.
    pub server: String,
    /// The tool's.
    pub name: String,
}

impl McpTool {
    /// The tool `name` of `server`.
    pub fn new(server: &str, name: &str) -> Self {
        Self { server: server.to_owned(), name: name.to_owned() }
    }
}

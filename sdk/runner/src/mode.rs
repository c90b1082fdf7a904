use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The slugs and names of Roo Code's own modes.
pub const BUILT_IN_MODES: [(&str, &str); 5] = [
    ("architect", "Architect"),
    ("code", "Code"),
    ("ask", "Ask"),
    ("debug", "Debug"),
    ("orchestrator", "Orchestrator"),
];

/// The mode of a task that names none.
pub const DEFAULT_MODE: &str = "code";

/// A set of tools that a mode may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Group {
    /// `read`, `edit`, `command` or `mcp`.
    pub name: String,
    /// For `edit`: what each file's path, from the task's directory, must match.
    pub file_regex: Option<String>,
}

impl Group {
    /// A group by name.
    pub fn new(name: &str, file_regex: Option<&str>) -> Self {
        Self { name: name.to_owned(), file_regex: file_regex.map(Into::into) }
    }
}

/// A role for the agent, and the tools that go with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Mode {
    /// Its id.
    pub slug: String,
    /// The user defined it. Otherwise it is one of [`BUILT_IN_MODES`], or one of the agent's own.
    pub custom: bool,
    /// A custom mode's role and instructions.
    pub instructions: String,
    /// `None` allows every tool. `tasks` enforces this, so a runner need not.
    pub groups: Option<Vec<Group>>,
    /// The user's MCP servers that it may have. `None` allows all. This is for a runner to keep to.
    pub allowed_mcp_servers: Option<Vec<String>>,
}

impl Mode {
    /// Whether it may use any tool of this group.
    pub fn has_group(&self, name: &str) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.iter().any(|group| group.name == name))
    }

    /// Whether `slug` is one of [`BUILT_IN_MODES`].
    pub fn is_built_in(slug: &str) -> bool {
        BUILT_IN_MODES.iter().any(|(built_in, _)| *built_in == slug)
    }

    /// The mode that `slug` means when the user has not defined it.
    pub fn standard(slug: &str) -> Self {
        let groups = match slug {
            "ask" => Some(vec![Group::new("read", None), Group::new("mcp", None)]),
            "architect" => Some(vec![
                Group::new("read", None),
                Group::new("edit", Some(r"\.md$")),
                Group::new("mcp", None),
            ]),
            _ => None,
        };
        Self { slug: slug.to_owned(), groups, ..Self::default() }
    }
}

/// A prompt and a mode, as a client gave them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BriefRequest {
    /// The prompt.
    pub prompt: String,
    /// The task's mode.
    pub mode: Option<String>,
    /// `configuration.customModes`.
    pub custom_modes: Vec<Value>,
}

/// What an agent is to be told.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Brief {
    /// The prompt with its slash commands expanded.
    pub prompt: String,
    /// The task's mode, or the one that a slash command switches to.
    pub mode: Option<Mode>,
    /// `configuration.customInstructions`, and the rules in the user's and the repository's files.
    pub instructions: String,
    /// The model to use, and the keys for it.
    pub model: crate::model::ModelChoice,
    /// `configuration.tools`: globs of the commands that the agent is to have as tools. Ask leave for each use, and call
    /// them through [`Context::for_agent_of`](hotplate_sdk::Context::for_agent_of).
    pub tools: Vec<String>,
    /// `configuration.outputSchema`. The turn fails unless a result has been [submitted](crate::submit), or its answer is
    /// JSON that fits.
    pub output_schema: Option<Value>,
    /// `configuration.mcpEnabled` is false, so the agent gets none of the user's MCP servers.
    pub without_mcp_servers: bool,
    /// `configuration.allowedMaxRequests`.
    pub max_requests: Option<f64>,
    /// `configuration.allowedMaxCost`. Fail the turn if its cost will not be known as it goes.
    pub max_cost: Option<f64>,
    /// The text of the directory's `.rooignore`. `tasks` enforces it.
    pub ignored: String,
    /// What could not be read, which `tasks` puts in the transcript.
    pub notices: Vec<String>,
    /// What has happened since the last turn that the agent should know, such as an undo.
    pub news: Vec<String>,
}

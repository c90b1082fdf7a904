//! `run`, `resume` and `task`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use hotplate_protocol::HostPattern;

#[derive(Args)]
pub struct Run {
    /// The task's directory [default: the current directory]
    #[arg(long, short, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Work in a new git worktree, or in the one of this name, which is made if need be
    #[arg(long, value_name = "NAME", require_equals = true)]
    pub worktree: Option<Option<String>>,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    pub id: TaskId,
    #[command(flatten)]
    pub turn: Turn,
}

#[derive(Args)]
pub struct TaskId {
    /// The task's id, or a unique start or end of it
    // An empty id would mean the current task to the host, which a script with an unset variable does not.
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub task: String,
}

#[derive(Args)]
pub struct Turn {
    /// The prompt
    pub text: Option<String>,
    /// Read the prompt from this file, or with `-` from standard input
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    pub prompt_file: Option<PathBuf>,
    /// What goes to standard output [default: text, or json with --json]
    #[arg(long, value_name = "FORMAT")]
    pub output_format: Option<OutputFormat>,
    /// Hold the task until another client has connected, so that it sees every event
    #[arg(long)]
    pub wait_for_client: bool,
    /// Put the agent in a sandbox, and approve every tool that it asks for, except what its mode or deniedCommands refuses. Its
    /// questions go unanswered unless there is a terminal, and it does not go past a cap
    #[arg(long, short)]
    pub yes: bool,
    /// Accepted for scripts written for Roo Code's command line: this always exits when the task ends
    #[arg(long)]
    pub oneshot: bool,
    /// Accepted for scripts written for Roo Code's command line: this always prints the task's output
    #[arg(long, short)]
    pub print: bool,
    #[command(flatten)]
    pub choices: Choices,
}

/// On `resume`, what is not given stays as it was.
#[derive(Args)]
pub struct Choices {
    /// What does the work, such as `shell` or `opencode` [default: the configured one, or the first agent found]
    #[arg(long, value_name = "NAME")]
    pub runner: Option<String>,
    /// architect, code, ask, debug, orchestrator, or a custom mode
    #[arg(long, value_name = "SLUG")]
    pub mode: Option<String>,
    /// anthropic, openai (any compatible server), openai-native, openrouter, ollama or gemini. Its key is read
    /// from the usual variable, such as OPENROUTER_API_KEY
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The model's id [default: the configured one, or the agent's own]
    #[arg(long, short, value_name = "ID")]
    pub model: Option<String>,
    /// The provider's server, if it is not the usual one
    #[arg(long, value_name = "URL", requires = "provider")]
    pub base_url: Option<String>,
    /// Such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    pub reasoning_effort: Option<String>,
    /// Give the agent the commands that match as tools, such as AskQuestion and RunSubtask; may be repeated
    #[arg(long = "tool", value_name = "GLOB", value_delimiter = ',')]
    pub tools: Vec<String>,
    /// End with JSON that fits the JSON Schema in this file, and print only that on standard output
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// Record the directory around each turn, for `task diff` and `task undo` [default: only for an agent]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub checkpoints: Option<bool>,
    /// Confine the task's processes [default: workspace-write for an agent with --yes, and else off]
    #[arg(long, value_name = "MODE", value_parser = ["workspace-write", "read-only", "off"])]
    pub sandbox: Option<String>,
    /// Let the sandbox reach this, such as pypi.org, '*.example.com' or localhost:5432; may be repeated
    #[arg(long = "allow-host", value_name = "HOST", value_delimiter = ',')]
    pub allowed_hosts: Vec<HostPattern>,
    /// Whether the sandbox limits the network [default: the configured one, or closed]
    #[arg(long, value_name = "MODE", value_parser = ["closed", "open"])]
    pub network: Option<String>,
    /// End a turn after this long; 0 lifts this and each other cap
    #[arg(long, value_name = "SECONDS", value_parser = cap)]
    pub turn_timeout: Option<f64>,
    /// End the turn if one command runs this long
    #[arg(long, value_name = "SECONDS", value_parser = cap)]
    pub command_timeout: Option<f64>,
    /// Stop once the task has cost more than this; at a terminal, ask whether to go on
    #[arg(long, value_name = "DOLLARS", value_parser = cap)]
    pub max_cost: Option<f64>,
    /// Likewise after this many requests to the model
    #[arg(long, value_name = "COUNT")]
    pub max_requests: Option<u32>,
}

fn cap(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|cap: &f64| cap.is_finite() && *cap >= 0.0)
        .ok_or("expected a plain number, such as 90 or 0.5")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    /// The task's output, as it comes
    Text,
    /// One object at the end, with the outcome
    Json,
    /// A line for each event, then one with the outcome
    StreamJson,
    /// Text, for a turn with `--output-schema`: its result alone.
    #[value(skip)]
    Result,
}

#[derive(Args)]
pub struct TaskFilter {
    /// Only the tasks of this directory, and of the directories and worktrees below it
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Only those that have this status; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = ["running", "waiting", "completed", "failed", "cancelled", "interrupted"])]
    pub status: Vec<String>,
    /// Only those whose prompts and results have all these words
    #[arg(long, value_name = "WORDS")]
    pub query: Option<String>,
    /// How many to list
    #[arg(long, default_value_t = 50)]
    pub limit: usize,
}

#[derive(Subcommand)]
pub enum TaskVerb {
    /// List tasks, newest first
    List(TaskFilter),
    /// Show a task and its transcript
    Show(TaskId),
    /// Write a task as Markdown, or with --json as JSON
    Export(TaskId),
    /// Show what a task has changed in its directory
    Diff {
        #[command(flatten)]
        id: TaskId,
        /// Only this turn, counted from 1 [default: all that have not been undone]
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
    },
    /// Take back what a task's last turn changed; a second undo takes back the first
    Undo {
        #[command(flatten)]
        id: TaskId,
        /// Take back this turn and those after it
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
        /// Also take back a turn whose end was recorded late, with whatever changed until then
        #[arg(long)]
        force: bool,
    },
    /// Take back an undo, however long ago it was
    Redo {
        #[command(flatten)]
        id: TaskId,
        /// The undo that took this turn [default: the latest that has not been taken back]
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
    },
    /// List a task's turns, and which are undone
    Turns(TaskId),
    /// Delete the tasks that have not run for a time, with their checkpoints
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE")]
        older_than: String,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
    /// Approve what a task is waiting for, or answer its question
    Approve(TaskAnswer),
    /// Reject what a task is waiting for
    Reject(TaskAnswer),
    /// Stop a running task, and leave it resumable
    Cancel(TaskId),
    /// Delete a task that is not running, with its transcript
    Delete(TaskId),
    /// Bring in a Roo Code history; tasks that are already here are skipped
    Import {
        /// Roo Code's storage directory, such as ~/.vscode-mock/global-storage
        #[arg(value_name = "DIR")]
        path: PathBuf,
        /// The directory for tasks whose own is unknown or gone [default: the current directory]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct TaskAnswer {
    #[command(flatten)]
    pub id: TaskId,
    /// A reason, a remark or an answer, which the agent gets
    pub text: Option<String>,
    /// Answer only this ask, which `show` gives, and none that has replaced it
    #[arg(long, value_name = "TS")]
    pub ask: Option<u64>,
}

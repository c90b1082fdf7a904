//! `run`, `resume` and `task`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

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
    /// The task's id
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
    /// Approve every tool that the agent asks for, except what its mode or deniedCommands refuses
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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    /// The task's output, as it comes
    Text,
    /// One object at the end, with the outcome
    Json,
    /// A line for each event, then one with the outcome
    StreamJson,
}

#[derive(Subcommand)]
pub enum TaskVerb {
    /// List tasks, newest first
    List {
        /// Only the tasks of this directory
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// How many to list
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Show a task and its transcript
    Show(TaskId),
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

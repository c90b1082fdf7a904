//! The command line's grammar. Doc comments here are its help text.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use hotplate_core::config::Flags;

/// Runs tasks and your own commands for editors, scripts and CI, over a socket.
#[derive(Parser)]
#[command(name = "hotplate", version)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Read this configuration file over the usual ones
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Keep the store here
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The host's Unix socket
    #[arg(long, global = true, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Use the host at this URL, with the token in HOTPLATE_TOKEN
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["socket", "data_dir"])]
    pub connect: Option<String>,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// Takes the global flags out of `words`, where the parser left them because they follow a command's own.
    pub fn take_from(&mut self, words: Vec<String>) -> Vec<String> {
        let (mut words, mut others) = (words.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let (flag, attached) =
                word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
            if word == "--json" {
                self.json = true;
                continue;
            }
            let is_global = ["--config", "--data-dir", "--socket", "--connect"].contains(&flag);
            match (flag, is_global.then(|| attached.or_else(|| words.next())).flatten()) {
                (_, None) => others.push(word),
                ("--config", Some(path)) => self.config = Some(path.into()),
                ("--data-dir", Some(path)) => self.data_dir = Some(path.into()),
                ("--socket", Some(path)) => self.socket = Some(path.into()),
                (_, url) => self.connect = url,
            }
        }
        others
    }

    /// The flags that another `hotplate` needs in order to find the same host and store.
    pub fn given_paths(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let all = [("--config", &self.config), ("--data-dir", &self.data_dir), ("--socket", &self.socket)];
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    pub fn flags(&self) -> Flags {
        Flags {
            config: self.config.clone(),
            socket: self.socket.clone(),
            data_dir: self.data_dir.clone(),
            ..Flags::default()
        }
    }
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run a task to its end, and exit with its outcome
    Run(Run),
    /// Continue a task, or follow one that is running
    Resume(Resume),
    /// List, show, cancel, delete or import tasks
    #[command(subcommand)]
    Task(TaskVerb),
    /// Run a host
    Serve(Serve),
    /// Stop the running host; its running tasks become resumable
    Stop,
    /// Show the running host's listeners, clients, plugins and jobs
    Status {
        /// List all of this user's hosts on this machine instead
        #[arg(long)]
        all: bool,
    },
    /// Create, list or revoke the tokens that network clients need
    #[command(subcommand)]
    Token(TokenVerb),
    /// Call any command of the running host, in the current directory
    // `--help` after the command's name is the command's.
    #[command(disable_help_flag = true, arg_required_else_help = true)]
    Call {
        /// Call it in this directory
        #[arg(short = 'C', value_name = "DIR")]
        directory: Option<PathBuf>,
        /// The command's name (`Describe` lists them all), then its data as flags, as JSON, or `-` to read JSON
        /// from standard input. `hotplate call COMMAND --help` shows its flags
        #[arg(
            value_name = "COMMAND [ARGS]",
            trailing_var_arg = true,
            allow_hyphen_values = true,
            required = true
        )]
        words: Vec<String>,
    },
    /// Print the running host's events, one JSON object a line
    Events {
        /// Event names, in which `*` and `?` are wildcards
        #[arg(value_name = "GLOB", default_value = "*")]
        globs: Vec<String>,
        /// Only events about this subject, such as a task's id
        #[arg(long)]
        subject: Option<String>,
        /// First replay the recent events whose `seq` is higher than this
        #[arg(long, value_name = "SEQ")]
        since: Option<u64>,
    },
    /// Make, add, remove, list, reload or inspect plugins
    #[command(subcommand)]
    Plugin(PluginVerb),
    /// Build plugins on every save, and keep them loaded in the running host, or in one that this starts
    Dev {
        /// The directory of a plugin's crate, or of a workspace of them
        #[arg(value_name = "CRATE", default_value = ".")]
        crates: Vec<PathBuf>,
    },
    /// Make a distribution: this executable with the plugins and configuration of a profile
    Bundle {
        /// A TOML file, or `minimal` or `full`
        profile: PathBuf,
        /// Where to put the folder NAME-VERSION, and its tar.gz
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Show or check the configuration
    #[command(subcommand)]
    Config(ConfigVerb),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Serve {
    /// Also take frames over TCP here, as in 7800, 127.0.0.1:7800 or [::1]:0; may be repeated
    #[arg(long, value_name = "ADDR")]
    pub tcp: Vec<String>,
    /// Also serve HTTP, server-sent events and WebSocket here; may be repeated
    #[arg(long, value_name = "ADDR")]
    pub http: Vec<String>,
    /// Stop when the process that started this one has ended
    #[arg(long, conflicts_with = "detach")]
    pub exit_with_parent: bool,
    /// Load and watch the plugin libraries in this directory; may be repeated
    #[arg(long = "plugin-dir", value_name = "DIR")]
    pub plugin_dirs: Vec<PathBuf>,
    /// The directory of calls that name none [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Go to the background once it is listening, and log to host.log in the data directory
    #[arg(long)]
    pub detach: bool,
    /// How another `hotplate` started this one.
    #[arg(long, hide = true)]
    pub role: Option<Role>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Stops when its standard input closes.
    Private,
    /// The same, but other commands may run their tasks on it.
    Dev,
    Detached,
}

#[derive(Args)]
pub struct Run {
    /// The task's directory [default: the current directory]
    #[arg(long, short, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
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

#[derive(Subcommand)]
pub enum PluginVerb {
    /// Write a crate with one command and its test
    New {
        /// The directory to make. Its name is the plugin's
        #[arg(value_name = "NAME")]
        path: PathBuf,
    },
    /// Replace a crate's copy of the SDK, in .hotplate, with this release's
    Sdk {
        #[arg(value_name = "CRATE", default_value = ".")]
        directory: PathBuf,
    },
    /// Put a plugin in your plugin directory, building it first if need be
    Add(Add),
    /// Take a plugin out of your plugin directory. What it has stored is kept
    Remove { name: String },
    /// List plugins, with their generation, state and last error
    List,
    /// Start a new generation of a plugin
    Reload { name: String },
    /// Print a library's manifest, and whether this host can load it. This runs its setup code
    Inspect { file: PathBuf },
}

#[derive(Args)]
pub struct Add {
    /// A library, a crate's directory, a git URL, or the name of a standard plugin such as `policy`
    pub source: String,
    /// The commit, tag or branch of a git URL [default: its default branch]
    #[arg(long)]
    pub rev: Option<String>,
    /// Which of a workspace's packages
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
}

#[derive(Subcommand)]
pub enum TokenVerb {
    /// Print a new token. It cannot be shown again
    Create(NewToken),
    /// List tokens, with what each may do
    List,
    /// Delete a token, and close its connections
    Revoke { name: String },
}

#[derive(Args)]
pub struct NewToken {
    pub name: String,
    /// Give it every grant, and the host's administrative commands
    #[arg(long)]
    pub admin: bool,
    /// shell, terminal, auto-approve, or one that a plugin asks for; may be repeated
    #[arg(long = "grant", value_name = "NAME", value_delimiter = ',')]
    pub grants: Vec<String>,
    /// Let it call only the commands that match; may be repeated
    #[arg(long = "command", value_name = "GLOB", value_delimiter = ',')]
    pub commands: Vec<String>,
    /// Let it see only the events that match; may be repeated
    #[arg(long = "event", value_name = "GLOB", value_delimiter = ',')]
    pub events: Vec<String>,
    /// Let it work only in and below this directory; may be repeated
    #[arg(long = "directory", value_name = "DIR")]
    pub directories: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum ConfigVerb {
    /// Print every setting, and where it comes from
    Show,
    /// Check the configuration, including each plugin's own table
    Check,
}

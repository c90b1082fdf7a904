//! The command line's grammar. Doc comments here are its help text.

mod jobs;
mod journals;
mod mcp;
mod plugins;
mod tokens;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use hotplate_subcommand::Global;
pub use jobs::*;
pub use journals::*;
pub use mcp::*;
pub use plugins::*;
pub use tokens::*;

/// Runs tasks and your own commands for editors, scripts and CI, over a socket.
#[derive(Parser)]
#[command(name = "hotplate", version)]
#[command(
    after_help = "A plugin is a command too: `hotplate PLUGIN COMMAND` runs one of its own, and `hotplate call` lists them all."
)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    #[cfg(feature = "verbs")]
    #[command(flatten)]
    Standard(Box<hotplate_verbs::Verb>),
    /// Copy the data directory, consistently, whether or not a host is running
    Backup {
        /// A new or an empty directory
        #[arg(value_name = "DIR")]
        destination: PathBuf,
    },
    /// Open the web console, signed in, for the running host or for one that this starts
    Console(Console),
    /// Offer commands as tools to an agent, over MCP on standard input and output
    Mcp(Mcp),
    /// Run a host
    Serve(Serve),
    /// Replace the running host with this executable and the present configuration, and interrupt nothing
    Restart,
    /// Stop the running host; its running tasks become resumable
    Stop {
        /// Refuse new work, and wait for what is running
        #[arg(long)]
        drain: bool,
    },
    /// Show the running host's listeners, clients, plugins and jobs
    Status {
        /// List all of this user's hosts on this machine instead
        #[arg(long)]
        all: bool,
    },
    /// Check the agents, the sandbox and the programs that plugins need, and say how to mend each
    Doctor,
    /// Create, list or revoke the tokens that network clients need
    #[command(subcommand)]
    Token(TokenVerb),
    /// Call any command of the running host with JSON, or list them
    // `--help` after the command's name is the command's.
    #[command(disable_help_flag = true)]
    Call {
        /// Call it in this directory
        #[arg(short = 'C', value_name = "DIR")]
        directory: Option<PathBuf>,
        /// The command's name, then its data as flags, as JSON, or `-` to read JSON
        /// from standard input. `hotplate call COMMAND --help` shows its flags
        #[arg(value_name = "COMMAND [ARGS]", trailing_var_arg = true, allow_hyphen_values = true)]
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
    /// Show what plugins have logged and printed
    Logs(Logs),
    /// Show who has called what, when, and with what outcome
    Audit(Audit),
    /// List, follow or cancel plugins' jobs
    #[command(subcommand)]
    Job(JobVerb),
    /// List plugins' schedules, or run one now
    #[command(subcommand)]
    Schedule(ScheduleVerb),
    /// Make, add, update, roll back, remove, list, reload or inspect plugins
    #[command(subcommand)]
    Plugin(PluginVerb),
    /// Build plugins on every save, and keep them loaded in the running host, or in one that this starts
    Dev {
        /// A script, its folder, or the directory of a plugin's crate or of a workspace of them
        #[arg(value_name = "PATH", default_value = ".")]
        paths: Vec<PathBuf>,
    },
    /// Make a distribution: this executable with the plugins and configuration of a profile
    Bundle {
        /// A TOML file, or `minimal` or `full`
        profile: PathBuf,
        #[arg(long, default_value = "archive")]
        format: hotplate_authoring::Format,
        /// Where to put it
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Show or check the configuration
    #[command(subcommand)]
    Config(ConfigVerb),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(external_subcommand)]
    OfPlugin(Vec<String>),
}

#[derive(Args)]
pub struct Console {
    /// Only build the console's files, which its first use otherwise does
    #[arg(long, conflicts_with_all = ["port", "no_open"])]
    pub build: bool,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// Only print the address
    #[arg(long)]
    pub no_open: bool,
    /// Serve the files in this directory, when working on the console itself.
    #[arg(long, hide = true)]
    pub files: Option<PathBuf>,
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
    /// Stop when a client sends CloseTask, which in Roo Code closes the editor
    #[cfg(feature = "verbs")]
    #[arg(long)]
    pub exit_on_close: bool,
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
    /// It is to replace the host that has started it.
    #[arg(long, hide = true)]
    pub successor: bool,
    /// For a test's host: how many milliseconds its clock starts ahead.
    #[arg(long, hide = true, default_value_t = 0)]
    pub ahead_ms: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Stops when its standard input closes.
    Private,
    /// The same, but other commands may run their tasks on it.
    Dev,
    Detached,
    /// For a script's test. It stops at once when its standard input closes.
    Test,
}

#[derive(Subcommand)]
pub enum ConfigVerb {
    /// Print every setting, and where it comes from
    Show,
    /// Check the configuration, including each plugin's own table
    Check,
}

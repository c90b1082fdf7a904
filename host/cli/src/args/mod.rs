//! The command line's grammar. Doc comments here are its help text.

mod fleet;
mod jobs;
mod mcp;
mod plugins;
mod tasks;
mod tokens;
mod worktrees;

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use fleet::*;
use hotplate_core::config::Flags;
pub use jobs::*;
pub use mcp::*;
pub use plugins::*;
pub use tasks::*;
pub use tokens::*;
pub use worktrees::*;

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
    /// Copy the data directory, consistently, whether or not a host is running
    Backup {
        /// A new or an empty directory
        #[arg(value_name = "DIR")]
        destination: PathBuf,
    },
    /// Create, list, compare, apply or remove git worktrees
    Worktree(Worktrees),
    /// Open the web console, signed in, for the running host or for one that this starts
    Console(Console),
    /// Queue tasks for a fleet of hosts on NATS, and follow them
    #[command(subcommand)]
    Fleet(FleetVerb),
    /// Offer commands as tools to an agent, over MCP on standard input and output
    Mcp(Mcp),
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
    /// List, follow or cancel plugins' jobs
    #[command(subcommand)]
    Job(JobVerb),
    /// Make, add, roll back, remove, list, reload or inspect plugins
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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Stops when its standard input closes.
    Private,
    /// The same, but other commands may run their tasks on it.
    Dev,
    Detached,
}

#[derive(Subcommand)]
pub enum ConfigVerb {
    /// Print every setting, and where it comes from
    Show,
    /// Check the configuration, including each plugin's own table
    Check,
}

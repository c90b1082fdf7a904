//! `plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hotplate_authoring::New;

#[derive(Subcommand)]
pub enum PluginVerb {
    /// Write a plugin with one command and its test, in Rust unless a flag says otherwise
    New(New),
    /// Write or renew the copy of the SDK that a crate builds against, or that a script's editor and tests read
    Sdk {
        #[arg(value_name = "DIRECTORY", default_value = ".")]
        directory: PathBuf,
    },
    /// Put a plugin in your plugin directory, building it first if need be. One that does not start changes nothing
    Add(Add),
    /// Move the plugins that came from git to the newest commit. If one does not start, nothing changes
    Update(Update),
    /// Bring back the build that the last save, add or update replaced. A second rollback undoes the first
    Rollback {
        /// [default: all that the last update or `add --all` changed]
        name: Option<String>,
        /// Only say which version that is
        #[arg(long)]
        dry_run: bool,
    },
    /// Take a plugin out of your plugin directory. What it has stored is kept
    Remove { name: String },
    /// List plugins, with their generation, state and last error
    List,
    /// Start a new generation of a plugin
    Reload { name: String },
    /// Print the manifest of a library or a script, and whether this host can load it. This runs its setup code
    Inspect { file: PathBuf },
}

#[derive(Args)]
pub struct Add {
    /// A script or its folder, a library, a crate's directory, a git URL, or the name of a standard plugin such as `policy`
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    pub source: String,
    /// The commit, tag or branch of a git URL [default: its default branch]
    #[arg(long)]
    pub rev: Option<String>,
    /// Which of a workspace's packages, or of a folder's scripts
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
    /// Every plugin of that repository or directory, or none if one does not start
    #[arg(long, conflicts_with = "package")]
    pub all: bool,
}

#[derive(Args)]
pub struct Update {
    /// A repository's URL, or one of its plugins, which is then replaced even if you have changed it [default: all]
    pub source: Option<String>,
    /// Follow this commit, tag or branch from now on. HEAD is the default branch
    #[arg(long)]
    pub rev: Option<String>,
}

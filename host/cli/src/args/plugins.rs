//! `plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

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

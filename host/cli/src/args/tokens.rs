//! `token`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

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
    /// shell, terminal, auto-approve, network, or one that a plugin asks for; may be repeated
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

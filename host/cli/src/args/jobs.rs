//! `job`.

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum JobVerb {
    /// List the running host's jobs
    List,
    /// Print a job's recent and further progress, and exit with its outcome. Ctrl-C leaves it running
    Follow(Job),
    /// Cancel a job, and wait until it has ended
    Cancel(Job),
}

#[derive(Args)]
pub struct Job {
    pub kind: String,
    pub key: String,
    /// Whose job it is, if several plugins have one of this kind and key
    #[arg(long, value_name = "NAME")]
    pub plugin: Option<String>,
}

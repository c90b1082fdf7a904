//! `job` and `schedule`.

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

#[derive(Subcommand)]
pub enum ScheduleVerb {
    /// List the running host's schedules, with their next and last runs
    List,
    /// Run a schedule now, and exit with its outcome. Ctrl-C leaves it running
    Run {
        name: String,
        /// Whose schedule it is, if several plugins have one of this name
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
    },
}

#[derive(Args)]
pub struct Job {
    pub kind: String,
    pub key: String,
    /// Whose job it is, if several plugins have one of this kind and key
    #[arg(long, value_name = "NAME")]
    pub plugin: Option<String>,
}

//! `workflow`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
pub struct RunId {
    /// The run's id, or a unique start or end of it
    pub run: String,
}

#[derive(Args)]
pub struct Answer {
    #[command(flatten)]
    pub id: RunId,
    /// A reason or a remark
    pub text: Option<String>,
    /// The step that asks, if several do
    #[arg(long, value_name = "NAME")]
    pub step: Option<String>,
    /// Answer only the ask of this id, which `show` gives, and none that has replaced it
    #[arg(long, value_name = "ID")]
    pub ask: Option<String>,
}

#[derive(Args)]
pub struct RunFilter {
    /// Only the runs of this workflow
    pub workflow: Option<String>,
    /// Only those in and below this directory
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Only those that have this status; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = ["running", "waiting", "completed", "failed", "cancelled"])]
    pub status: Vec<String>,
    /// How many to list
    #[arg(long, default_value_t = 50)]
    pub limit: usize,
}

#[derive(Subcommand)]
pub enum WorkflowVerb {
    /// List runs, newest first
    List(RunFilter),
    /// Show a run, its steps and what it asks
    Show {
        #[command(flatten)]
        id: RunId,
        /// First wait until it is waiting or has ended
        #[arg(long)]
        wait: bool,
    },
    /// Approve what a run is waiting for
    Approve(Answer),
    /// Reject what a run is waiting for
    Reject(Answer),
    /// Stop a run and its tasks
    Cancel(RunId),
    /// Continue a failed or cancelled run from the step where it ended
    Retry(RunId),
    /// Delete the runs that ended long ago
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE")]
        older_than: String,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
}

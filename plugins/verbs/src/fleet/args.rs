//! `fleet`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum FleetVerb {
    /// Queue tasks. An id that is queued already, or has an outcome, is skipped
    Submit {
        /// JSON Lines, each StartNewTask's data with an `id`; `-` is standard input
        file: PathBuf,
    },
    /// Show the queue and the hosts
    Status,
    /// Wait for outcomes and sum them up. Exits with 1 unless every task completed
    Wait {
        /// Only the tasks in this file [default: all, until the queue is empty]
        file: Option<PathBuf>,
        /// Give up after this long, as in 90s or 2h. The tasks go on
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
}

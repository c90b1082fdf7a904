//! `logs` and `audit`.

use clap::Args;

#[derive(Args, Clone, Copy)]
pub struct Tail {
    /// Go on to show new entries as they come
    #[arg(long, short)]
    pub follow: bool,
    /// How many of the latest to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    pub limit: usize,
}

#[derive(Args)]
pub struct Logs {
    /// [default: all of them, and the host's own lines]
    pub plugin: Option<String>,
    #[command(flatten)]
    pub tail: Tail,
}

#[derive(Args)]
pub struct Audit {
    /// Only these commands; `*` and `?` are wildcards
    #[arg(value_name = "GLOB")]
    pub command: Option<String>,
    /// Only the calls of this token, and of its tasks
    #[arg(long, value_name = "NAME")]
    pub token: Option<String>,
    /// Only the calls of this task or run, and the answers to it
    #[arg(long, value_name = "ID")]
    pub task: Option<String>,
    #[command(flatten)]
    pub tail: Tail,
}

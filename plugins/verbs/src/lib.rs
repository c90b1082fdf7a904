//! The verbs of the standard plugins. They are plain clients of those, and no plugin themselves.
//! What else the executable does for those plugins is here too: it stands in for an agent's shell and sandbox.

#![forbid(unsafe_code)]

mod args;
#[cfg(target_os = "linux")]
mod bubblewrap;
mod closing;
mod doctor;
mod fleet;
mod follow;
mod run;
mod shell_gate;
mod task;
mod workflow;
mod worktree;

use std::process::ExitCode;

pub use closing::task_is_closed;
pub use doctor::check_agents;
use hotplate_subcommand::{Global, Session};
pub use workflow::{follow_run, is_workflow};

/// `None` unless an agent has started this process in place of another program.
pub fn run_if_stand_in() -> Option<ExitCode> {
    let code = shell_gate::run_if_shell();
    #[cfg(target_os = "linux")]
    let code = code.or_else(bubblewrap::run_if_bubblewrap);
    code
}

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Run a task to its end, and exit with its outcome
    Run(args::Run),
    /// Continue a task, or follow one that is running
    Resume(args::Resume),
    /// List, show, approve, reject, cancel, delete or import tasks
    #[command(subcommand)]
    Task(args::TaskVerb),
    /// List, show, approve, reject, cancel or retry the runs of workflows
    #[command(subcommand)]
    Workflow(workflow::WorkflowVerb),
    /// Create, list, compare, apply or remove git worktrees
    Worktree(worktree::Worktrees),
    /// Queue tasks for a fleet of hosts on NATS, and follow them
    #[command(subcommand)]
    Fleet(fleet::FleetVerb),
}

impl Verb {
    pub async fn run<S: Session>(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(run) => run::start::<S>(global, run).await,
            Self::Resume(resume) => run::resume::<S>(global, resume).await,
            Self::Task(verb) => task::run::<S>(global, verb).await.map(|()| ExitCode::SUCCESS),
            Self::Workflow(verb) => workflow::run::<S>(global, verb).await.map(|()| ExitCode::SUCCESS),
            Self::Worktree(verb) => worktree::run::<S>(global, verb).await.map(|()| ExitCode::SUCCESS),
            Self::Fleet(verb) => fleet::run::<S>(global, verb).await,
        }
    }
}

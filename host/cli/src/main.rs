//! The `hotplate` command: the host, and a client of it.

#![forbid(unsafe_code)]

mod args;
mod discovery;
mod given_settings;
mod linked;
mod logging;
mod plugin_log;
mod session;
mod verbs;

use std::process::ExitCode;

use clap::Parser;
use hotplate_subcommand::output;

/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE: u8 = 141;

fn main() -> ExitCode {
    if let Some(code) = linked::run_if_helper() {
        return code;
    }
    verbs::completion::answer_if_asked();
    std::sync::LazyLock::force(&session::INSTALLED);
    run(args::Cli::parse()).unwrap_or_else(|error| {
        if output::is_broken_pipe(&error) {
            return BROKEN_PIPE.into();
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(cli: args::Cli) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(verbs::run(cli));
    // Not a drop, which would wait for a thread that is blocked on standard input or output.
    runtime.shutdown_background();
    outcome
}

//! What each verb does.

mod call;
mod choices;
mod config;
mod flags;
mod inspect;
mod run;
mod serve;
mod status;
mod task;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::args::{Cli, ConfigVerb, PluginVerb, Verb};
use crate::output;

pub async fn run(Cli { global, verb }: Cli) -> Result<ExitCode> {
    match verb {
        Verb::Run(run) => return run::start(&global, run).await,
        Verb::Resume(resume) => return run::resume(&global, resume).await,
        Verb::Call { words } => return call::call(global, words).await,
        Verb::Task(verb) => task::run(&global, verb).await,
        Verb::Serve(serve) => serve::serve(&global, serve).await,
        Verb::Stop => serve::stop(&global).await,
        Verb::Status => status::status(&global).await,
        Verb::Events { globs, subject, since } => call::events(&global, globs, subject, since).await,
        Verb::Plugin(PluginVerb::List) => status::list_plugins(&global).await,
        Verb::Plugin(PluginVerb::Reload { name }) => status::reload_plugin(&global, name).await,
        Verb::Plugin(PluginVerb::Inspect { file }) => inspect::inspect(&global, &file).await,
        Verb::Config(ConfigVerb::Show) => config::show(&global),
        Verb::Config(ConfigVerb::Check) => config::check(&global).await,
        Verb::Completions { shell } => completions(shell),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into a buffer, because the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hotplate", &mut script);
    Ok(output::line(String::from_utf8_lossy(&script).trim_end())?)
}

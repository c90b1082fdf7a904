//! What each verb does.

mod backup;
mod bundle;
mod call;
mod changes;
mod choices;
mod config;
mod console;
mod dev;
mod export;
mod flags;
mod fleet;
mod inspect;
mod install;
mod job;
mod mcp;
mod run;
mod scaffold;
mod serve;
mod status;
mod task;
mod token;
mod worktree;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::CommandFactory;

use crate::args::{Cli, ConfigVerb, PluginVerb, Verb};
use crate::output;
use crate::signals::Interrupts;

pub async fn run(Cli { global, verb }: Cli) -> Result<ExitCode> {
    if global.connect.is_some()
        && matches!(verb, Verb::Serve(_) | Verb::Config(_) | Verb::Backup { .. } | Verb::Status { all: true })
    {
        bail!("this is about the machine that it runs on, so it takes no --connect");
    }
    if matches!(verb, Verb::Bundle { .. } | Verb::Plugin(_) | Verb::Config(_)) {
        crate::logging::show_plugins_lines();
    }
    match verb {
        Verb::Run(run) => return run::start(&global, run).await,
        Verb::Resume(resume) => return run::resume(&global, resume).await,
        Verb::Call { directory, words } => return call::call(global, directory, words).await,
        Verb::Dev { paths } => return dev::dev(&global, &paths).await,
        Verb::Bundle { profile, out } => return interruptibly(bundle::bundle(&profile, &out)).await,
        Verb::Plugin(PluginVerb::Add(add)) => return interruptibly(install::add(&global, add)).await,
        Verb::Plugin(PluginVerb::Rollback { name }) => {
            return interruptibly(install::roll_back(&global, &name)).await;
        }
        Verb::Console(console) if console.build => return interruptibly(console::build()).await,
        Verb::Console(console) => return console::open(&global, console).await,
        Verb::Mcp(mcp) => return interruptibly(mcp::serve(&global, mcp)).await,
        Verb::Fleet(verb) => return fleet::run(&global, verb).await,
        Verb::Worktree(worktrees) => worktree::run(&global, worktrees).await,
        Verb::Backup { destination } => backup::back_up(&global, &destination),
        Verb::Task(verb) => task::run(&global, verb).await,
        Verb::Job(verb) => job::run(&global, verb).await,
        Verb::Serve(serve) => serve::serve(&global, serve).await,
        Verb::Stop => serve::stop(&global).await,
        Verb::Status { all: false } => status::status(&global).await,
        Verb::Status { all: true } => status::all_hosts(&global).await,
        Verb::Token(verb) => token::run(&global, verb).await,
        Verb::Events { globs, subject, since } => call::events(&global, globs, subject, since).await,
        Verb::Plugin(PluginVerb::New(new)) => scaffold::new(&new),
        Verb::Plugin(PluginVerb::Sdk { directory }) => scaffold::renew_sdk(&directory),
        Verb::Plugin(PluginVerb::Remove { name }) => install::remove(&global, &name).await,
        Verb::Plugin(PluginVerb::List) => status::list_plugins(&global).await,
        Verb::Plugin(PluginVerb::Reload { name }) => status::reload_plugin(&global, name).await,
        Verb::Plugin(PluginVerb::Inspect { file }) => inspect::inspect(&global, &file).await,
        Verb::Config(ConfigVerb::Show) => config::show(&global),
        Verb::Config(ConfigVerb::Check) => config::check(&global).await,
        Verb::Completions { shell } => completions(shell),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Ctrl-C drops `work`, which removes its temporary files.
async fn interruptibly(work: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    tokio::select! {
        biased;
        code = interrupts.next() => Ok(code),
        outcome = work => outcome.map(|()| ExitCode::SUCCESS),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into a buffer, because the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hotplate", &mut script);
    Ok(output::line(String::from_utf8_lossy(&script).trim_end())?)
}

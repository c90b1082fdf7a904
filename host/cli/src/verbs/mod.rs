//! What each verb does.

mod backup;
mod commands;
pub mod completion;
mod config;
mod console;
mod doctor;
mod events;
mod inspect;
mod install;
mod job;
mod journals;
mod mcp;
mod restart;
mod schedule;
mod serve;
mod status;
mod stop;
mod token;

use std::process::ExitCode;

use anyhow::{Result, bail};
use hotplate_subcommand::Interrupts;

use crate::args::{Cli, ConfigVerb, PluginVerb, Verb};
use crate::linked::EXECUTABLE;
use crate::session;

pub async fn run(Cli { global, verb }: Cli) -> Result<ExitCode> {
    if global.connect.is_some()
        && matches!(
            verb,
            Verb::Serve(_)
                | Verb::Doctor
                | Verb::Config(_)
                | Verb::Backup { .. }
                | Verb::Status { all: true }
        )
    {
        bail!("this is about the machine that it runs on, so it takes no --connect");
    }
    if matches!(verb, Verb::Bundle { .. } | Verb::Plugin(_) | Verb::Config(_)) {
        crate::logging::show_plugins_lines();
    }
    match verb {
        #[cfg(feature = "verbs")]
        Verb::Standard(verb) => return verb.run::<session::Session>(&global).await,
        Verb::Call { directory, words } => return commands::call(global, directory, words).await,
        Verb::OfPlugin(words) => return commands::run(global, words).await,
        Verb::Dev { paths } => {
            let polling =
                session::load_settings(&global).ok().and_then(|settings| settings.config.poll_interval);
            return hotplate_authoring::dev(&paths, polling, serve::find_or_start_host(&global)).await;
        }
        Verb::Bundle { profile, format, out } => {
            return interruptibly(hotplate_authoring::bundle(&EXECUTABLE, &profile, format, &out)).await;
        }
        Verb::Plugin(PluginVerb::Add(add)) => return interruptibly(install::add(&global, add)).await,
        Verb::Plugin(PluginVerb::Update(update)) => {
            return interruptibly(install::update(&global, update)).await;
        }
        Verb::Plugin(PluginVerb::Rollback { name, dry_run }) => {
            return interruptibly(install::roll_back(&global, name, dry_run)).await;
        }
        Verb::Console(console) if console.build => return interruptibly(console::build()).await,
        Verb::Console(console) => return console::open(&global, console).await,
        Verb::Mcp(mcp) => return interruptibly(mcp::serve(&global, mcp)).await,
        Verb::Doctor => return doctor::run(&global).await,
        Verb::Backup { destination } => backup::back_up(&global, &destination),
        Verb::Logs(logs) => journals::logs(&global, logs).await,
        Verb::Audit(audit) => journals::audit(&global, audit).await,
        Verb::Job(verb) => job::run(&global, verb).await,
        Verb::Schedule(verb) => schedule::run(&global, verb).await,
        Verb::Serve(serve) => serve::serve(&global, serve).await,
        Verb::Restart => restart::restart(&global).await,
        Verb::Stop { drain } => stop::stop(&global, drain).await,
        Verb::Status { all: false } => status::status(&global).await,
        Verb::Status { all: true } => status::all_hosts(&global).await,
        Verb::Token(verb) => token::run(&global, verb).await,
        Verb::Events { globs, subject, since } => events::events(&global, globs, subject, since).await,
        Verb::Plugin(PluginVerb::New(new)) => hotplate_authoring::new(&EXECUTABLE, &new),
        Verb::Plugin(PluginVerb::Sdk { directory }) => hotplate_authoring::renew_sdk(&EXECUTABLE, &directory),
        Verb::Plugin(PluginVerb::Remove { name }) => install::remove(&global, &name).await,
        Verb::Plugin(PluginVerb::List) => status::list_plugins(&global).await,
        Verb::Plugin(PluginVerb::Reload { name }) => status::reload_plugin(&global, name).await,
        Verb::Plugin(PluginVerb::Inspect { file }) => inspect::inspect(&global, &file).await,
        Verb::Config(ConfigVerb::Show) => config::show(&global),
        Verb::Config(ConfigVerb::Check) => config::check(&global).await,
        Verb::Completions { shell } => completion::print_script(shell),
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

//! `hotplate PLUGIN COMMAND`.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::CommandFactory;
use hotplate_client::host::{Describe, Description, ListPlugins, PluginState};
use hotplate_client::job::ListPluginJobs;
use hotplate_client::{Client, did_you_mean};
use hotplate_subcommand::terminal::Prompter;
use hotplate_subcommand::{Global, Interrupts, Purpose, Session as _, output, paths};
use serde_json::Value;

use super::flags::{Flags, ambiguous_flag};
use super::grammar::{commands_of, for_plugin, is_workflow, spelling};
use super::{calling, files, printing};
use crate::args::Cli;
use crate::session::{self, Session};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// How long a host may take to say that it is loading a new file.
const NOTICE_OF_A_SAVE: Duration = Duration::from_secs(3);
/// The standard plugins' own tidying takes less.
const LONG_JOB: Duration = Duration::from_secs(1);

/// `words` begin with one that is none of our own verbs.
pub async fn run(mut global: Global, words: Vec<String>) -> Result<ExitCode> {
    let own_words = global.take_from(words.clone());
    let session = Session::open(&global, Purpose::Manage).await.inspect_err(|_| {
        if words.iter().any(|word| word.starts_with("--config")) {
            output::note("--config is Hotplate's own; a command's field of that name is --field-config");
        }
    })?;
    let outcome = run_in(&global, &session, &own_words, &words).await;
    session.close().await;
    outcome.or_else(|error| {
        let usage: clap::Error = error.downcast()?;
        usage.print()?;
        Ok(ExitCode::from(usage.exit_code() as u8))
    })
}

fn misuse(problem: String) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, output::plain(&problem) + "\n").into()
}

async fn no_such_plugin(client: &Client, all: &Description, word: &str) -> Result<ExitCode> {
    let plugins = client.call(&ListPlugins {}).await.unwrap_or_default();
    match plugins.iter().find(|plugin| spelling(&plugin.name) == spelling(word)).map(|plugin| &plugin.error) {
        Some(Some(error)) => bail!("the plugin `{word}` is not loaded: {error}"),
        Some(None) => {
            bail!("the plugin `{word}` has no command to call here; `hotplate plugin list` shows its state")
        }
        None => {}
    }
    let mut known = Vec::from_iter(Cli::command().get_subcommands().map(|verb| verb.get_name().to_owned()));
    known.extend(plugins.iter().map(|plugin| spelling(&plugin.name)));
    let hint = match all.commands.iter().any(|command| command.info.name == word) {
        true => format!("; did you mean `hotplate call {word}`?"),
        false => did_you_mean(word, known.iter().map(String::as_str)),
    };
    Err(misuse(format!(
        "`{word}` is no subcommand and no plugin{hint}\n\nFor more information, try '--help'."
    )))
}

/// The host's commands, once it has loaded a plugin that has only just been saved.
async fn describe_with(global: &Global, client: &Client, plugin: &str) -> Result<Description> {
    let has_file = || {
        let directories =
            session::load_settings(global).map(|settings| settings.library_dirs()).unwrap_or_default();
        let mut builds = directories.iter().flat_map(|directory| hotplate_core::builds_in(directory));
        global.connect.is_none() && builds.any(|(name, _)| spelling(&name) == spelling(plugin))
    };
    let began = Instant::now();
    loop {
        let all = client.call(&Describe {}).await?;
        if !commands_of(&all, plugin).is_empty() {
            return Ok(all);
        }
        let plugins = client.call(&ListPlugins {}).await.unwrap_or_default();
        match plugins.iter().find(|known| spelling(&known.name) == spelling(plugin)).map(|known| known.state)
        {
            Some(PluginState::Starting) => {}
            None if began.elapsed() < NOTICE_OF_A_SAVE && has_file() => {}
            None => return Ok(all),
            Some(_) => return Ok(client.call(&Describe {}).await?),
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

/// `typed` is `words` with our own flags still among them.
async fn run_in(global: &Global, session: &Session, words: &[String], typed: &[String]) -> Result<ExitCode> {
    let client = paths::working_in(&session.client, None)?;
    let plugin = words.first().map(|word| word.to_lowercase()).unwrap_or_default();
    let all = describe_with(global, &client, &plugin).await?;
    let commands = commands_of(&all, &plugin);
    if commands.is_empty() {
        return no_such_plugin(&client, &all, words.first().map_or("", String::as_str)).await;
    }
    let Some(word) = words.get(1).filter(|word| !["--help", "-h"].contains(&word.as_str())) else {
        for_plugin(&all, &plugin).bin_name(format!("hotplate {plugin}")).print_help()?;
        return Ok(ExitCode::SUCCESS);
    };
    // Its words cannot always be told from its name: `get_2fa_code` is `Get2faCode`.
    let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let alike = Vec::from_iter(commands.iter().filter(|(verb, _)| letters(verb) == letters(word)));
    let exact = commands.iter().find(|(verb, info)| verb == word || info.name == *word);
    let Some((verb, info)) = exact.or(alike.first().copied().filter(|_| alike.len() == 1)) else {
        let hint = did_you_mean(word, commands.iter().map(|(verb, _)| verb.as_str()));
        return Err(misuse(format!(
            "`{plugin}` has no command `{word}`{hint}\n\n`hotplate {plugin}` lists them."
        )));
    };
    if let Some(flag) = ambiguous_flag(info, typed) {
        let remedy =
            format!("write --field-{flag} for the field, or put --{flag} before `{plugin}` for Hotplate");
        return Err(misuse(format!(
            "--{flag} is Hotplate's own, and `{verb}` has a field of that name; {remedy}"
        )));
    }
    let is_workflow = is_workflow(&all, &info.name);
    // Base64 takes four bytes for three.
    let largest_file =
        session::load_settings(global).map(|settings| settings.config.limits).unwrap_or_default().frame / 4
            * 3;
    let mut parsed =
        Flags::of_verb(&format!("{plugin} {verb}"), info, is_workflow, largest_file).parse(&words[2..])?;
    let (data, mut prompter) = (parsed.take_data(info), Prompter::default());
    if info.is_destructive() && !parsed.yes {
        calling::confirm(&mut prompter, info, &data).await?;
    }
    let mut interrupts = Interrupts::catch()?;
    let report = |value: Value| {
        _ = writeln!(std::io::stderr(), "{}", output::plain(&printing::on_one_line(&value)).trim_end())
    };
    let mut result =
        match calling::result_of(global, &client, (&info.name, &data), &mut interrupts, report).await? {
            Ok(result) => result,
            Err(code) => return Ok(code),
        };
    let schema = if is_workflow && !parsed.detach { &Value::Null } else { &info.output };
    #[cfg(feature = "verbs")]
    if is_workflow {
        let when = if session.is_private() { " once `hotplate serve` is running" } else { "" };
        let going_on = format!("run {} goes on{when}", result["runId"].as_str().unwrap_or_default());
        if parsed.detach {
            output::note(going_on);
        } else {
            result = tokio::select! {
                returned = hotplate_verbs::follow_run(&client, result, &mut prompter, session.is_private()) => match returned {
                    Err(error) if global.json => {
                        let error = hotplate_client::CallError::new(hotplate_client::ErrorCode::Failed, error);
                        return output::json(&serde_json::json!({ "error": error })).map(|()| ExitCode::FAILURE);
                    }
                    returned => returned?,
                },
                code = interrupts.next() => {
                    output::note(format_args!("{going_on}; `hotplate workflow cancel` stops it"));
                    return Ok(code);
                }
            };
        }
    }
    let wanted = parsed.output.as_deref();
    if (global.json && wanted.is_none()) || files::save_all(&mut result, schema, verb, wanted)? {
        if global.json { output::json(&result)? } else { printing::print(&result, schema)? }
    }
    if session.is_private() && !parsed.detach {
        tokio::select! {
            () = jobs_have_ended(&client) => {}
            code = interrupts.next() => return Ok(code),
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A private host would end them as it stops.
async fn jobs_have_ended(client: &Client) {
    let mut note_at = Some(Instant::now() + LONG_JOB);
    while let Some(job) = client.call(&ListPluginJobs {}).await.ok().and_then(|jobs| jobs.into_iter().next())
    {
        if note_at.take_if(|time| *time <= Instant::now()).is_some() {
            output::note(format_args!(
                "waiting for the job {} {} of `{}`, since no other host is running; Ctrl-C ends it",
                job.kind, job.key, job.plugin
            ));
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

//! `call`: the protocol, as it is.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use hotplate_client::host::{CommandInfo, Describe, ListPlugins, Owned};
use hotplate_client::{Client, Error};
use hotplate_protocol::json::{as_text, refuse_wide_integers};
use hotplate_protocol::unknown_command;
use hotplate_subcommand::terminal::{self, Prompter};
use hotplate_subcommand::{Global, Interrupts, Purpose, Session as _, output, paths};
use serde_json::Value;

use super::flags::{Flags, Parsed};
use super::{calling, grammar};
use crate::args::Cli;
use crate::session::{self, Session};

fn is_flag(word: &str) -> bool {
    word.starts_with("--") || word == "-h" || word == "-y"
}

async fn info_of(client: &Client, command: &str) -> Result<CommandInfo, Error> {
    let commands =
        Vec::from_iter(client.call(&Describe {}).await?.commands.into_iter().map(|known| known.info));
    if let Some(known) = commands.iter().find(|known| known.name == command) {
        return Ok(known.clone());
    }
    // The host is not asked to refuse it: the command may have come by then, and would run without its flags.
    let names = commands.iter().filter(|known| !known.internal).map(|known| &*known.name);
    let plugins = client.call(&ListPlugins {}).await.unwrap_or_default();
    let mut refusal = unknown_command(command, names, &plugins);
    if client.endpoint().socket().is_none() {
        refusal.message += " (or this token may not call it)";
    }
    Err(Error::Call(refusal))
}

fn data_in(Parsed { json, fields, .. }: Parsed) -> Result<Value> {
    let json = match json {
        Some(dash) if dash == "-" => {
            std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?
        }
        json => json.unwrap_or_else(|| "null".to_owned()),
    };
    let data: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .context(r#"the data is not JSON; quote it for the shell, as in '{"text":"hi"}'"#)?;
    refuse_wide_integers(json.as_bytes())?;
    Ok(match data {
        data if fields.is_empty() => data,
        Value::Null => fields.into(),
        Value::Object(data) => data.into_iter().chain(fields).collect(),
        _ => bail!("flags can only be laid over a JSON object"),
    })
}

pub async fn call(mut global: Global, directory: Option<PathBuf>, words: Vec<String>) -> Result<ExitCode> {
    let words = global.take_from(words);
    let Some((command, args)) = words.split_first() else { return list(&global).await };
    if is_flag(command) {
        let mut cli = Cli::command();
        cli.build();
        cli.find_subcommand_mut("call").map_or(Ok(()), clap::Command::print_help)?;
        let has_asked = words.iter().any(|word| word == "--help" || word == "-h");
        return Ok(if has_asked { ExitCode::SUCCESS } else { 2.into() });
    }
    let client = paths::working_in(&session::running_host(&global).await?, directory.as_deref())?;
    // A script's call of JSON alone costs no `Describe`.
    let (info, parsed) = if args.len() > 1 || args.iter().any(|word| is_flag(word)) {
        let info = match info_of(&client, command).await {
            Ok(info) => info,
            Err(error) => return calling::report_failure(&global, error),
        };
        let parsed = Flags::of_call(&info).parse(args).unwrap_or_else(|error| error.exit());
        (Some(info), parsed)
    } else {
        let info = if terminal::is_present() { info_of(&client, command).await.ok() } else { None };
        (info, Parsed { json: args.first().cloned(), ..Parsed::default() })
    };
    let doubtful = info.filter(|info| info.is_destructive() && !parsed.yes && terminal::is_present());
    let data = data_in(parsed)?;
    if let Some(info) = doubtful {
        calling::confirm(&mut Prompter::default(), &info, &data).await?;
    }
    let report = |value: Value| output::note(as_text(&value));
    match calling::result_of(&global, &client, (command, &data), &mut Interrupts::catch()?, report).await? {
        Ok(result) => output::json(&result).map(|()| ExitCode::SUCCESS),
        Err(code) => Ok(code),
    }
}

async fn list(global: &Global) -> Result<ExitCode> {
    let session = Session::open(global, Purpose::Manage).await?;
    let described = session.client.call(&Describe {}).await;
    session.close().await;
    let mut commands = described?.commands;
    commands.retain(|command| !command.info.internal && !command.info.forbidden);
    // A team's own come last, where they stay in view.
    commands.sort_by_key(|command| {
        (command.plugin.is_some(), !command.info.hidden_from_mcp && command.plugin.is_some())
    });
    if global.json {
        return output::json(&commands).map(|()| ExitCode::SUCCESS);
    }
    let row = |Owned { plugin, info }: Owned<CommandInfo>| {
        let (effect, about) = (info.effect.map(|effect| output::word(&effect)), grammar::summary_of(&info));
        [info.name, output::or_dash(plugin), output::or_dash(effect), about]
    };
    output::headed_table(["COMMAND", "PLUGIN", "EFFECT", "DESCRIPTION"], commands.into_iter().map(row))?;
    Ok(ExitCode::SUCCESS)
}

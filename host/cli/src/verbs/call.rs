//! `call` and `events`: the protocol, as it is.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use hotplate_client::host::{Describe, Subscribe};
use hotplate_client::{Client, Error, Received, Step, did_you_mean};
use hotplate_protocol::json::refuse_wide_integers;
use hotplate_subcommand::{Global, Interrupts, output, paths};
use serde_json::{Map, Value, json};

use super::flags::Flags;
use crate::args::Cli;
use crate::session;

fn is_flag(word: &str) -> bool {
    word.starts_with("--") || word == "-h"
}

/// The data that `args` give. The host is asked for the command's schema only if they need it.
async fn data_for(client: &Client, command: &str, args: &[String]) -> Result<Value> {
    let (json, fields) = match args {
        [] => (None, Map::new()),
        [json] if !is_flag(json) => (Some(json.clone()), Map::new()),
        _ => {
            let commands = client.call(&Describe {}).await?.commands;
            let Some(known) = commands.iter().find(|known| known.info.name == command) else {
                let names =
                    commands.iter().filter(|known| !known.info.internal).map(|known| &*known.info.name);
                // The host lists only what a token may call, and its own refusal says which is the case.
                if client.endpoint().socket().is_none() {
                    return Ok(Value::Null);
                }
                bail!("there is no command `{command}`{} (unknown_command)", did_you_mean(command, names));
            };
            Flags::of(&known.info).parse(args).unwrap_or_else(|error| error.exit())
        }
    };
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
    let Some((command, args)) = words.split_first().filter(|(command, _)| !is_flag(command)) else {
        let mut cli = Cli::command();
        cli.build();
        cli.find_subcommand_mut("call").map_or(Ok(()), clap::Command::print_help)?;
        return Ok(if words.iter().any(|word| word == "--help" || word == "-h") {
            ExitCode::SUCCESS
        } else {
            2.into()
        });
    };
    let client = paths::working_in(&session::running_host(&global).await?, directory.as_deref())?;
    let data = data_for(&client, command, args).await?;
    let mut interrupts = Interrupts::catch()?;
    let mut call = client.begin(command, &data)?;
    loop {
        let step = tokio::select! {
            step = call.next() => step,
            code = interrupts.next() => {
                drop(call);
                // Its answer shows that the cancel, which went before it, has been sent.
                let flush = client.call(&hotplate_client::host::ListPlugins {});
                let _ = tokio::time::timeout(std::time::Duration::from_secs(1), flush).await;
                return Ok(code);
            }
        };
        match step {
            Ok(Step::Done(result)) => return output::json(&result).map(|()| ExitCode::SUCCESS),
            Ok(Step::Progress(Value::String(text))) => output::note(text),
            Ok(Step::Progress(value)) => output::note(value),
            Ok(_) => {}
            Err(Error::Call(error)) if global.json => {
                return output::json(&json!({ "error": error })).map(|()| ExitCode::FAILURE);
            }
            Err(error) => return Err(error.into()),
        }
    }
}

pub async fn events(
    global: &Global,
    globs: Vec<String>,
    subject: Option<String>,
    since: Option<u64>,
) -> Result<()> {
    let filter = Subscribe { events: Some(globs), subject, since, ..Subscribe::default() };
    let mut events = session::any_running_host(global).await?.events(filter).await?;
    output::note("subscribed");
    loop {
        match events.next().await? {
            Received::Event(event) => output::line(serde_json::to_string(&event)?)?,
            _ => output::note("events were missed here: the host restarted, or no longer had them"),
        }
    }
}

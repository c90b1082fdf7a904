//! `call` and `events`: the protocol, as it is.

use std::process::ExitCode;

use anyhow::{Context, Result};
use hotplate_client::host::Subscribe;
use hotplate_client::{Error, Received, Step};
use serde_json::{Value, json};

use crate::args::Global;
use crate::signals::Interrupts;
use crate::{output, session};

pub async fn call(global: &Global, command: &str, data: Option<String>) -> Result<ExitCode> {
    let data = match data {
        Some(dash) if dash == "-" => {
            std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?
        }
        data => data.unwrap_or_else(|| "null".to_owned()),
    };
    let data: Value = serde_json::from_str(data.trim_start_matches('\u{feff}'))
        .context(r#"the data is not JSON; quote it for the shell, as in '{"text":"hi"}'"#)?;
    let client = session::running_host(global).await?.in_directory(&session::directory(None)?);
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
    let mut events = session::running_host(global).await?.events(filter).await?;
    output::note("subscribed");
    loop {
        match events.next().await? {
            Received::Event(event) => output::line(serde_json::to_string(&event)?)?,
            _ => output::note("events were missed here: the host restarted, or no longer had them"),
        }
    }
}

//! Making one call, with a person watching.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use hotplate_client::host::{CommandInfo, ListPlugins};
use hotplate_client::{Client, Error, Step};
use hotplate_subcommand::terminal::{self, Prompter};
use hotplate_subcommand::{Global, Interrupts, output};
use serde_json::{Value, json};

pub async fn confirm(prompter: &mut Prompter, info: &CommandInfo, data: &Value) -> Result<()> {
    if !terminal::is_present() {
        bail!(
            "`{}` is destructive, and there is no terminal to ask at; pass -y (--yes) to run it",
            info.name
        );
    }
    let mut data = data.clone();
    hotplate_client::media::replace_in(&mut data, &Value::Null, &mut |media| media.to_string());
    let about = info.description.lines().next().unwrap_or_default();
    let data = if data.is_null() || data == json!({}) { String::new() } else { data.to_string() };
    prompter.show(&format!("`{}` is destructive. {about}\n{data}", info.name), "Run it? [y/N]");
    if !terminal::is_yes(&prompter.line().await) {
        bail!("`{}` was not run", info.name);
    }
    Ok(())
}

pub fn report_failure(global: &Global, error: Error) -> Result<ExitCode> {
    match error {
        Error::Call(error) if global.json => {
            output::json(&json!({ "error": error })).map(|()| ExitCode::FAILURE)
        }
        error => Err(error.into()),
    }
}

/// Its result, or else the code to exit with.
pub async fn result_of(
    global: &Global,
    client: &Client,
    (command, data): (&str, &Value),
    interrupts: &mut Interrupts,
    report: impl Fn(Value),
) -> Result<Result<Value, ExitCode>> {
    let mut call = client.begin(command, data)?;
    loop {
        let step = tokio::select! {
            step = call.next() => step,
            code = interrupts.next() => {
                drop(call);
                // Its answer shows that the cancel, which went before it, has been sent.
                let _ = tokio::time::timeout(Duration::from_secs(1), client.call(&ListPlugins {})).await;
                return Ok(Err(code));
            }
        };
        match step {
            Ok(Step::Done(result)) => return Ok(Ok(result)),
            Ok(Step::Progress(value)) => report(value),
            Ok(_) => {}
            Err(error) => return report_failure(global, error).map(Err),
        }
    }
}

//! `config show` and `config check`.

use std::time::Duration;

use anyhow::{Result, bail};
use hotplate_client::Client;
use hotplate_client::host::ListPlugins;
use hotplate_core::Findings;
use hotplate_core::config::{Settings, sounds_secret};
use hotplate_subcommand::{Global, output};
use toml::Value;

use crate::{linked, session};

pub fn show(global: &Global) -> Result<()> {
    let settings = session::load_settings(global)?;
    let mut shown = Value::try_from(&settings.config)?;
    shown.get_mut("plugins").into_iter().for_each(|plugins| hide_secrets(plugins, false));
    if global.json {
        return output::json(&shown);
    }
    show_value(&settings, &mut Vec::new(), &shown)
}

fn hide_secrets(value: &mut Value, is_secret: bool) {
    match value {
        Value::Table(table) => {
            table.iter_mut().for_each(|(key, value)| hide_secrets(value, is_secret || sounds_secret(key)))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide_secrets(item, is_secret)),
        Value::String(_) | Value::Integer(_) if is_secret => *value = "[redacted]".into(),
        _ => {}
    }
}

/// One dotted key a line, which is itself a valid configuration file.
fn show_value<'a>(settings: &Settings, path: &mut Vec<&'a str>, value: &'a Value) -> Result<()> {
    let Value::Table(table) = value else {
        let is_bare =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let keys: Vec<String> = path
            .iter()
            .map(|&key| if is_bare(key) { key.to_owned() } else { Value::from(key).to_string() })
            .collect();
        return Ok(output::line(format_args!(
            "{} = {value}  # {}",
            keys.join("."),
            settings.origin(&path.join("."))
        ))?);
    };
    for (key, value) in table {
        path.push(key);
        show_value(settings, path, value)?;
        path.pop();
    }
    Ok(())
}

pub async fn check(global: &Global) -> Result<()> {
    let settings = session::load_settings(global)?;
    settings
        .ignored_variables
        .iter()
        .for_each(|variable| output::note(format_args!("{variable} names no setting, and is ignored")));
    let files: Vec<String> = settings.files.iter().map(|file| file.display().to_string()).collect();
    let listing = async { Client::connect(&settings.config.socket).await?.call(&ListPlugins {}).await };
    // The check is of files, and must work while the host hangs.
    let running = tokio::time::timeout(Duration::from_secs(2), listing).await.ok().and_then(Result::ok);
    let Findings { problems, warnings } =
        hotplate_core::check_plugins(settings, linked::BUILTINS, &running.unwrap_or_default()).await?;
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    if !problems.is_empty() {
        bail!("{}", problems.join("\n"));
    }
    let read = if files.is_empty() {
        "no file was found, so the defaults apply".to_owned()
    } else {
        files.join(", ")
    };
    Ok(output::line(format_args!("the configuration is valid: {read}"))?)
}

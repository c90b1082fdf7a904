//! `status`, `plugin list` and `plugin reload`.

use std::time::Duration;

use anyhow::Result;
use hotplate_client::host::{GetStatus, ListPlugins, PluginInfo, ReloadPlugin};

use crate::args::Global;
use crate::{output, session};

/// The name that a value has on the wire.
fn word(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn print_plugins(plugins: &[PluginInfo]) -> Result<()> {
    let row = |plugin: &PluginInfo| {
        let PluginInfo { name, version, generation, state, isolation, pid, source, .. } = plugin.clone();
        let version = or_dash(Some(version).filter(|version| !version.is_empty()));
        [name, version, generation.to_string(), word(&state), word(&isolation), or_dash(pid), source]
    };
    output::headed_table(
        ["PLUGIN", "VERSION", "GENERATION", "STATE", "ISOLATION", "PID", "SOURCE"],
        plugins.iter().map(row),
    )?;
    for PluginInfo { name, error, .. } in plugins {
        error.iter().try_for_each(|error| output::line(format_args!("{name}: {error}")))?;
    }
    Ok(())
}

pub async fn status(global: &Global) -> Result<()> {
    let client = session::running_host(global).await?;
    let status = client.call(&GetStatus {}).await?;
    if global.json {
        return output::json(&status);
    }
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_ms / 1000));
    let others = status.clients.iter().filter(|other| other.client_id != client.ack().client_id).count();
    let facts = [
        (
            "host",
            format!(
                "{}, pid {}, up {uptime}{}",
                status.version,
                status.pid,
                if status.private { ", private" } else { "" }
            ),
        ),
        ("listening", status.listeners.join(", ")),
        ("workspace", status.workspace),
        ("data", status.data_dir),
        (
            "activity",
            format!(
                "other clients: {others}, calls: {}, children: {}",
                status.calls_in_flight, status.children
            ),
        ),
    ];
    output::table(facts.map(|(name, value)| [name.to_owned(), value]))?;
    status
        .config_problem
        .iter()
        .try_for_each(|problem| output::line(format_args!("\nconfiguration: {problem}")))?;
    output::line("")?;
    print_plugins(&[status.plugins, status.draining].concat())?;
    if !status.jobs.is_empty() {
        output::line("")?;
        let rows =
            status.jobs.into_iter().map(|job| [job.kind, job.key, job.plugin, or_dash(job.generation)]);
        output::headed_table(["JOB", "KEY", "PLUGIN", "GENERATION"], rows)?;
    }
    Ok(())
}

pub async fn list_plugins(global: &Global) -> Result<()> {
    let plugins = session::running_host(global).await?.call(&ListPlugins {}).await?;
    if global.json { output::json(&plugins) } else { print_plugins(&plugins) }
}

pub async fn reload_plugin(global: &Global, name: String) -> Result<()> {
    let plugin = session::running_host(global).await?.call(&ReloadPlugin { name }).await?;
    if global.json { output::json(&plugin) } else { print_plugins(&[plugin]) }
}

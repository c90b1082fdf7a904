//! `status`, `plugin list` and `plugin reload`.

use std::time::Duration;

use anyhow::Result;
use hotplate_client::host::{ClientInfo, GetStatus, ListPlugins, OldHost, PluginInfo, ReloadPlugin, Status};
use hotplate_protocol::restart::WindingDown;
use hotplate_subcommand::output::{or_dash, word};
use hotplate_subcommand::{Global, output};

use crate::session;

fn print_plugins(plugins: &[PluginInfo]) -> Result<()> {
    let row = |plugin: &PluginInfo| {
        let PluginInfo { name, version, generation, state, asleep, isolation, pid, source, .. } =
            plugin.clone();
        let state = if asleep { "asleep".to_owned() } else { word(&state) };
        let version = or_dash(Some(version).filter(|version| !version.is_empty()));
        [name, version, generation.to_string(), state, word(&isolation), or_dash(pid), source]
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

pub fn work_of(old: &OldHost) -> String {
    const MOST_NAMED: usize = 5;
    let mut work: Vec<_> =
        old.jobs.iter().take(MOST_NAMED).map(|job| format!("{} {}", job.kind, job.key)).collect();
    work.extend((old.jobs.len() > MOST_NAMED).then(|| format!("{} more jobs", old.jobs.len() - MOST_NAMED)));
    if work.is_empty() {
        format!("calls: {}, connections: {}", old.calls_in_flight, old.connections)
    } else {
        work.join(", ")
    }
}

pub async fn status(global: &Global) -> Result<()> {
    let client = session::any_running_host(global).await?;
    let status = client.call(&GetStatus {}).await?;
    if global.json {
        return output::json(&status);
    }
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_ms / 1000));
    let mut others = status.clients;
    others.retain(|other| other.client_id != client.ack().client_id);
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
        ("workspace", status.workspace),
        ("data", status.data_dir),
        ("activity", format!("calls: {}, children: {}", status.calls_in_flight, status.children)),
    ];
    let listeners = status.listeners.into_iter().map(|url| ("listening", url));
    let old_hosts = status.old_hosts.iter().map(|old| {
        ("old host", format!("{}, pid {}, finishing {}", old.process.version, old.process.pid, work_of(old)))
    });
    let state = status.winding_down.map(|why| match why {
        WindingDown::ForMigration => "a new host will migrate the store once this one's work has ended",
        _ => "draining: it takes no new work, and stops once it has none",
    });
    let state = state.map(|state| ("state", state.to_owned()));
    let facts = facts
        .into_iter()
        .chain(state)
        .chain(listeners)
        .chain(old_hosts)
        .filter(|(_, value)| !value.is_empty());
    output::table(facts.map(|(name, value)| [name.to_owned(), value]))?;
    status
        .config_problem
        .iter()
        .try_for_each(|problem| output::line(format_args!("\nconfiguration: {problem}")))?;
    status.problems.iter().try_for_each(|problem| output::line(format_args!("\nproblem: {problem}")))?;
    if let dropped @ 1.. = status.log_lines_dropped {
        output::line(format_args!("\nlog: {dropped} lines were dropped, because nothing was reading it"))?;
    }
    output::line("")?;
    print_plugins(&[status.plugins, status.draining].concat())?;
    if !others.is_empty() {
        output::line("")?;
        let row = |other: ClientInfo| {
            let peer = other.address.or(other.pid.map(|pid| format!("pid {pid}")));
            [other.client_id, other.transport, or_dash(peer), or_dash(other.token)]
        };
        output::headed_table(["CLIENT", "TRANSPORT", "PEER", "TOKEN"], others.into_iter().map(row))?;
    }
    if !status.jobs.is_empty() {
        output::line("")?;
        let rows =
            status.jobs.into_iter().map(|job| [job.kind, job.key, job.plugin, or_dash(job.generation)]);
        output::headed_table(["JOB", "KEY", "PLUGIN", "GENERATION"], rows)?;
    }
    Ok(())
}

pub async fn all_hosts(global: &Global) -> Result<()> {
    let mut hosts = Vec::new();
    for answer in session::all_hosts(global).await? {
        match answer {
            Ok((_, status)) => hosts.push(status),
            Err(error) => output::note(error),
        }
    }
    hosts.sort_by_key(|host| std::cmp::Reverse(host.uptime_ms));
    if global.json {
        return output::json(&hosts);
    }
    if hosts.is_empty() {
        output::note("this user has no running host");
        return Ok(());
    }
    let row = |host: Status| {
        let kind = if host.private { "private" } else { "shared" };
        [
            host.pid.to_string(),
            host.version,
            kind.to_owned(),
            host.workspace,
            host.data_dir,
            host.listeners.join(" "),
        ]
    };
    Ok(output::headed_table(
        ["PID", "VERSION", "KIND", "WORKSPACE", "DATA", "LISTENING"],
        hosts.into_iter().map(row),
    )?)
}

pub async fn list_plugins(global: &Global) -> Result<()> {
    let plugins = session::any_running_host(global).await?.call(&ListPlugins {}).await?;
    if global.json { output::json(&plugins) } else { print_plugins(&plugins) }
}

pub async fn reload_plugin(global: &Global, name: String) -> Result<()> {
    let plugin = session::any_running_host(global).await?.call(&ReloadPlugin { name }).await?;
    if global.json { output::json(&plugin) } else { print_plugins(&[plugin]) }
}

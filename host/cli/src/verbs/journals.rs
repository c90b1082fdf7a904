//! `logs` and `audit`. On the host's machine they read its files, so they work when it is not running.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use hotplate_client::journal::*;
use hotplate_client::{CallError, Command};
use hotplate_core::config::Settings;
use hotplate_core::journal;
use hotplate_protocol::json::as_text;
use hotplate_subcommand::{Global, output};
use serde::Serialize;

use crate::args::{Audit, Logs, Tail};
use crate::session;

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// That of the running host, which may have been given another than this command would find.
async fn data_dir(global: &Global) -> Result<std::path::PathBuf> {
    let flags = session::flags(global);
    let settings = session::load_settings(global).or_else(|problem| {
        output::note(format_args!("warning: {problem}"));
        Settings::without_files(&flags)
    })?;
    let asking = async {
        let client = hotplate_client::Client::connect(&settings.config.socket).await.ok()?;
        client.call(&hotplate_client::host::GetStatus {}).await.ok()
    };
    let status = match settings.is_default("data_dir") {
        true => tokio::time::timeout(Duration::from_secs(2), asking).await.ok().flatten(),
        false => None,
    };
    Ok(status.map_or(settings.config.data_dir, |status| status.data_dir.into()))
}

/// Returns whether there was anything to show. `query` takes a cursor.
async fn show<Query: Command<Output = JournalPage<Entry>>, Entry: Serialize>(
    global: &Global,
    tail: Tail,
    query: impl Fn(Option<String>) -> Query,
    read: fn(&Path, &Query, usize) -> Result<JournalPage<Entry>, CallError>,
    mut print: impl FnMut(Vec<Entry>) -> std::io::Result<()>,
) -> Result<bool> {
    let (remote, data_dir) = match global.connect {
        Some(_) => (Some(session::any_running_host(global).await?), Default::default()),
        None => (None, data_dir(global).await?),
    };
    let mut cursor = None;
    loop {
        let page = match (&remote, query(cursor)) {
            (Some(client), query) => client.call(&query).await?,
            (None, query) => read(&data_dir, &query, usize::MAX)?,
        };
        let has_entries = !page.entries.is_empty();
        page.gaps.iter().for_each(output::note);
        if global.json {
            page.entries.iter().try_for_each(|entry| output::line(serde_json::json!(entry)))?;
        } else if has_entries {
            print(page.entries)?;
        }
        if !tail.follow {
            return Ok(has_entries);
        }
        cursor = Some(page.cursor);
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

pub async fn logs(global: &Global, Logs { plugin, tail }: Logs) -> Result<()> {
    let plugin = plugin.map(|name| name.to_lowercase().replace('-', "_"));
    let print_one = |entry: LogEntry| {
        let level = output::word(&entry.level).to_uppercase();
        let name =
            entry.plugin.filter(|_| plugin.is_none()).map(|name| format!("{name}: ")).unwrap_or_default();
        // Indented, so that no line of a message passes for an entry.
        let message = output::plain(&entry.message).replace("\r\n", "\n").replace(['\n', '\r'], "\n    ");
        output::line(format_args!("{} {level:5} {name}{}", output::time(entry.time), message.trim_end()))
    };
    let query = |after| ReadPluginLog { plugin: plugin.clone(), limit: Some(tail.limit), after };
    let print = |entries: Vec<_>| entries.into_iter().try_for_each(print_one);
    if !show(global, tail, query, journal::read_plugin_log, print).await? && tail.limit > 0 {
        output::note(format_args!(
            "the log has nothing{}",
            plugin.map(|name| format!(" of `{name}`")).unwrap_or_default()
        ));
    }
    Ok(())
}

fn row_of(entry: AuditEntry) -> [String; 5] {
    let who = match (entry.task, entry.via) {
        (Some(task), _) => format!("task {task} of {}", entry.by),
        (None, Some(plugin)) => format!("{} via {plugin}", entry.by),
        (None, None) => entry.by,
    };
    let named = |(key, value): (String, serde_json::Value)| format!("{key}={}", as_text(&value));
    let names = entry.names.into_iter().map(named).reduce(|all, one| format!("{all} {one}"));
    [output::time(entry.time), who, entry.command, entry.outcome, output::or_dash(names.or(entry.directory))]
}

pub async fn audit(global: &Global, Audit { command, token, task, tail }: Audit) -> Result<()> {
    let filter = ReadAuditTrail { command, token, task, limit: Some(tail.limit), after: None };
    let mut heading = Some(["TIME", "WHO", "WHAT", "OUTCOME", "ON"].map(String::from));
    let print =
        |entries: Vec<_>| output::table(heading.take().into_iter().chain(entries.into_iter().map(row_of)));
    let query = |after| ReadAuditTrail { after, ..filter.clone() };
    if !show(global, tail, query, journal::read_audit_trail, print).await? && tail.limit > 0 {
        output::note("the audit trail has no such entry");
    }
    Ok(())
}

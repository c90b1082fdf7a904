//! The audit trail and the plugins' log. Each is a file of JSON lines in the data directory, with the one before it.

mod reading;
mod writing;

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use hotplate_protocol::journal::*;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Glob, JournalQuery, to_json};
pub use writing::Journal;

use crate::config::{Config, create_private_dir};

const USUAL_LIMIT: usize = 100;

pub fn audit_trail_in(data_dir: &Path) -> PathBuf {
    data_dir.join("audit.jsonl")
}

pub fn plugin_log_in(data_dir: &Path) -> PathBuf {
    data_dir.join("log.jsonl")
}

/// Milliseconds since 1970.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// For a change of `plugin` that no router has seen being made. Blocks.
pub fn audit_plugin(config: &Config, by: &str, change: &str, plugin: &str, version: Option<&str>) {
    let names = [("name", Some(plugin)), ("version", version)];
    let entry = AuditEntry {
        time: now(),
        command: change.to_owned(),
        outcome: OK.to_owned(),
        by: by.to_owned(),
        names: names.into_iter().filter_map(|(key, name)| Some((key.to_owned(), name?.into()))).collect(),
        ..AuditEntry::default()
    };
    let _ = create_private_dir(&config.data_dir);
    Journal::at(audit_trail_in(&config.data_dir)).add(&entry, config.audit.max_size.as_u64());
}

/// A command is also known by its verb.
fn letters(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

fn page_of<Entry: serde::de::DeserializeOwned>(
    path: &Path,
    query: reading::Query<'_>,
    is_wanted: impl Fn(&Entry) -> bool,
) -> Result<JournalPage<Entry>, Error> {
    reading::read(path, query, is_wanted).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Error::invalid("after", "it is not the cursor of a page"),
        _ => Error::new(ErrorCode::Failed, format_args!("cannot read {}: {error}", path.display())),
    })
}

/// The page has entries of at most `bytes`. Blocks.
pub fn read_audit_trail(
    data_dir: &Path,
    query: &ReadAuditTrail,
    bytes: usize,
) -> Result<JournalPage<AuditEntry>, Error> {
    let (glob, by) = (
        query.command.as_deref().map(|glob| Glob::new(&letters(glob))),
        query.token.as_ref().map(|name| format!("token {name}")),
    );
    let is_wanted = |entry: &AuditEntry| {
        let named = ["taskId", "runId"].into_iter().filter_map(|key| entry.names.get(key)?.as_str());
        let mut tasks = named.chain(entry.task.as_deref());
        glob.as_ref().is_none_or(|glob| glob.matches(&letters(&entry.command)))
            && by.as_ref().is_none_or(|by| *by == entry.by)
            && query
                .task
                .as_ref()
                .is_none_or(|wanted| tasks.any(|id| id.ends_with(wanted) || id.starts_with(wanted)))
    };
    let limit = query.limit.unwrap_or(USUAL_LIMIT);
    // A call has up to two lines.
    let lines = reading::Query { after: query.after.as_deref(), limit: limit.saturating_mul(2), bytes };
    let mut page = page_of(&audit_trail_in(data_dir), lines, is_wanted)?;
    let ended = page.entries.iter().filter(|entry| entry.outcome != STARTED);
    let ended: std::collections::HashSet<_> = ended.filter_map(|entry| entry.id.clone()).collect();
    page.entries
        .retain(|entry| entry.outcome != STARTED || !entry.id.as_ref().is_some_and(|id| ended.contains(id)));
    if query.after.is_none() {
        page.entries.drain(..page.entries.len().saturating_sub(limit));
    }
    Ok(page)
}

/// The page has entries of at most `bytes`. Blocks.
pub fn read_plugin_log(
    data_dir: &Path,
    query: &ReadPluginLog,
    bytes: usize,
) -> Result<JournalPage<LogEntry>, Error> {
    let lines =
        reading::Query { after: query.after.as_deref(), limit: query.limit.unwrap_or(USUAL_LIMIT), bytes };
    page_of(&plugin_log_in(data_dir), lines, |entry: &LogEntry| {
        query.plugin.is_none() || entry.plugin == query.plugin
    })
}

pub(crate) fn answer(data_dir: &Path, query: &JournalQuery, bytes: usize) -> Result<Vec<u8>, Error> {
    match query {
        JournalQuery::Audit(query) => read_audit_trail(data_dir, query, bytes).map(|page| to_json(&page)),
        JournalQuery::Log(query) => read_plugin_log(data_dir, query, bytes).map(|page| to_json(&page)),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use hotplate_protocol::link::Level;

    use super::*;

    fn log(data_dir: &Path, numbers: std::ops::Range<u64>) {
        for time in numbers {
            let entry = LogEntry { time, level: Level::Info, plugin: None, message: "x".repeat(40) };
            Journal::at(plugin_log_in(data_dir)).add(&entry, 2000);
        }
    }

    fn read(data_dir: &Path, after: Option<&str>, limit: usize) -> (Vec<u64>, JournalPage<LogEntry>) {
        let query = ReadPluginLog { plugin: None, limit: Some(limit), after: after.map(Into::into) };
        let page = read_plugin_log(data_dir, &query, usize::MAX).unwrap();
        (page.entries.iter().map(|entry| entry.time).collect(), page)
    }

    #[test]
    fn a_reader_gets_each_line_once_across_a_new_file_and_is_told_of_those_that_have_gone() {
        let data = tempfile::tempdir().unwrap();
        let mut cursor = read(data.path(), None, 9).1.cursor;
        for first in (100..160).step_by(6) {
            log(data.path(), first..first + 6);
            let (times, page) = read(data.path(), Some(&cursor), 1);
            assert_eq!((times, page.gaps.len()), (Vec::from_iter(first..first + 6), 0));
            cursor = page.cursor;
        }
        assert_eq!(read(data.path(), None, 11).0, Vec::from_iter(149..160));
        log(data.path(), 160..200);
        let (times, page) = read(data.path(), Some(&cursor), 1);
        assert_eq!((times.last(), page.gaps.len()), (Some(&199), 1));
        let kept: u64 =
            data.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!(kept < 2200, "{kept}");
    }

    #[test]
    fn a_torn_line_or_one_of_a_newer_format_costs_no_other() {
        let data = tempfile::tempdir().unwrap();
        let mut file = crate::log_file::open(&plugin_log_in(data.path())).unwrap();
        file.write_all(br#"{"format":2,"time":1,"level":"info","message":""}"#).unwrap();
        file.write_all(b"\n{\"format\":1,\"ti").unwrap();
        log(data.path(), 2..3);
        let (times, page) = read(data.path(), None, 9);
        assert_eq!(
            (times, page.gaps),
            (vec![2], vec!["2 lines are damaged, or of a newer release".to_owned()])
        );
    }
}

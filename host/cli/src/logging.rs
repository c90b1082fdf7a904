//! The host's log, on standard error. A thread of its own writes it, so that a reader that stops does not stop the host.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hotplate_core::config::{Config, Level, LogFormat};
use hotplate_core::journal::{Journal, plugin_log_in};
use hotplate_core::{IPC_TARGET, PLUGIN_TARGET, log_file};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::plugin_log::PluginLog;

/// Past this, lines are dropped and counted.
const MOST_WAITING_LINES: usize = 2048;
/// At this size the log becomes `host.log.1`.
const LARGEST: u64 = 10 << 20;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// That of the hosts that run in the background.
pub fn host_log_in(data_dir: &Path) -> PathBuf {
    data_dir.join("host.log")
}

pub fn lines_dropped() -> u64 {
    DROPPED.get().map_or(0, |counter| counter.dropped_lines() as u64)
}

/// Not `io::Stderr`, whose lock a blocked write would keep from the rest of the program.
struct Destination {
    file: File,
    /// Where that file is, if it is the host's own to rotate.
    path: Option<PathBuf>,
    drops_reported: u64,
}

impl Write for Destination {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(Ok(Some(next))) =
            self.path.as_ref().map(|path| log_file::successor(&self.file, path, LARGEST))
        {
            // A panic's message goes to standard error directly.
            let _ = rustix::stdio::dup2_stderr(&next);
            self.file = next;
        }
        // One line, whatever a plugin has put in it.
        let escaped =
            String::from_utf8_lossy(line.trim_ascii_end()).replace('\n', "\\n").replace('\r', "\\r");
        self.file.write_all((escaped + "\n").as_bytes()).map(|()| line.len())
    }

    /// Called when no line is waiting, so there is room to say how many were lost.
    fn flush(&mut self) -> io::Result<()> {
        let dropped = lines_dropped();
        if let lost @ 1.. = dropped - std::mem::replace(&mut self.drops_reported, dropped) {
            tracing::error!("{lost} lines of this log were dropped: they came faster than it was read");
        }
        Ok(())
    }
}

/// Dropping it writes the lines that are waiting, for at most a second.
pub struct Logging(#[expect(dead_code, reason = "held for its drop")] WorkerGuard, Arc<Journal>);

impl Drop for Logging {
    fn drop(&mut self) {
        self.1.flush();
        // If the log is stuck the guard complains on standard output, which may be the same pipe.
        let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    }
}

fn filter_of(level: Level) -> LevelFilter {
    match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
        Level::Trace => LevelFilter::TRACE,
    }
}

/// With `is_host_log`, standard error is that file, and the host is to rotate it.
pub fn init(config: &Config, default: Level, is_host_log: bool) -> io::Result<Logging> {
    let (log, path) = (&config.log, is_host_log.then(|| host_log_in(&config.data_dir)));
    let level = log.level.unwrap_or(default);
    // Each command line is a connection, and those would be most of the log.
    let ipc = log.ipc.unwrap_or(if level == Level::Info { Level::Warn } else { level });
    let targets = Targets::new().with_default(filter_of(level)).with_target(IPC_TARGET, filter_of(ipc));
    let journal = Arc::new(Journal::at(plugin_log_in(&config.data_dir)));
    let journalled = Targets::new()
        .with_default(filter_of(level.min(Level::Info)))
        .with_target(IPC_TARGET, LevelFilter::OFF)
        .with_target(PLUGIN_TARGET, filter_of(log.level.unwrap_or(Level::Info)));
    let destination =
        Destination { file: io::stderr().as_fd().try_clone_to_owned()?.into(), path, drops_reported: 0 };
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_WAITING_LINES)
        .thread_name("log")
        .finish(destination);
    DROPPED.get_or_init(|| writer.error_counter());
    let lines = tracing_subscriber::fmt::layer().with_writer(writer);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = match log.format {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry()
        .with(lines.with_filter(targets))
        .with(PluginLog(journal.clone()).with_filter(journalled))
        .try_init();
    Ok(Logging(guard, journal))
}

/// For a verb that loads plugins by itself: what they say meanwhile, as of an install, shows that it is at work.
pub fn show_plugins_lines() {
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_ansi(false);
    let targets = Targets::new().with_target(PLUGIN_TARGET, LevelFilter::INFO);
    let _ = tracing_subscriber::registry().with(lines.with_writer(io::stderr)).with(targets).try_init();
}

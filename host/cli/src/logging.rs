//! The host's log, on standard error. A thread of its own writes it, so that a reader that stops does not stop the host.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::OnceLock;

use hotplate_core::config::{Level, Log, LogFormat};
use hotplate_core::{IPC_TARGET, PLUGIN_TARGET};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::log_file;

/// Past this, lines are dropped and counted.
const MOST_WAITING_LINES: usize = 2048;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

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
        if let Some(Ok(Some(next))) = self.path.as_ref().map(|path| log_file::successor(&self.file, path)) {
            // A panic's message goes to standard error directly.
            let _ = rustix::stdio::dup2_stderr(&next);
            self.file = next;
        }
        self.file.write(line)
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
pub struct Logging(#[expect(dead_code, reason = "held for its drop")] WorkerGuard);

impl Drop for Logging {
    fn drop(&mut self) {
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

/// `path` is that of standard error, if the host is to rotate it.
pub fn init(log: &Log, default: Level, path: Option<PathBuf>) -> io::Result<Logging> {
    let level = log.level.unwrap_or(default);
    let targets = Targets::new()
        .with_default(filter_of(level))
        .with_target(IPC_TARGET, filter_of(log.ipc.unwrap_or(level)));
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
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    Ok(Logging(guard))
}

/// For a verb that loads plugins by itself: what they say meanwhile, as of an install, shows that it is at work.
pub fn show_plugins_lines() {
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_ansi(false);
    let targets = Targets::new().with_target(PLUGIN_TARGET, LevelFilter::INFO);
    let _ = tracing_subscriber::registry().with(lines.with_writer(io::stderr)).with(targets).try_init();
}

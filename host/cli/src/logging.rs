//! The host's log, on standard error.

use std::io::IsTerminal;

use hotplate_core::IPC_TARGET;
use hotplate_core::config::{Level, Log, LogFormat};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

fn filter_of(level: Level) -> LevelFilter {
    match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
        Level::Trace => LevelFilter::TRACE,
    }
}

pub fn init(log: &Log, default: Level) {
    let level = log.level.unwrap_or(default);
    let targets = Targets::new()
        .with_default(filter_of(level))
        .with_target(IPC_TARGET, filter_of(log.ipc.unwrap_or(level)));
    // Its report of a failed write is itself a write to standard error, which panics.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = match log.format {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}

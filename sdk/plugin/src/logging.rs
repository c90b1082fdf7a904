//! Forwarding a plugin's `tracing` events to the host's log.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use hotplate_protocol::link::{Kind, Level, Log};
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Metadata, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::host_link::HostLink;

const LONGEST_LINE: usize = 16 * 1024;

pub(crate) fn forwarder(host: &Arc<HostLink>) -> Dispatch {
    let layer = Forwarder {
        host: Arc::downgrade(host),
        most_verbose: host.hello.log_level,
        dropped: AtomicUsize::new(0),
    };
    Dispatch::new(tracing_subscriber::registry().with(layer))
}

struct Forwarder {
    host: Weak<HostLink>,
    most_verbose: Level,
    dropped: AtomicUsize,
}

fn level_of(metadata: &Metadata<'_>) -> Level {
    match *metadata.level() {
        tracing::Level::ERROR => Level::Error,
        tracing::Level::WARN => Level::Warn,
        tracing::Level::INFO => Level::Info,
        tracing::Level::DEBUG => Level::Debug,
        tracing::Level::TRACE => Level::Trace,
    }
}

impl<S: Subscriber> Layer<S> for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>, _: layer::Context<'_, S>) -> bool {
        metadata.is_event() && level_of(metadata) <= self.most_verbose
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: layer::Context<'_, S>) {
        let Some(host) = self.host.upgrade() else { return };
        // Logging cannot wait for credit, so a flood is counted instead.
        if !host.sends.is_open() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let send = |level, message| host.send_charged(Kind::Log, 0, &Log { level, message }, b"");
        match self.dropped.swap(0, Ordering::Relaxed) {
            0 => {}
            dropped => send(
                Level::Warn,
                format!("{dropped} log lines were dropped: they came faster than the host took them"),
            ),
        }
        let mut line = Line(String::new());
        event.record(&mut line);
        line.0.truncate(line.0.floor_char_boundary(LONGEST_LINE));
        send(level_of(event.metadata()), line.0);
    }
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let space = if self.0.is_empty() { "" } else { " " };
        let _ = match field.name() {
            "message" => write!(self.0, "{space}{value:?}"),
            name => write!(self.0, "{space}{name}={value:?}"),
        };
    }
}

//! Keeping the log's lines for `hotplate logs`, wherever standard error goes.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use hotplate_client::host::Level;
use hotplate_client::journal::LogEntry;
use hotplate_core::journal::{self, Journal};
use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, Layer};

const MAX_SIZE: u64 = 20 << 20;
const LONGEST_MESSAGE: usize = 64 << 10;

pub struct PluginLog(pub Arc<Journal>);

#[derive(Default)]
struct Fields {
    plugin: Option<String>,
    message: String,
    others: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "plugin" => self.plugin = Some(value.to_owned()),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.others, " {name}={value:?}"),
        };
    }
}

impl<S: tracing::Subscriber> Layer<S> for PluginLog {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let mut message = fields.message + &fields.others;
        if message.len() > LONGEST_MESSAGE {
            message.replace_range(message.floor_char_boundary(LONGEST_MESSAGE).., " […]");
        }
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warn,
            tracing::Level::INFO => Level::Info,
            tracing::Level::DEBUG => Level::Debug,
            _ => Level::Trace,
        };
        self.0.add(&LogEntry { time: journal::now(), level, plugin: fields.plugin, message }, MAX_SIZE);
    }
}

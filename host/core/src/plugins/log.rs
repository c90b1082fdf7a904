//! Where the lines that a plugin logs or prints go.

use std::sync::{Arc, Weak};

use hotplate_protocol::link::{Level, Log};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;

use crate::PLUGIN_TARGET;
use crate::state::State;

const LONGEST_PRINTED_LINE: u64 = 16 * 1024;

/// For lines that arrive outside the state. A plugin that is only being checked has no host.
#[derive(Clone)]
pub struct PluginLog {
    pub plugin: Arc<str>,
    pub host: Weak<Mutex<State>>,
}

impl PluginLog {
    pub fn write(&self, log: Log) {
        match self.host.upgrade() {
            Some(host) => host.lock().plugin_logged(&self.plugin, log),
            None => write_log(&self.plugin, log.level, &log.message),
        }
    }

    pub async fn relay_printed(self, output: pipe::Receiver) {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while matches!((&mut output).take(LONGEST_PRINTED_LINE).read_until(b'\n', &mut line).await, Ok(1..)) {
            let message = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
            if !message.is_empty() {
                self.write(Log { level: Level::Info, message });
            }
            line.clear();
        }
    }
}

pub fn write_log(plugin: &str, level: Level, message: &str) {
    // One line, whatever the plugin put in it.
    let message = message.replace('\n', "\\n").replace('\r', "\\r");
    match level {
        Level::Error => tracing::error!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Warn => tracing::warn!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Info => tracing::info!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Debug => tracing::debug!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Trace => tracing::trace!(target: PLUGIN_TARGET, plugin, "{message}"),
    }
}

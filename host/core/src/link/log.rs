//! Where the lines that a plugin logs or prints go.

use std::sync::Arc;

use hotplate_protocol::link::{Level, Log};
use hotplate_router::{Input, write_plugin_log};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;

use crate::shared_router::SharedRouter;

const LONGEST_PRINTED_LINE: u64 = 16 * 1024;

/// For lines that arrive outside its messages. A plugin that is only being checked has no router.
#[derive(Clone)]
pub struct PluginLog {
    pub plugin: Arc<str>,
    pub router: Option<SharedRouter>,
}

impl PluginLog {
    pub fn write(&self, log: Log) {
        match &self.router {
            Some(router) => router.handle(Input::Logged(&self.plugin, log)),
            None => write_plugin_log(&self.plugin, log.level, &log.message),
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

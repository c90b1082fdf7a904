//! The log's targets, and plugins' lines in it.

use hotplate_protocol::link::Level;

/// The `tracing` target of connections and their commands.
pub const IPC_TARGET: &str = "hotplate::ipc";
/// The `tracing` target of what plugins log and print.
pub const PLUGIN_TARGET: &str = "hotplate::plugin";

pub fn write_plugin_log(plugin: &str, level: Level, message: &str) {
    match level {
        Level::Error => tracing::error!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Warn => tracing::warn!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Info => tracing::info!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Debug => tracing::debug!(target: PLUGIN_TARGET, plugin, "{message}"),
        Level::Trace => tracing::trace!(target: PLUGIN_TARGET, plugin, "{message}"),
    }
}

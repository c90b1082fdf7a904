//! The Hotplate host. It owns transports, clients, the router, the event bus and the store, and knows
//! no command but those that manage itself.
//!
//! All routing state is one synchronous `State` behind one lock. Tasks around it do the I/O: they feed
//! it frames and messages, and carry away what it has queued. docs/architecture.md has the map.

// Without the listeners, as in a plugin's test, what only they use goes unused.
#![cfg_attr(not(feature = "network"), allow(dead_code, unused_imports))]

mod access;
mod budget;
mod bus;
mod children;
mod clients;
pub mod config;
mod engine;
mod glob;
mod helper;
mod jobs;
pub mod lock_file;
mod plugins;
mod router;
#[cfg(feature = "network")]
mod server;
mod state;
mod store;
mod transport;

pub use engine::StartError;
pub use helper::{own_executable, run_if_helper};
pub use plugins::{
    Builtin, Embedded, Inspection, Opener, add_plugin, check_plugins, conflict_with, inspect_plugin,
    libraries_of, remove_plugin,
};
pub use router::is_host_command;
#[cfg(feature = "network")]
pub use server::{Options, Server};
pub use store::live_hosts;

/// The `tracing` target of connections and their commands.
pub const IPC_TARGET: &str = "hotplate::ipc";
/// The `tracing` target of what plugins log and print.
pub const PLUGIN_TARGET: &str = "hotplate::plugin";

const VERSION: &str = env!("CARGO_PKG_VERSION");

//! The Hotplate host. It owns transports, clients, the router, the event bus and the store, and knows
//! no command but those that manage itself.
//!
//! All routing state is one synchronous `State` behind one lock. Tasks around it do the I/O: they feed
//! it frames and messages, and carry away what it has queued. docs/architecture.md has the map.

mod budget;
mod bus;
mod children;
mod clients;
pub mod config;
mod engine;
mod helper;
mod jobs;
pub mod lock_file;
mod plugins;
mod router;
mod server;
mod state;
mod store;
mod transport;

pub use helper::{own_executable, run_if_helper};
pub use plugins::{Builtin, Embedded, Inspection, Opener, check_plugins, inspect_plugin, libraries_of};
pub use router::is_host_command;
pub use server::{Options, Server, StartError};

/// The `tracing` target of connections and their commands.
pub const IPC_TARGET: &str = "hotplate::ipc";
/// The `tracing` target of what plugins log and print.
pub const PLUGIN_TARGET: &str = "hotplate::plugin";

const VERSION: &str = env!("CARGO_PKG_VERSION");

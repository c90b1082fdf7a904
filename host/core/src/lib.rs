//! The Hotplate host's shell: sockets, files, processes, SQLite and the clock. It gives `hotplate-router` its inputs and
//! performs its effects. docs/architecture.md has the map.

// Without the listeners, as in a plugin's test, what only they use goes unused.
#![cfg_attr(not(feature = "network"), allow(dead_code, unused_imports))]

mod blocking;
mod children;
pub mod config;
mod effects;
mod embedded;
mod engine;
mod error;
mod executable;
mod files;
mod identity;
mod link;
mod loader;
pub mod lock_file;
mod roles;
#[cfg(feature = "network")]
mod server;
mod shared_router;
mod store;
mod transport;
mod upkeep;

pub use embedded::Embedded;
pub use error::StartError;
pub use executable::own_executable;
pub use files::{live_hosts, socket_holder};
pub use hotplate_router::{IPC_TARGET, is_host_command};
pub use loader::{
    Builtin, Inspection, Opener, add_plugin, check_plugins, conflict_with, inspect_plugin, libraries_of,
    remove_plugin,
};
pub use roles::run_if_helper;
#[cfg(feature = "network")]
pub use server::{Options, Server};

//! The Hotplate host's shell: sockets, files, processes, SQLite and the clock. It gives `hotplate-router` its inputs and
//! performs its effects. docs/architecture.md has the map.

// Without the listeners, as in a plugin's test, what only they use goes unused.
#![cfg_attr(not(feature = "network"), allow(dead_code, unused_imports))]

mod allocator;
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
pub mod journal;
mod link;
mod loader;
pub mod lock_file;
mod peers;
mod polling;
#[cfg(feature = "network")]
mod restart;
mod roles;
mod sandbox;
#[cfg(feature = "network")]
mod server;
mod shared_router;
mod store;
mod transport;
mod upkeep;

pub use embedded::Embedded;
pub use error::StartError;
pub use executable::{own_executable, started_as};
pub use files::{live_hosts, log_file, socket_holder};
pub use hotplate_router::{IPC_TARGET, PLUGIN_TARGET, is_for_connections, is_host_command};
pub use hotplate_sandbox::check_support as check_sandbox_support;
pub use identity::Purpose;
pub use loader::{
    Builtin, Change, Findings, Inspection, Opener, ScriptSaves, Sums, Tree, builds_in, check_plugins,
    conflict_with, inspect_builtin, inspect_plugin, installed_build, installed_name, is_script, kept_build,
    pack, plugin_dir, plugin_in, plugin_of, poll_interval_for, previous_build, remove_plugin, scripts_at,
    sum_of, watch_files,
};
#[cfg(feature = "network")]
pub use restart::{Predecessor, Restarting};
pub use roles::{Helpers, run_if_helper};
#[cfg(feature = "network")]
pub use server::{Options, Server};
pub use store::back_up;

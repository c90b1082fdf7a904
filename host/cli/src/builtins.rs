//! The standard plugins that are linked into this executable.

use hotplate_core::Builtin;

pub const ALL: &[Builtin] = &[
    #[cfg(feature = "acp")]
    hotplate_acp::PLUGIN,
    #[cfg(feature = "catalog")]
    hotplate_catalog::PLUGIN,
    #[cfg(feature = "checkpoints")]
    hotplate_checkpoints::PLUGIN,
    #[cfg(feature = "nats")]
    hotplate_nats::PLUGIN,
    #[cfg(feature = "process")]
    hotplate_process::PLUGIN,
    #[cfg(feature = "tasks")]
    hotplate_tasks::PLUGIN,
    #[cfg(feature = "terminal")]
    hotplate_terminal::PLUGIN,
    #[cfg(feature = "worktrees")]
    hotplate_worktrees::PLUGIN,
];

/// These work unasked, so they never sleep. Most hosts are in no fleet, and should not pay for that worker.
pub const SERVICES: &[&str] = &["nats"];

/// Also those that this executable was built without, which may be loaded as libraries.
pub const STANDARD: &[&str] =
    &["acp", "catalog", "checkpoints", "nats", "process", "tasks", "terminal", "worktrees"];

#[test]
fn every_built_in_plugin_is_a_standard_one() {
    assert!(ALL.iter().all(|builtin| STANDARD.contains(&builtin.name)));
}

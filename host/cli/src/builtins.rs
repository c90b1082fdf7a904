//! The standard plugins that are linked into this executable.

use hotplate_core::Builtin;

pub const ALL: &[Builtin] = &[
    #[cfg(feature = "acp")]
    hotplate_acp::PLUGIN,
    #[cfg(feature = "catalog")]
    hotplate_catalog::PLUGIN,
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

/// Most hosts are in no fleet, and should not pay for a worker.
pub const DORMANT: &[&str] = &["nats"];

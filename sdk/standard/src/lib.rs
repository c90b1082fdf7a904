//! The commands and events of the standard plugins, for those plugins and their clients. The host uses none of this.

#![forbid(unsafe_code)]

pub mod agent_check;
pub mod asks;
pub mod checkpoint;
mod depth;
pub mod fleet;
mod lists;
pub mod provider;
#[doc(hidden)]
pub mod shell_gate;
pub mod task;
pub mod workflow;
pub mod worktree;

/// Milliseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}

pub use depth::refuse_deep;

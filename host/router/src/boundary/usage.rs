//! What the router holds and has done, for metrics and for the simulation's checks.

use std::time::Duration;

/// The calls of one command that have had their outcome.
#[derive(Default)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    pub time: Duration,
}

/// How full each table is. A host that has no clients, plugins or work has the default.
#[derive(Debug, Default, PartialEq)]
pub struct Occupancy {
    pub clients: usize,
    pub calls: usize,
    pub routes: usize,
    pub generations: usize,
    /// Plugins with a build, a queue or a load under way.
    pub plugins: usize,
    pub jobs: usize,
    pub schedules: usize,
    pub children: usize,
    pub store_requests: usize,
    /// Calls with hooks, calls that wait for tokens, trials, and connections that are about to be cut.
    pub others: usize,
    /// What counts against `limits.all_clients`.
    pub client_bytes: usize,
    /// The fullest of the queues that `limits.plugin_queue` bounds.
    pub longest_queue_bytes: usize,
}

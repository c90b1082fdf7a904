//! How many calls each command has had, for metrics.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    pub time: Duration,
}

/// Only of commands that exist, so that clients cannot make it grow.
#[derive(Default)]
pub struct Tallies(pub FxHashMap<Arc<str>, Tally>);

impl Tallies {
    pub fn count(
        &mut self,
        command: &Arc<str>,
        succeeded: bool,
        time: Duration,
        exists: impl FnOnce() -> bool,
    ) {
        let tally = match self.0.get_mut(command) {
            Some(tally) => tally,
            None if exists() => self.0.entry(command.clone()).or_default(),
            None => return,
        };
        *if succeeded { &mut tally.succeeded } else { &mut tally.failed } += 1;
        tally.time += time;
    }
}

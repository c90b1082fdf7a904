//! How many calls each command has had, for metrics.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::boundary::Tally;

/// Only of commands that exist, so that clients cannot make it grow.
#[derive(Default)]
pub struct Tallies(FxHashMap<Arc<str>, Tally>);

impl Tallies {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tally)> {
        self.0.iter().map(|(command, tally)| (&**command, tally))
    }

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

#[test]
fn a_command_that_never_existed_is_not_counted() {
    let mut tallies = Tallies::default();
    for (command, exists) in [("Echo", true), ("Echo", false), ("Nonsense", false)] {
        tallies.count(&command.into(), exists, Duration::ZERO, || exists);
    }
    let counts = tallies.iter().map(|(command, tally)| (command, tally.succeeded, tally.failed));
    assert_eq!(counts.collect::<Vec<_>>(), [("Echo", 1, 1)]);
}

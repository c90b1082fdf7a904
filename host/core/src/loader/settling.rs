//! Waiting for a change of files to be complete. An editor or `git checkout` removes a file before it writes the new one,
//! and writes a folder a file at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How long something must stay away before it counts as deleted.
pub const DELETION_DELAY: Duration = Duration::from_secs(2);
/// What never stops changing is taken as it is after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

struct Change<State> {
    state: State,
    began: Instant,
    due: Instant,
    is_in_this_look: bool,
}

/// The changes that have been seen and are not believed yet.
pub struct Settling<Key, State> {
    changes: BTreeMap<Key, Change<State>>,
}

impl<Key: Ord, State: PartialEq> Settling<Key, State> {
    pub fn new() -> Self {
        Self { changes: BTreeMap::new() }
    }

    /// Whether `key` has been in `state` for `delay`.
    pub fn has_settled(&mut self, key: Key, state: State, delay: Duration, now: Instant) -> bool {
        let earlier = self.changes.remove(&key);
        let began = earlier.as_ref().map_or(now, |change| change.began);
        let unchanged = earlier.filter(|change| change.state == state);
        let due = unchanged.map_or(now + delay, |change| change.due).min(began + LONGEST_WAIT);
        if now < due {
            self.changes.insert(key, Change { state, began, due, is_in_this_look: true });
        }
        now >= due
    }

    /// Forgets the changes that have not been asked about since the last call: they have been taken back.
    pub fn end_look(&mut self) {
        self.changes.retain(|_, change| std::mem::take(&mut change.is_in_this_look));
    }

    /// When to look again.
    pub fn next_due(&self) -> Option<Instant> {
        self.changes.values().map(|change| change.due).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look is at a time in seconds, and sees that state or no change.
    fn verdicts(looks: impl IntoIterator<Item = (u64, Option<u64>)>) -> Vec<bool> {
        let (mut settling, start) = (Settling::new(), Instant::now());
        let look = |(seconds, state): (u64, Option<u64>)| {
            let now = start + Duration::from_secs(seconds);
            let verdict = state.is_some_and(|state| settling.has_settled((), state, DELETION_DELAY, now));
            settling.end_look();
            assert_eq!(settling.next_due().is_some(), state.is_some() && !verdict);
            verdict
        };
        looks.into_iter().map(look).collect()
    }

    #[test]
    fn the_wait_begins_again_with_a_further_change_and_after_one_that_was_taken_back() {
        assert_eq!(verdicts([(0, Some(1)), (1, Some(1)), (2, Some(1))]), [false, false, true]);
        assert_eq!(
            verdicts([(0, Some(1)), (1, Some(2)), (2, Some(2)), (3, Some(2))]),
            [false, false, false, true]
        );
        assert_eq!(verdicts([(0, Some(1)), (1, None), (2, Some(1))]), [false; 3]);
    }

    #[test]
    fn what_never_stops_changing_is_taken_in_the_end() {
        let verdicts = verdicts((0..60).map(|second| (second, Some(second))));
        assert_eq!(verdicts.iter().position(|&settled| settled), Some(30));
    }
}

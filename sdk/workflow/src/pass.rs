//! What one pass of a workflow keeps: the names that its steps have used, and which of them are under way.

use std::collections::{BTreeSet, HashMap, HashSet};

use hotplate_sdk::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
struct Tally {
    uses: HashMap<String, u32>,
    /// With their counters.
    taken: HashSet<String>,
    /// Used while another step was under way. Which use comes first may then differ from one pass to the next.
    side_by_side: HashSet<String>,
    unsettled: Vec<String>,
    suspended: usize,
    /// Of the steps under way that have ended before.
    ranks: BTreeSet<usize>,
}

pub struct Branches {
    /// The place of each step that has ended, among those that have.
    ranks: HashMap<String, usize>,
    turn_passed: Notify,
    tally: Mutex<Tally>,
    changed: Notify,
}

/// A step is under way until this is dropped.
pub struct Entered<'a> {
    branches: &'a Branches,
    given_name: &'a str,
    pub name: String,
    rank: Option<usize>,
    is_suspended: bool,
}

impl Branches {
    pub fn new(order: Vec<String>) -> Self {
        let (turn_passed, tally, changed) = Default::default();
        Self { ranks: order.into_iter().zip(0..).collect(), turn_passed, tally, changed }
    }

    pub fn enter<'a>(&'a self, given_name: &'a str) -> Result<Entered<'a>> {
        let Tally { uses, taken, side_by_side, unsettled, ranks, .. } = &mut *self.tally.lock();
        if !unsettled.is_empty() {
            side_by_side.extend(unsettled.iter().cloned().chain([given_name.to_owned()]));
        }
        let count = uses.entry(given_name.to_owned()).or_default();
        if *count > 0 && side_by_side.contains(given_name) {
            return Err(Error::failed(format_args!(
                "steps that run side by side need names of their own, and `{given_name}` is used twice"
            )));
        }
        let name = loop {
            *count += 1;
            let name = if *count == 1 { given_name.to_owned() } else { format!("{given_name}#{count}") };
            if taken.insert(name.clone()) {
                break name;
            }
        };
        unsettled.push(given_name.to_owned());
        let rank = self.ranks.get(&name).copied();
        ranks.extend(rank);
        Ok(Entered { branches: self, given_name, name, rank, is_suspended: false })
    }

    /// Completes once every step that is under way is suspended, if there is one.
    pub async fn all_suspended(&self) {
        loop {
            self.changed.notified().await;
            // A branch whose step has just ended may be about to begin its next.
            tokio::task::yield_now().await;
            let tally = self.tally.lock();
            if tally.suspended > 0 && tally.suspended == tally.unsettled.len() {
                return;
            }
        }
    }
}

impl Entered<'_> {
    /// Completes once no step that ended before this one is still under way.
    pub async fn take_turn(&self) {
        // The steps that run beside it may not have been entered yet.
        tokio::task::yield_now().await;
        loop {
            let passed = self.branches.turn_passed.notified();
            if self.branches.tally.lock().ranks.first().is_none_or(|first| Some(*first) == self.rank) {
                return;
            }
            passed.await;
        }
    }

    fn pass_turn(&mut self) {
        if let Some(rank) = self.rank.take() {
            self.branches.tally.lock().ranks.remove(&rank);
            self.branches.turn_passed.notify_waiters();
        }
    }

    /// Never completes, so no code of the workflow's can take it for an error and go on.
    pub async fn suspend<T>(mut self) -> T {
        self.pass_turn();
        self.is_suspended = true;
        self.branches.tally.lock().suspended += 1;
        self.branches.changed.notify_one();
        std::future::pending().await
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.pass_turn();
        let mut tally = self.branches.tally.lock();
        tally.suspended -= usize::from(self.is_suspended);
        tally.unsettled.retain(|name| name != self.given_name);
        self.branches.changed.notify_one();
    }
}

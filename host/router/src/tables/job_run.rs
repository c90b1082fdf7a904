//! One run of a job, as others see it: who follows it, what it has reported, and how far a cancel has come.

use std::collections::VecDeque;
use std::time::Duration;

use hotplate_protocol::link::{Consumed, Credit, Lane};

use crate::base::{CallId, ENTRY_COST, Time};

/// How much progress a late follower is given.
const RECENT_BYTES: usize = 256 * 1024;
/// A client asks about its jobs just after its call has ended, so only the latest matter.
const MOST_FOLLOWERS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    ProgressAndOutcome,
    /// The same, except that a job that was cancelled has failed.
    ProgressAndCompletion,
    /// It has cancelled the job, and waits for that to take effect.
    End,
}

/// What is done to a job that goes on after a cancel, a grace apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Force {
    /// Its plugin is told to drop it.
    Drop,
    /// Its generation is ended.
    Kill,
}

#[derive(Default)]
pub struct Run {
    /// Oldest first.
    watchers: Vec<(CallId, Interest)>,
    /// The clients that have followed it, themselves or through a command, oldest first.
    followers: VecDeque<Box<str>>,
    recent: VecDeque<Box<[u8]>>,
    recent_bytes: usize,
    consumed: Consumed,
    /// What comes next if it has been cancelled, and since when that has been so.
    cancel: Option<(Force, Time)>,
    began: Time,
    /// How long it had been running when this host learnt of it.
    earlier: Duration,
}

impl Run {
    pub fn of_age(earlier: Duration, now: Time) -> Self {
        Self { began: now, earlier, ..Self::default() }
    }

    /// A cancel that came while it was waiting counts from now.
    pub fn begin(&mut self, now: Time) {
        self.began = now;
        self.cancel.iter_mut().for_each(|(_, since)| *since = now);
    }

    pub fn age(&self, now: Time) -> Duration {
        now - self.began + self.earlier
    }

    pub fn watchers(&self) -> &[(CallId, Interest)] {
        &self.watchers
    }

    pub fn watch(&mut self, call: CallId, interest: Interest) {
        self.watchers.push((call, interest));
    }

    pub fn unwatch(&mut self, call: CallId) {
        self.watchers.retain(|(watcher, _)| *watcher != call);
    }

    pub fn add_follower(&mut self, client: &str) {
        if self.followers.len() == MOST_FOLLOWERS {
            self.followers.pop_front();
        }
        self.followers.push_back(client.into());
    }

    pub fn followers(&self) -> impl Iterator<Item = &str> {
        self.followers.iter().map(|client| &**client)
    }

    /// Oldest first.
    pub fn recent(&self) -> impl Iterator<Item = &[u8]> {
        self.recent.iter().map(|value| &**value)
    }

    pub fn remember(&mut self, value: &[u8]) {
        self.recent_bytes += value.len() + ENTRY_COST;
        self.recent.push_back(value.into());
        while self.recent_bytes > RECENT_BYTES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= oldest.len() + ENTRY_COST;
        }
    }

    /// A job gets its credit whoever is following, so that no follower can hold it up.
    pub fn consume(&mut self, size: usize) -> Option<Credit> {
        self.consumed.add(Lane::Progress, size)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some()
    }

    /// Returns whether this is the first cancel.
    pub fn cancel(&mut self, now: Time) -> bool {
        let is_first = self.cancel.is_none();
        self.cancel.get_or_insert((Force::Drop, now));
        is_first
    }

    pub fn take_force(&mut self, now: Time, grace: Duration) -> Option<Force> {
        let (force, _) = self.cancel.filter(|(_, since)| now - *since >= grace)?;
        self.cancel = Some((Force::Kill, now));
        Some(force)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_cancel_does_not_put_off_the_end() {
        let (mut run, at) = (Run::default(), |seconds| Time(Duration::from_secs(seconds)));
        assert_eq!([run.cancel(at(0)), run.cancel(at(4))], [true, false]);
        let forces = [4, 5, 9, 10].map(|seconds| run.take_force(at(seconds), at(5).0));
        assert_eq!(forces, [None, Some(Force::Drop), None, Some(Force::Kill)]);
    }

    #[test]
    fn only_the_latest_progress_is_kept() {
        let mut run = Run::default();
        (1..=3).for_each(|byte| run.remember(&vec![byte; RECENT_BYTES / 3]));
        assert_eq!(run.recent().map(|value| value[0]).collect::<Vec<_>>(), [2, 3]);
    }
}

//! Looking for the next message for a moment before going to sleep.
//!
//! Waking an idle core takes several times as long as a call does, and a call to a worker would do it four times.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Longer than a peer that was asleep takes to answer.
const LONGEST_POLL: Duration = Duration::from_micros(100);
/// Where messages are far apart, one wait in this many is spent polling.
const MOST_SKIPPED: u32 = 64;
/// If giving way takes this long, another program is keeping the core busy. A sleeper would be let in ahead of it.
const A_TIME_SLICE: Duration = Duration::from_millis(1);
const SKIPPED_ON_A_BUSY_CORE: u32 = 1024;

/// Decides, from how the last polls went, whether to poll.
#[derive(Default)]
pub struct Poller {
    backoff: u32,
    to_skip: u32,
}

impl Poller {
    /// At the start of a wait. `None` if this one is to be slept through.
    pub fn begin(&mut self) -> Option<Instant> {
        let is_skipped = self.to_skip > 0;
        self.to_skip = self.to_skip.saturating_sub(1);
        (!is_skipped).then(Instant::now)
    }

    /// Gives way, since the peer may be waiting for this very core. Returns whether to look again.
    pub fn go_on(&mut self, began: Instant) -> bool {
        std::thread::yield_now();
        self.has_time_left(began.elapsed())
    }

    fn has_time_left(&mut self, spent: Duration) -> bool {
        if spent > LONGEST_POLL {
            self.backoff = (2 * self.backoff).clamp(1, MOST_SKIPPED);
            self.to_skip = if spent > A_TIME_SLICE { SKIPPED_ON_A_BUSY_CORE } else { self.backoff };
        }
        spent <= LONGEST_POLL
    }

    pub fn found(&mut self) {
        self.backoff /= 2;
    }
}

/// Polling for the host's thread, which waits for all its sockets at once.
#[derive(Default)]
pub struct BusyPoll {
    has_read: AtomicBool,
    bell: Notify,
}

impl BusyPoll {
    /// A client or a plugin has sent something, so more may follow.
    pub fn renew(&self) {
        if !self.has_read.swap(true, Ordering::Relaxed) {
            self.bell.notify_one();
        }
    }

    /// The runtime looks at its sockets, without sleeping, whenever a task yields.
    pub async fn keep(&self) {
        let mut poller = Poller::default();
        loop {
            while !self.has_read.swap(false, Ordering::Relaxed) {
                self.bell.notified().await;
            }
            let Some(began) = poller.begin() else { continue };
            loop {
                tokio::task::yield_now().await;
                if self.has_read.load(Ordering::Relaxed) {
                    break poller.found();
                } else if !poller.go_on(began) {
                    break;
                }
            }
        }
    }
}

#[test]
fn polls_that_find_nothing_become_rare_and_ones_that_find_something_do_not() {
    let polls_among = |waits: u32, spent: Duration| {
        let mut poller = Poller::default();
        let mut polls = || poller.begin().map(|_| poller.has_time_left(spent).then(|| poller.found()));
        (0..waits).filter_map(|_| polls()).count()
    };
    assert_eq!(polls_among(6500, LONGEST_POLL / 2), 6500);
    assert!((100..110).contains(&polls_among(6500, 2 * LONGEST_POLL)));
    assert_eq!(polls_among(6500, 2 * A_TIME_SLICE), 7);
}

//! Running work whose time a repository or a model can blow up, such as a pattern that backtracks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(2);
const BASE_STACK: usize = 8 * 1024 * 1024;
/// A thread cannot be stopped, so no more are started for one kind of work while this many have overrun.
const MOST_OVERRUNS: usize = 4;

pub struct TimeLimit {
    overruns: AtomicUsize,
}

impl TimeLimit {
    pub const fn new() -> Self {
        Self { overruns: AtomicUsize::new(0) }
    }

    /// `None` if `work` panics, takes too long or cannot start.
    pub fn run<T: Send + 'static>(
        &'static self,
        extra_stack: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        if self.overruns.load(Ordering::Relaxed) >= MOST_OVERRUNS {
            return None;
        }
        let (sender, outcome) = mpsc::sync_channel(0);
        let report = move || {
            if sender.send(work()).is_err() {
                self.overruns.fetch_sub(1, Ordering::Relaxed);
            }
        };
        std::thread::Builder::new().stack_size(BASE_STACK + extra_stack).spawn(report).ok()?;
        let result = outcome.recv_timeout(TIME_LIMIT);
        if matches!(result, Err(RecvTimeoutError::Timeout)) {
            self.overruns.fetch_add(1, Ordering::Relaxed);
        }
        result.ok()
    }
}

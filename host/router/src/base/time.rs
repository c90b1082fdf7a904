//! Time, as the shell tells it.

use std::ops::{Add, Sub};
use std::time::Duration;

/// How finely time-outs are kept. One sweep costs less than a timer for every call.
pub const TICK: Duration = Duration::from_millis(50);

/// Why a schedule needs attention. A time is by the wall clock: a run that any host has made since then serves too.
#[derive(Clone, Copy)]
pub enum Occasion {
    Due(Duration),
    /// It has just loaded, and this is the last time that its pattern named.
    MaybeMissed(Duration),
    /// Its pattern is new, so nothing of it has been missed.
    Changed,
}

pub fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

/// How long the host has been running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Duration);

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

//! Time, as the shell tells it.

use std::ops::{Add, Sub};
use std::time::Duration;

/// How finely time-outs are kept. One sweep costs less than a timer for every call.
pub const TICK: Duration = Duration::from_millis(50);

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

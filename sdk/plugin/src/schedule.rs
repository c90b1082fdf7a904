//! When a schedule runs, and on which hosts.

use std::time::Duration;

use hotplate_protocol::link::{Schedule, When};

/// The period and options of [`Plugin::every`](crate::Plugin::every). Where none is needed, a `Duration` serves.
#[derive(Clone, Debug)]
#[must_use]
pub struct Every(pub(crate) Schedule);

impl Every {
    /// On each host.
    pub fn new(period: Duration) -> Self {
        Self(Schedule::new("", When::EveryMs(period.as_millis().try_into().unwrap_or(u64::MAX))))
    }

    /// Each run is made by one of the hosts on the data directory.
    pub fn shared(self) -> Self {
        Self(Schedule { shared: true, ..self.0 })
    }
}

impl From<Duration> for Every {
    fn from(period: Duration) -> Self {
        Self::new(period)
    }
}

/// The pattern and options of [`Plugin::cron`](crate::Plugin::cron). Where none is needed, a plain `&str` serves.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cron(pub(crate) Schedule);

impl Cron {
    /// In UTC, on each host.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self(Schedule::new("", When::Cron(pattern.into())))
    }

    /// Reads the pattern in a time zone, such as `Europe/Berlin`.
    pub fn tz(self, zone: impl Into<String>) -> Self {
        Self(Schedule { tz: Some(zone.into()), ..self.0 })
    }

    /// Runs once as the plugin loads, if a time has been missed while no host was running.
    pub fn catch_up(self) -> Self {
        Self(Schedule { catch_up: true, ..self.0 })
    }

    /// Each run is made by one of the hosts on the data directory.
    pub fn shared(self) -> Self {
        Self(Schedule { shared: true, ..self.0 })
    }
}

impl<Text: AsRef<str> + ?Sized> From<&Text> for Cron {
    fn from(pattern: &Text) -> Self {
        Self::new(pattern.as_ref())
    }
}

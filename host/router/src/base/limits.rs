//! The `[limits]` table. config/default.toml documents each one.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    #[serde(with = "size")]
    pub frame: usize,
    pub nesting: NonZeroUsize,
    #[serde(with = "size")]
    pub unauthenticated_input: usize,
    #[serde(with = "duration")]
    pub unauthenticated_time: Duration,
    pub auth_failures: NonZeroUsize,
    #[serde(with = "size")]
    pub webhook_body: usize,
    pub webhook_rate: NonZeroUsize,
    #[serde(with = "duration")]
    pub stalled_frame: Duration,
    pub calls_in_flight: NonZeroUsize,
    #[serde(with = "size")]
    pub client_output: usize,
    #[serde(with = "size")]
    pub all_clients: usize,
    pub connections: NonZeroUsize,
    #[serde(with = "duration")]
    pub call_timeout: Duration,
    pub call_depth: NonZeroUsize,
    #[serde(with = "size")]
    pub event_ring: usize,
    #[serde(with = "size")]
    pub plugin_queue: usize,
    #[serde(with = "size")]
    pub plugin_memory: usize,
    #[serde(with = "duration")]
    pub plugin_start: Duration,
    #[serde(with = "duration")]
    pub plugin_unresponsive: Duration,
    #[serde(with = "duration")]
    pub plugin_idle: Duration,
    pub draining_generations: NonZeroUsize,
    #[serde(with = "duration")]
    pub job_grace: Duration,
    #[serde(with = "duration")]
    pub shutdown: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        const MIB: usize = 1024 * 1024;
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            frame: 32 * MIB,
            nesting: count(128),
            unauthenticated_input: 16 * 1024,
            unauthenticated_time: Duration::from_secs(5),
            auth_failures: count(20),
            webhook_body: MIB,
            webhook_rate: count(600),
            stalled_frame: Duration::from_secs(30),
            calls_in_flight: count(1024),
            client_output: 64 * MIB,
            all_clients: 512 * MIB,
            connections: count(10_000),
            call_timeout: Duration::from_secs(30),
            call_depth: count(16),
            event_ring: 16 * MIB,
            plugin_queue: 128 * MIB,
            plugin_memory: 64 * MIB,
            plugin_start: Duration::from_secs(10),
            plugin_unresponsive: Duration::from_secs(10),
            plugin_idle: Duration::from_secs(10),
            draining_generations: count(16),
            job_grace: Duration::from_secs(5),
            shutdown: Duration::from_secs(5),
        }
    }
}

/// A number of bytes, or text such as "32 MiB".
mod size {
    use serde::de::{Deserialize, Deserializer, Error};

    pub fn serialize<S: serde::Serializer>(bytes: &usize, serializer: S) -> Result<S::Ok, S::Error> {
        // Not `ByteSize`'s own text, which rounds.
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| bytes.is_multiple_of(*size)).unwrap_or((1, "B"));
        serializer.collect_str(&format_args!("{} {unit}", bytes / size))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        let size = bytesize::ByteSize::deserialize(deserializer).ok();
        let bytes = size.and_then(|size| usize::try_from(size.as_u64()).ok()).filter(|&bytes| bytes > 0);
        bytes.ok_or_else(|| Error::custom(r#"expected a size above zero, such as "32 MiB" or 4096"#))
    }
}

/// Text such as "30s".
mod duration {
    use std::time::Duration;

    pub use humantime_serde::serialize;
    use serde::de::{Deserializer, Error};

    /// Keeps arithmetic on instants far from overflow.
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let duration = humantime_serde::deserialize::<Duration, _>(deserializer).ok();
        let duration = duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST);
        duration.ok_or_else(|| {
            Error::custom(r#"expected a time above zero and up to a year, such as "30s" or "500ms""#)
        })
    }
}

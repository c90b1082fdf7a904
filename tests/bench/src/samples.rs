//! Summing up repeated measurements.

use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Samples(pub Vec<Duration>);

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        match (sorted.get(sorted.len() / 2), sorted.last()) {
            (Some(median), Some(worst)) => {
                write!(formatter, "median {median:.0?}, worst {worst:.0?} of {}", sorted.len())
            }
            _ => formatter.write_str("nothing was measured"),
        }
    }
}

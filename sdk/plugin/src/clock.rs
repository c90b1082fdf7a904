//! The host's time, which a test can move.

use std::time::{Duration, SystemTime};

use crate::context::Context;

/// The clock may jump, as when the machine wakes, and nothing says so.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

impl Context {
    /// The system's time, plus however far a test has advanced its host.
    pub fn now(&self) -> SystemTime {
        SystemTime::now() + *self.host.clock_ahead.borrow()
    }

    /// Completes once [`Context::now`] has reached `time`.
    pub async fn sleep_until(&self, time: SystemTime) {
        let mut moves = self.host.clock_ahead.subscribe();
        while let Ok(left) = time.duration_since(self.now()) {
            let _ = tokio::time::timeout(left.min(LONGEST_SLEEP), moves.changed()).await;
        }
    }
}

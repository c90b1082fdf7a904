//! Giving the memory of a busy spell back to the system.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::upkeep::Chore;

/// By when the store has let its cache go.
const LONG_QUIET: u32 = 3;
/// Of processor time, in one round of a worker.
const LITTLE_WORK: Duration = Duration::from_millis(50);

/// A chore that frees memory in the first round in which nothing has happened, and again after a long quiet.
pub fn trim_when_quiet() -> Chore {
    let mut last_seen = None;
    let mut quiet_rounds = 0u32;
    Box::new(move |router| {
        let activity = router.read(|router| router.activity());
        let is_quiet = last_seen.replace(activity) == Some(activity);
        quiet_rounds = if is_quiet { quiet_rounds.saturating_add(1) } else { 0 };
        if quiet_rounds == 1 || quiet_rounds == LONG_QUIET {
            trim();
        }
    })
}

/// For a worker, which has no router to ask: frees memory in a round of little work, if there has been work since it last did.
pub fn trim_after_work() -> impl FnMut() {
    let (mut at_last_round, mut at_last_trim) = (Duration::ZERO, Duration::ZERO);
    move || {
        let used = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        if used < std::mem::replace(&mut at_last_round, used) + LITTLE_WORK
            && used > at_last_trim + LITTLE_WORK
        {
            at_last_trim = used;
            trim();
        }
    }
}

/// By itself, glibc gives back only the top of its heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn trim() {
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}

//! Giving the memory of a busy spell back to the system.

use crate::upkeep::Chore;

/// Five seconds, by when the store has let its cache go.
const LONG_QUIET: u32 = 20;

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

/// By itself, glibc gives back only the top of its heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn trim() {
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}

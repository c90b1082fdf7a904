//! Giving the memory of a busy spell back to the system.

use crate::code_pages;
use crate::upkeep::Chore;

/// Five seconds. Getting the code back costs a call about a millisecond, which one in a series should not pay.
const LONG_QUIET: u32 = 20;

/// A chore that frees memory in the first round in which nothing has happened, and code after the start or a long quiet.
pub fn trim_when_quiet() -> Chore {
    let (mut last_seen, mut quiet_rounds, mut has_just_started) = (None, 0u32, true);
    Box::new(move |router| {
        let activity = router.read(|router| router.activity());
        let is_quiet = last_seen.replace(activity) == Some(activity);
        quiet_rounds = if is_quiet { quiet_rounds.saturating_add(1) } else { 0 };
        // The store has let its cache go by the second time.
        if quiet_rounds == 1 || quiet_rounds == LONG_QUIET {
            trim();
        }
        if quiet_rounds == LONG_QUIET || (is_quiet && std::mem::take(&mut has_just_started)) {
            code_pages::unmap();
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

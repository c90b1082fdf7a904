//! Giving the memory of a busy spell back to the system.

use crate::upkeep::Chore;

/// A chore that acts once, in the first round in which nothing has happened.
pub fn trim_when_quiet() -> Chore {
    let (mut last_seen, mut trimmed_at) = (None, None);
    Box::new(move |router| {
        let activity = router.read(|router| router.activity());
        if last_seen.replace(activity) == Some(activity) && trimmed_at.replace(activity) != Some(activity) {
            trim();
        }
    })
}

/// By itself, glibc gives back only the top of its heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn trim() {
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim() {}

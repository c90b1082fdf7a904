//! Work that may wait for a file system, which the host's thread must never do.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Fails if the system has no thread to give, where tokio would panic.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let spawned = catch_unwind(AssertUnwindSafe(|| tokio::task::spawn_blocking(work)));
    Ok(spawned.map_err(|_| io::Error::other("no thread can be started"))?.await?)
}

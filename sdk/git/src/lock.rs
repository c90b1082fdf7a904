//! Keeping other calls and other hosts away.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hotplate_sdk::prelude::*;

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// It is held until its last clone is dropped.
#[derive(Clone)]
pub struct Lock {
    _file: Arc<Locked>,
}

impl Lock {
    /// On a file, which is made if need be. It does not wait if that is free.
    pub async fn on(path: &Path) -> Result<Self> {
        Self::take(path, File::options().append(true).create(true).open(path), File::try_lock).await
    }

    /// On a file or directory that exists, which others may lock in this way too.
    pub async fn shared_on(path: &Path) -> Result<Self> {
        Self::take(path, File::open(path), File::try_lock_shared).await
    }

    async fn take(
        path: &Path,
        file: std::io::Result<File>,
        attempt: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let failed = |error| Error::failed(format_args!("cannot lock {}: {error}", path.display()));
        let file = file.map_err(failed)?;
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Self { _file: Arc::new(Locked(file)) }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }
}

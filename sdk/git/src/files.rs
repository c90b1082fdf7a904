//! The files that a merge would write, and keeping others away meanwhile.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use hotplate_sdk::prelude::*;

use crate::run::path_of;
use crate::trees::{Difference, names};

pub struct Lock(File);

impl Lock {
    pub async fn on(path: &Path) -> Result<Self> {
        let failed = |error| Error::failed(format_args!("cannot lock {}: {error}", path.display()));
        let file = File::options().append(true).create(true).open(path).map_err(failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub fn is_file_within(top: &Path, path: &Path) -> bool {
    let is_directory = |path: &Path| top.join(path).symlink_metadata().map(|found| found.is_dir());
    is_directory(path).is_ok_and(|is| !is)
        && path.ancestors().skip(1).all(|above| is_directory(above).unwrap_or(false))
}

/// Whether adding a file would destroy one that the merge does not know of. Git spares untracked files, but not
/// ignored ones.
fn is_blocked(top: &Path, path: &Path, deleted: &BTreeSet<&Path>) -> bool {
    if path.ancestors().any(|above| is_file_within(top, above)) {
        return !path.ancestors().any(|above| deleted.contains(above));
    }
    let mut below = top.join(path).read_dir().into_iter().flatten().flatten();
    below.any(|entry| is_blocked(top, &path.join(entry.file_name()), deleted))
}

/// The paths at which `changes` would destroy a file below `top` that is in neither of their trees.
pub fn overwritten_by(changes: &[Difference], top: &Path) -> Vec<String> {
    let deleted =
        changes.iter().filter(|change| change.is_deleted).map(|change| path_of(&change.path)).collect();
    names(changes.iter().filter(|change| change.is_added && is_blocked(top, path_of(&change.path), &deleted)))
}

//! A log that the hosts on one data directory share. Once it is full it becomes `NAME.1`, in place of the one before.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Whether `path` still leads to `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()) == identity(path.metadata())
}

/// The file to write to from now on, if `file` is full or has been deleted.
pub fn successor(file: &File, path: &Path, largest: u64) -> io::Result<Option<File>> {
    let found = file.metadata()?;
    if !found.is_file() || (found.len() < largest && found.nlink() > 0) {
        return Ok(None);
    }
    // Hosts take turns, or the second would set aside the empty file that the first has just made.
    file.lock()?;
    let set_aside = if is_at(file, path) {
        path.canonicalize().and_then(|real| fs::rename(&real, real.with_added_extension("1")))
    } else {
        Ok(())
    };
    file.unlock()?;
    match set_aside.and_then(|()| open(path)) {
        // It must not fill the disk just because it cannot be replaced.
        Err(_) if found.len() >= largest => file.set_len(0).map(|()| None),
        opened => opened.map(Some),
    }
}

//! `host.log`, which the hosts that run in the background on one data directory share.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// At this size the log becomes `host.log.1`, in place of the one before.
const LARGEST: u64 = 10 << 20;

pub fn path_in(data_dir: &Path) -> PathBuf {
    data_dir.join("host.log")
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Whether `path` still leads to `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()) == identity(path.metadata())
}

/// The file to write to from now on, if `file` is full or has been deleted.
pub fn successor(file: &File, path: &Path) -> io::Result<Option<File>> {
    let found = file.metadata()?;
    if !found.is_file() || (found.len() < LARGEST && found.nlink() > 0) {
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
        Err(_) if found.len() >= LARGEST => file.set_len(0).map(|()| None),
        opened => opened.map(Some),
    }
}

//! Refusing code that someone else could have put there.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{getegid, geteuid};

/// Why another user could replace the build at `path`: through itself, its directory, or the directory
/// that a symlink leads to.
pub fn open_to_others(path: &Path) -> Option<String> {
    // A name that is no symlink is in the directory that the rest of its path leads to.
    if let Some((directory, name)) = path.parent().filter(|_| path.is_absolute()).zip(path.file_name())
        && let own = directory.join(name).symlink_metadata().ok()?
        && !own.is_symlink()
    {
        return not_private(path, &own).or_else(|| not_private(directory, &directory.metadata().ok()?));
    }
    let real = path.canonicalize().ok()?;
    let mut places = [Some(&*real), real.parent(), path.parent()].into_iter().flatten();
    places.find_map(|file| not_private(file, &file.metadata().ok()?))
}

pub fn not_private(file: &Path, metadata: &Metadata) -> Option<String> {
    let (user, shown) = (geteuid().as_raw(), file.display());
    // Where each user has a group of their own, it has the user's number, and a umask of 002 is usual.
    let is_own_group = || metadata.gid() == getegid().as_raw() && metadata.gid() == user;
    if ![user, 0].contains(&metadata.uid()) {
        Some(format!("{shown} belongs to another user; it must be yours or root's"))
    } else if metadata.mode() & 0o002 != 0 || (metadata.mode() & 0o020 != 0 && !is_own_group()) {
        Some(format!("other users can write to {shown}; take that away with `chmod go-w`"))
    } else {
        None
    }
}

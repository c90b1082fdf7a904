//! Replacing files, each in one step, and only while they are what they are expected to be.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;

use hotplate_sdk::prelude::*;

use crate::files::{has_real_parents, is_file_within};

/// Beside the file that it is about to replace, since a rename cannot cross file systems.
const INCOMING: &str = ".hotplate-incoming";

/// Copies a file with its permissions, or a symlink, to a place that is free.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    if !found.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut copied = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    io::copy(&mut File::open(from)?, &mut copied)?;
    // Some file systems have no permissions to set.
    let _ = copied.set_permissions(found.permissions());
    Ok(())
}

fn is_same_file(one: &Path, other: &Path) -> io::Result<bool> {
    let (first, second) = (one.symlink_metadata()?, other.symlink_metadata()?);
    if first.is_symlink() && second.is_symlink() {
        return Ok(one.read_link()? == other.read_link()?);
    }
    if !first.is_file() || !second.is_file() || first.len() != second.len() {
        return Ok(false);
    }
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

/// Whether two directories differ in the file that they have at `path`, if any.
pub fn differs(one: &Path, other: &Path, path: &Path) -> bool {
    match (is_file_within(one, path), is_file_within(other, path)) {
        (true, true) => !is_same_file(&one.join(path), &other.join(path)).unwrap_or(false),
        (in_one, in_other) => in_one != in_other,
    }
}

/// Tells a file from any that later takes its place. It is empty if there is none.
pub fn identity_of(file: &Path) -> String {
    let found = file.symlink_metadata().ok().filter(|found| !found.is_dir());
    found.map(|found| format!("{} {}.{}", found.ino(), found.mtime(), found.mtime_nsec())).unwrap_or_default()
}

/// Is given each path, and the identity of what is about to be there.
pub type BeforeEach<'a> = &'a dyn Fn(&Path, &str) -> io::Result<()>;

/// Deletes the copies that a killed [`replace_all`] has left beside `paths`.
pub fn remove_leftovers(top: &Path, paths: &[&Path]) -> io::Result<()> {
    for parent in BTreeSet::from_iter(paths.iter().filter_map(|path| path.parent())) {
        if is_file_within(top, &parent.join(INCOMING)) {
            fs::remove_file(top.join(parent).join(INCOMING))?;
        }
    }
    Ok(())
}

/// Makes each of `paths` in `top` what it is in `wanted`, if it is what it is in `expected`. Returns those that were not.
pub fn replace_all(
    top: &Path,
    paths: &[&Path],
    expected: &Path,
    wanted: &Path,
    before_each: BeforeEach<'_>,
) -> Result<Vec<String>> {
    remove_leftovers(top, paths)?;
    let (written, deleted): (Vec<&Path>, Vec<&Path>) =
        paths.iter().partition(|path| is_file_within(wanted, path));
    let mut unexpected = Vec::new();
    // Deletions first, since a file may take the place of a directory, or the other way round.
    for path in deleted.iter().chain(&written) {
        let is_done = !differs(top, expected, path)
            && replace(top, path, wanted, before_each)
                .map_err(|error| Error::failed(format_args!("cannot write {}: {error}", path.display())))?;
        unexpected.extend((!is_done).then(|| path.display().to_string()));
    }
    for path in deleted {
        let mut above = path.ancestors().skip(1).filter(|above| *above != "");
        above.all(|above| has_real_parents(top, above) && fs::remove_dir(top.join(above)).is_ok());
    }
    Ok(unexpected)
}

/// Returns false if other files are in the way.
fn replace(top: &Path, path: &Path, wanted: &Path, before_each: BeforeEach<'_>) -> io::Result<bool> {
    let file = top.join(path);
    if !is_file_within(wanted, path) {
        before_each(path, "")?;
        return if is_file_within(top, path) { fs::remove_file(file).map(|()| true) } else { Ok(true) };
    }
    if !differs(top, wanted, path) {
        let (found, permissions) =
            (file.symlink_metadata()?, wanted.join(path).symlink_metadata()?.permissions());
        if found.is_file() && found.permissions() != permissions {
            fs::set_permissions(file, permissions)?;
        }
        return Ok(true);
    }
    if path.ancestors().skip(1).any(|above| is_file_within(top, above)) || !remove_if_empty(&file) {
        return Ok(false);
    }
    fs::create_dir_all(file.parent().unwrap_or(top))?;
    let incoming = file.with_file_name(INCOMING);
    copy(&wanted.join(path), &incoming)?;
    before_each(path, &identity_of(&incoming))?;
    fs::rename(incoming, file).map(|()| true)
}

/// Removes a directory that holds nothing but directories. Returns whether no directory is there now.
fn remove_if_empty(path: &Path) -> bool {
    !path.symlink_metadata().is_ok_and(|found| found.is_dir())
        || (path.read_dir().into_iter().flatten().flatten().all(|entry| remove_if_empty(&entry.path()))
            && fs::remove_dir(path).is_ok())
}

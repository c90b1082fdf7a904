//! A consistent copy of the data directory, whatever its hosts are doing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::format::{self, OpenError};

/// It holds each plugin's own directory.
const PLUGIN_FILES: &str = "files";

/// The store appears at `destination` only once the copy is whole.
pub fn back_up(data_dir: &Path, destination: &Path) -> Result<(), String> {
    copy_data(data_dir, destination)
        .map_err(|error| format!("cannot copy {} to {}: {error}", data_dir.display(), destination.display()))
}

fn copy_data(data_dir: &Path, destination: &Path) -> Result<(), OpenError> {
    let (store, destination) = (data_dir.join(format::FILE), std::path::absolute(destination)?);
    if !store.exists() {
        return Err("there is no store in it".into());
    }
    format::check_length(&store)?;
    if destination.symlink_metadata().is_ok()
        && destination.read_dir().map_or(true, |mut entries| entries.next().is_some())
    {
        return Err("something is there already; name a new or an empty directory".into());
    }
    let destination = destination.canonicalize().unwrap_or(destination);
    if crate::config::real_path(&destination).starts_with(crate::config::real_path(data_dir)) {
        return Err("the copy cannot lie inside what it copies".into());
    }
    // A directory that is there may be a mount, in a place where this user cannot write.
    let is_there = destination.exists();
    let parent = destination.parent().filter(|_| !is_there).unwrap_or(&destination);
    fs::create_dir_all(parent)?;
    let private = fs::Permissions::from_mode(0o700);
    let staged = tempfile::Builder::new().prefix(".backup-").permissions(private).tempdir_in(parent)?;
    // A plugin waits for this lock before it deletes files that the store no longer refers to.
    fs::create_dir_all(data_dir.join(PLUGIN_FILES))?;
    let plugin_files = File::open(data_dir.join(PLUGIN_FILES))?;
    plugin_files.lock()?;
    // The store first: files that are newer than it have all that it refers to.
    copy_store(&store, &staged.path().join(format::FILE))?;
    for entry in fs::read_dir(data_dir)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        // A running host's own files, and its copies of plugins, are of no use to another.
        if name != "hosts"
            && name != crate::loader::SERVED
            && name != crate::loader::MANIFESTS
            && !name.to_string_lossy().starts_with(format::FILE)
        {
            // Part of the data may have been moved to another disk, with a link left behind.
            let real = path.canonicalize().unwrap_or(path);
            if destination.starts_with(&real) {
                return Err("the copy cannot lie inside what it copies".into());
            }
            copy_named(&real, &staged.path().join(name))?;
        }
    }
    File::open(staged.path())?.sync_all()?;
    if is_there {
        move_up(staged.path(), &destination)?
    } else {
        fs::rename(staged.path(), &destination)?
    }
    Ok(File::open(parent)?.sync_all()?)
}

/// The store goes last, since a directory without one is no copy.
fn move_up(staged: &Path, destination: &Path) -> io::Result<()> {
    let _ = fs::set_permissions(destination, fs::Permissions::from_mode(0o700));
    let mut names =
        fs::read_dir(staged)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| name == format::FILE);
    names.iter().try_for_each(|name| fs::rename(staged.join(name), destination.join(name)))
}

fn copy_store(store: &Path, copy: &Path) -> Result<(), OpenError> {
    let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.execute("VACUUM INTO ?", [copy.to_str().ok_or("the path is not UTF-8")?])?;
    fs::set_permissions(copy, fs::Permissions::from_mode(0o600))?;
    // The hosts that run these jobs will never write to the copy.
    Connection::open(copy)?.execute("DELETE FROM job_owners", [])?;
    Ok(File::open(copy)?.sync_all()?)
}

fn copy_entries(from: &Path, to: &Path) -> io::Result<()> {
    // A plugin holds this while it changes the directory.
    let lock = Some(from.join("lock")).filter(|lock| lock.is_file()).map(File::open).transpose()?;
    lock.iter().try_for_each(File::lock)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        copy_named(&from.join(&name), &to.join(&name))?;
    }
    File::open(to)?.sync_all()
}

/// An error names the entry.
fn copy_named(from: &Path, to: &Path) -> io::Result<()> {
    match copy_entry(from, to) {
        // It has been deleted since it was listed.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        copied => copied.map_err(|error| {
            io::Error::other(format!("{}: {error}", to.file_name().unwrap_or_default().display()))
        }),
    }
}

fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        symlink(from.read_link()?, to)
    } else if found.is_dir() {
        fs::create_dir(to)?;
        copy_entries(from, to)?;
        fs::set_permissions(to, found.permissions())
    } else if found.is_file() {
        fs::copy(from, to)?;
        let copy = File::open(to)?;
        copy.set_modified(found.modified()?).and_then(|()| copy.sync_all())
    } else {
        Ok(())
    }
}

//! A consistent copy of the data directory, whatever its hosts are doing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::format::{self, OpenError};

/// The copy appears at `destination` whole, or not at all.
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
    if destination
        .ancestors()
        .find_map(|above| above.canonicalize().ok())
        .is_some_and(|above| data_dir.canonicalize().is_ok_and(|own| above.starts_with(own)))
    {
        return Err("the copy cannot lie inside what it copies".into());
    }
    let parent = destination.parent().unwrap_or(&destination);
    fs::create_dir_all(parent)?;
    let private = fs::Permissions::from_mode(0o700);
    let staged = tempfile::Builder::new().prefix(".backup-").permissions(private).tempdir_in(parent)?;
    // The store first: files that are newer than it have all that it refers to.
    copy_store(&store, &staged.path().join(format::FILE))?;
    // A running host's own files are of no use to another.
    copy_entries(data_dir, staged.path(), &|name| name == "hosts" || name.starts_with(format::FILE))?;
    fs::rename(staged.path(), &destination)?;
    Ok(File::open(parent)?.sync_all()?)
}

fn copy_store(store: &Path, copy: &Path) -> Result<(), OpenError> {
    let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.execute("VACUUM INTO ?", [copy.to_str().ok_or("the path is not UTF-8")?])?;
    fs::set_permissions(copy, fs::Permissions::from_mode(0o600))?;
    Ok(File::open(copy)?.sync_all()?)
}

fn copy_entries(from: &Path, to: &Path, is_skipped: &dyn Fn(&str) -> bool) -> io::Result<()> {
    // A plugin holds this while it changes the directory.
    let lock = Some(from.join("lock")).filter(|lock| lock.is_file()).map(File::open).transpose()?;
    lock.iter().try_for_each(File::lock)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if !is_skipped(&name.to_string_lossy()) {
            match copy_entry(&from.join(&name), &to.join(&name)) {
                // It has been deleted since it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                copied => copied.map_err(|error| io::Error::other(format!("{}: {error}", name.display())))?,
            }
        }
    }
    File::open(to)?.sync_all()
}

fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        symlink(from.read_link()?, to)
    } else if found.is_dir() {
        fs::create_dir(to)?;
        copy_entries(from, to, &|_| false)?;
        fs::set_permissions(to, found.permissions())
    } else if found.is_file() {
        fs::copy(from, to)?;
        let copy = File::open(to)?;
        copy.set_modified(found.modified()?).and_then(|()| copy.sync_all())
    } else {
        Ok(())
    }
}

//! Deleting a worktree's files. They are first moved aside in one step, so that a part of them is never taken for its work.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;

use crate::repository::Repository;

const PREFIX: &str = ".removed-";

/// Returns where `path` is now, unless it had gone already.
pub fn put(path: &Path) -> Result<Option<PathBuf>> {
    let aside = path.with_file_name(format!("{PREFIX}{}", uuid::Uuid::new_v4().simple()));
    match fs::rename(path, &aside) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::failed(format_args!("cannot delete {}: {error}", path.display()))),
        Ok(()) => Ok(Some(aside)),
    }
}

pub async fn delete(path: PathBuf) -> io::Result<()> {
    tokio::task::spawn_blocking(move || fs::remove_dir_all(&path).or_else(|_| delete_read_only(&path)))
        .await?
}

/// Goes on past what it cannot delete, so that little is left.
fn delete_read_only(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
    let outcomes: Vec<_> = path.read_dir()?.map(|entry| delete_read_only(&entry?.path())).collect();
    outcomes.into_iter().collect::<io::Result<()>>().and_then(|()| fs::remove_dir(path))
}

/// Of what earlier removals have left.
pub async fn empty(repository: &Repository) {
    let entries: Vec<_> = repository.container().read_dir().into_iter().flatten().flatten().collect();
    for entry in entries.iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        let _ = delete(entry.path()).await;
    }
}

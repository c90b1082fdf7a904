//! The repository that a call is about, and where its worktrees are.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hotplate_sdk::prelude::*;

use crate::git::Git;
use crate::record::Record;

/// Inside the repository, so that whoever may work in that may work in its worktrees.
pub const CONTAINER: &str = ".hotplate-worktrees";

pub struct Repository {
    /// At its top.
    pub context: Context,
    pub git: Git,
    common_dir: PathBuf,
}

pub struct Lock(File);

impl Lock {
    async fn on(path: &Path) -> Result<Self> {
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

impl Repository {
    /// From one of its worktrees too.
    pub async fn around(context: &Context) -> Result<Self> {
        let directory = context.caller().directory_str();
        let top = match directory.rsplit_once(&format!("/{CONTAINER}/")) {
            Some((top, _)) => format!("{top}/"),
            None => Git::new(context).line(&["rev-parse", "--show-toplevel"]).await.map_err(|error| {
                Error::invalid(
                    "directory",
                    format_args!("cannot find a git checkout at {directory}: {error}"),
                )
            })?,
        };
        let context = context.enter(&top).await?;
        let (git, top) = (Git::new(&context), context.caller().directory());
        let common_dir = top.join(git.line(&["rev-parse", "--git-common-dir"]).await?);
        if top.join(CONTAINER).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            return Err(Error::failed(format_args!(
                "{CONTAINER} in {} must be a plain directory",
                top.display()
            )));
        }
        Ok(Self { context, git, common_dir })
    }

    pub fn top(&self) -> &Path {
        self.context.caller().directory()
    }

    /// Keeps other calls, and other hosts, from changing its worktrees.
    pub async fn lock(&self) -> Result<Lock> {
        Lock::on(&self.common_dir.join("hotplate.lock")).await
    }

    pub async fn lock_setup_of(&self, record: &Record) -> Result<Lock> {
        Lock::on(&self.git_dir_of(record)?.join("hotplate-setup.lock")).await
    }

    /// Where git keeps a worktree's `HEAD` and index.
    pub fn git_dir_of(&self, record: &Record) -> Result<PathBuf> {
        let path = Path::new(&record.worktree.path);
        let is_its = |git_dir: &PathBuf| {
            let link = fs::read_to_string(git_dir.join("gitdir"))
                .map(|link| git_dir.join(link.trim_end_matches('\n')));
            // It may be relative, and may lead nowhere.
            let resolved = |link: &Path| {
                Some(link.parent()?.parent()?.canonicalize().ok()?.join(link.parent()?.file_name()?))
            };
            link.is_ok_and(|link| link.parent() == Some(path) || resolved(&link).as_deref() == Some(path))
        };
        let mut all = fs::read_dir(self.common_dir.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        all.find(is_its).ok_or_else(|| {
            Error::failed(format_args!(
                "git no longer knows the worktree at {}; only removing it by force is left",
                path.display()
            ))
        })
    }

    pub fn is_locked(&self, record: &Record) -> bool {
        self.git_dir_of(record).is_ok_and(|git_dir| git_dir.join("locked").exists())
    }

    /// Whether a worktree has been deleted by hand. One that is locked is only away, as on a disk that is unplugged.
    pub fn has_lost(&self, record: &Record) -> bool {
        let found = Path::new(&record.worktree.path).symlink_metadata();
        found.is_err_and(|error| error.kind() == ErrorKind::NotFound) && !self.is_locked(record)
    }

    /// It ignores itself, so that none of the repository's own files has to change. `git clean -x` undoes that.
    pub fn prepare_container(&self) -> Result<()> {
        let container = self.top().join(CONTAINER);
        let written = fs::create_dir_all(&container)
            .and_then(|()| File::create_new(container.join(".gitignore"))?.write_all(b"*\n"));
        match written {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(Error::failed(format_args!("cannot make {}: {error}", container.display())))
            }
            _ => Ok(()),
        }
    }

    pub fn git_in(&self, record: &Record) -> Result<Git> {
        Ok(self.git.in_worktree(&record.worktree.path, &self.git_dir_of(record)?))
    }
}

//! The repository that a call is about, and where its worktrees are.

use std::fs::{self, File, TryLockError};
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

/// Keeps other calls, and other hosts, from changing a repository's worktrees.
pub struct Lock(File);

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

    pub async fn lock(&self) -> Result<Lock> {
        let path = self.common_dir.join("hotplate.lock");
        let failed = |error| Error::failed(format_args!("cannot lock {}: {error}", path.display()));
        let file = File::options().append(true).create(true).open(&path).map_err(failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }

    /// Where git keeps a worktree's `HEAD` and index.
    pub fn git_dir_of(&self, record: &Record) -> Result<PathBuf> {
        let path = Path::new(&record.worktree.path);
        let is_its = |git_dir: &PathBuf| {
            let link = fs::read_to_string(git_dir.join("gitdir"))
                .map(|link| git_dir.join(link.trim_end_matches('\n')));
            link.is_ok_and(|link| {
                link.parent().and_then(|found| found.canonicalize().ok()).as_deref() == Some(path)
            })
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

    pub fn git_in(&self, record: &Record) -> Result<Git> {
        Ok(self.git.in_worktree(&record.worktree.path, &self.git_dir_of(record)?))
    }
}

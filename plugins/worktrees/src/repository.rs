//! The repository that a call is about, and where its worktrees are.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use hotplate_git::{Git, Lock};
use hotplate_sdk::prelude::*;

use crate::record::Record;

/// Inside the repository, so that whoever may work in that may work in its worktrees.
const CONTAINER: &str = ".hotplate-worktrees";
/// With the first, none of the repository's own files has to change. At the second git stops, and says this, where it would
/// otherwise go up from a worktree that has lost its own `.git` and act on the repository's checkout.
const CONTAINER_FILES: [(&str, &str); 2] = [
    (".gitignore", "*\n"),
    (".git", "gitdir: (this worktree has lost its .git, which `hotplate worktree list` restores)\n"),
];

pub struct Repository {
    /// At its top.
    pub context: Context,
    pub git: Git,
    common_dir: PathBuf,
}

impl Repository {
    /// From one of its worktrees too.
    pub async fn around(context: &Context) -> Result<Self> {
        let directory = context.caller().directory_str();
        let top = match format!("{directory}/").rsplit_once(&format!("/{CONTAINER}/")) {
            Some((top, _)) => format!("{top}/"),
            None => Git::new(context).line(&["rev-parse", "--show-toplevel"]).await.map_err(|error| {
                Error::invalid(
                    "directory",
                    format_args!("cannot find a git checkout at {directory}: {error}"),
                )
            })?,
        };
        let context = context.enter(&top).await?;
        let (git, top) = (Git::new(&context).without_named_programs().await?, context.caller().directory());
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

    pub fn container(&self) -> PathBuf {
        self.top().join(CONTAINER)
    }

    pub fn path_for(&self, name: &str) -> String {
        self.container().join(name).display().to_string()
    }

    /// Keeps other calls, and other hosts, from changing its worktrees.
    pub async fn lock(&self) -> Result<Lock> {
        Lock::on(&self.common_dir.join("hotplate.lock")).await
    }

    pub async fn lock_setup_of(&self, record: &Record) -> Result<Lock> {
        Lock::on(&self.git_dir_of(record)?.join("hotplate-setup.lock")).await
    }

    pub fn git_dir_of(&self, record: &Record) -> Result<PathBuf> {
        self.git_dir_at(record.worktree.path.as_ref())
    }

    /// Where git keeps a worktree's `HEAD` and index. Git itself would say only by reading the worktree's `.git`.
    pub fn git_dir_at(&self, path: &Path) -> Result<PathBuf> {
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

    /// The name by which the repository knows a worktree's `HEAD`.
    pub fn head_of(&self, record: &Record) -> Option<String> {
        Some(format!("worktrees/{}/HEAD", self.git_dir_of(record).ok()?.file_name()?.to_str()?))
    }

    pub fn is_locked(&self, record: &Record) -> bool {
        self.git_dir_of(record).is_ok_and(|git_dir| git_dir.join("locked").exists())
    }

    pub fn check_whole(&self, record: &Record) -> Result<()> {
        // Git locks one until its files are all there.
        if !record.worktree.ready && (self.git_dir_of(record).is_err() || self.is_locked(record)) {
            let name = &record.worktree.name;
            let problem = format!("the worktree `{name}` was never checked out whole; remove it by force");
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        Ok(())
    }

    /// Whether a worktree has been deleted by hand. One that is locked is only away, as on a disk that is unplugged.
    pub fn has_lost(&self, record: &Record) -> bool {
        let found = Path::new(&record.worktree.path).symlink_metadata();
        found.is_err_and(|error| error.kind() == ErrorKind::NotFound) && !self.is_locked(record)
    }

    /// `git clean -x` undoes this.
    pub fn prepare_container(&self) -> Result<()> {
        let container = self.container();
        for (name, content) in CONTAINER_FILES {
            let written = fs::create_dir_all(&container)
                .and_then(|()| File::create_new(container.join(name))?.write_all(content.as_bytes()));
            if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::AlreadyExists) {
                return Err(Error::failed(format_args!("cannot make {}: {error}", container.display())));
            }
        }
        Ok(())
    }

    pub fn git_in(&self, record: &Record) -> Result<Git> {
        Ok(self.git.in_worktree(&record.worktree.path, &self.git_dir_of(record)?, &self.common_dir))
    }
}

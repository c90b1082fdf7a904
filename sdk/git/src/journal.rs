//! Changing a checkout's files so that a failure or a crash halfway can be taken back.
//!
//! A journal is a directory with a copy of each file as it was, in `old`, and as it is to be, in `new`. Its list of paths is
//! written last. Only then is the checkout touched, one rename for each file.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hotplate_sdk::prelude::*;

use crate::files::is_file_within;
use crate::lock::Lock;
use crate::replacing::{copy, differs, identity_of, remove_leftovers, replace_all};
use crate::run::{Git, fields, joined, listed, path_of, shown};
use crate::trees::Difference;

/// Each path, and the length of its old copy. The number is the journal's format.
const PATHS: &str = "paths-1";
/// Each path that has been replaced, and the identity of the file that was put there.
const WRITTEN: &str = "written";

#[derive(Clone)]
pub struct Journal {
    path: PathBuf,
    top: PathBuf,
    /// Work on another thread outlasts a call that is cancelled, and others must still keep away.
    _lock: Lock,
}

/// From the tree that the checkout and git's index have, to another.
pub struct Rewrite<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub changes: &'a [Difference],
    /// Further files, of which only the permissions change.
    pub mode_changes: Vec<Vec<u8>>,
}

fn mode_of(top: &Path, path: &Path) -> Option<u32> {
    let found = top.join(path).symlink_metadata().ok()?;
    (found.is_file() && is_file_within(top, path)).then(|| found.permissions().mode() & 0o7777)
}

/// As text, which is empty if there is no such file.
fn length_of(top: &Path, path: &[u8]) -> String {
    let found =
        top.join(path_of(path)).symlink_metadata().ok().filter(|_| is_file_within(top, path_of(path)));
    found.map(|found| found.len().to_string()).unwrap_or_default()
}

impl Journal {
    /// The journal at `path`, which need not exist, of the checkout at `top`. `lock` guards both.
    pub fn at(path: PathBuf, top: &Path, lock: &Lock) -> Self {
        Self { path, top: top.to_owned(), _lock: lock.clone() }
    }

    fn old(&self) -> PathBuf {
        self.path.join("old")
    }

    fn new_files(&self) -> PathBuf {
        self.path.join("new")
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let journal = self.clone();
        tokio::task::spawn_blocking(move || work(&journal)).await?
    }

    /// Follow it with [`Self::discard`] once its success is stored, and otherwise with [`Self::take_back`].
    ///
    /// `mode_for` gives a file's permissions from its path, those that it had, and those that git would give it.
    pub async fn write(
        &self,
        git: &Git,
        Rewrite { from, to, changes, mode_changes }: Rewrite<'_>,
        mode_for: impl Fn(&[u8], Option<u32>, u32) -> u32 + Send + 'static,
    ) -> Result<()> {
        self.discard().await?;
        let paths_of = |is_meant: fn(&Difference) -> bool| {
            changes.iter().filter(move |change| is_meant(change)).map(|change| change.path.clone())
        };
        let existing = Vec::from_iter(paths_of(|change| !change.is_added).chain(mode_changes.clone()));
        let all = Vec::from_iter(paths_of(|_| true).chain(mode_changes.clone()));
        self.blocking(move |journal| journal.keep_old(&existing)).await?;
        // After the copies, so that it proves them to be what `from` has.
        git.bytes(&["read-tree", "--dry-run", "-m", "-u", "--no-recurse-submodules", from, to]).await?;
        self.check_out(git, to, changes).await?;
        self.blocking(move |journal| {
            let (old, new) = (journal.old(), journal.new_files());
            for path in &mode_changes {
                keep(&old, &new, path_of(path))?;
            }
            for path in &all {
                if let Some(given) = mode_of(&new, path_of(path)) {
                    let mode = mode_for(path, mode_of(&old, path_of(path)), given);
                    fs::set_permissions(new.join(path_of(path)), Permissions::from_mode(mode))?;
                }
            }
            journal.list(&all)?;
            let paths = Vec::from_iter(all.iter().map(|path| path_of(path)));
            let written = File::create(journal.path.join(WRITTEN))?;
            let note = |path: &Path, identity: &str| {
                (&written).write_all(&joined([path.as_os_str().as_encoded_bytes(), identity.as_bytes()]))
            };
            match &replace_all(&journal.top, &paths, &old, &new, &note)?[..] {
                [] => Ok(()),
                edited => Err(Error::new(
                    ErrorCode::Conflict,
                    format_args!("something else has just changed {}", listed(edited)),
                )),
            }
        })
        .await
    }

    fn keep_old(&self, paths: &[Vec<u8>]) -> Result<()> {
        let old = self.old();
        fs::create_dir_all(&old)?;
        fs::create_dir_all(self.new_files())?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))?;
        paths.iter().try_for_each(|path| keep(&self.top, &old, path_of(path)))
    }

    async fn check_out(&self, git: &Git, tree: &str, changes: &[Difference]) -> Result<()> {
        let mut git = git.with_index(&self.path.join("index"));
        if changes.iter().any(|change| path_of(&change.path).ends_with(".gitattributes")) {
            git = git.with(&[("GIT_ATTR_SOURCE", tree)], &[]);
        }
        git.bytes(&["read-tree", tree]).await?;
        let written = changes.iter().filter(|change| !change.is_deleted).map(|change| &*change.path);
        let prefix = format!("--prefix={}/", self.new_files().display());
        git.feed(&["checkout-index", &prefix, "-z", "--stdin"], &joined(written)).await.map(drop)
    }

    fn list(&self, paths: &[Vec<u8>]) -> Result<()> {
        let (staged, old) = (self.path.join("staged"), self.old());
        let entries = paths.iter().flat_map(|path| joined([&**path, length_of(&old, path).as_bytes()]));
        fs::write(&staged, Vec::from_iter(entries))?;
        File::open(&staged)?.sync_all()?;
        fs::rename(staged, self.path.join(PATHS))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }

    /// Whether someone else has made one of the changes since, as by `git merge` or `git checkout`.
    fn was_carried_on(&self, paths: &[&Path]) -> bool {
        let written = fs::read(self.path.join(WRITTEN)).unwrap_or_default();
        let written = Vec::from_iter(fields(&written));
        let written: HashSet<_> = written.as_chunks::<2>().0.iter().collect();
        let (old, new) = (self.old(), self.new_files());
        paths.iter().any(|path| {
            let identity = identity_of(&self.top.join(path));
            !written.contains(&[path.as_os_str().as_encoded_bytes(), identity.as_bytes()])
                && !differs(&self.top, &new, path)
                && differs(&self.top, &old, path)
        })
    }

    /// Puts back every file that has been written, and discards the journal. Returns the files that stay as they are: those
    /// that something else has changed since, or all of them if the user has gone on with the change by hand.
    pub async fn take_back(&self) -> Result<Vec<String>> {
        let edited = self.blocking(|journal| {
            let listing = match fs::read(journal.path.join(PATHS)) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
                Ok(_) if !journal.top.is_dir() => return Ok(Vec::new()),
                listing => listing?,
            };
            let (entries, old) = (Vec::from_iter(fields(&listing)), journal.old());
            let (entries, _) = entries.as_chunks::<2>();
            // The copies are not synced, which would take many times longer. So a power cut may have emptied some.
            let whole = entries.iter().filter(|[path, length]| length_of(&old, path).as_bytes() == *length);
            let paths = Vec::from_iter(whole.map(|[path, _]| path_of(path)));
            if journal.was_carried_on(&paths) {
                remove_leftovers(&journal.top, &paths)?;
            } else {
                replace_all(&journal.top, &paths, &journal.new_files(), &old, &|_, _| Ok(()))?;
            }
            let edited = entries.iter().filter(|[path, _]| differs(&journal.top, &old, path_of(path)));
            Ok(edited.map(|[path, _]| shown(path)).collect())
        });
        let edited = edited.await?;
        self.discard().await.map(|()| edited)
    }

    pub async fn discard(&self) -> Result<()> {
        self.blocking(|journal| {
            // The list first: without its copies, it would have files deleted.
            let if_there = |removed: io::Result<()>| match removed {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed,
            };
            if_there(fs::remove_file(journal.path.join(PATHS)))?;
            Ok(if_there(fs::remove_dir_all(&journal.path))?)
        })
        .await
    }
}

/// Copies the file at `path`, if there is one, from one directory to another.
fn keep(from: &Path, to: &Path, path: &Path) -> Result<()> {
    if !is_file_within(from, path) {
        return Ok(());
    }
    let kept = to.join(path);
    fs::create_dir_all(kept.parent().unwrap_or(to))
        .and_then(|()| copy(&from.join(path), &kept))
        .map_err(|error| Error::failed(format_args!("cannot keep a copy of {}: {error}", path.display())))
}

//! A copy of a checkout's index, which can be changed freely.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hotplate_git::{Git, fields, joined, path_of};
use hotplate_sdk::prelude::*;
use tempfile::TempDir;

pub struct Scratch {
    pub git: Git,
    pub git_dir: PathBuf,
    /// Tracked files that a sparse checkout leaves off the disk.
    pub left_out: BTreeSet<Vec<u8>>,
    pub has_conflicts: bool,
    _directory: TempDir,
}

impl Scratch {
    /// Without the marks by which git would overlook a change to a file.
    pub async fn of(git: &Git, top: &Path) -> Result<Self> {
        let git_dir = PathBuf::from(git.line(&["rev-parse", "--absolute-git-dir"]).await?);
        let directory = tempfile::tempdir()?;
        let (index, copy) = (git_dir.join("index"), directory.path().join("index"));
        // By the index's time git knows which files may have changed without their own time showing it.
        match index.metadata().and_then(|index| index.modified()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            written => {
                fs::copy(&index, &copy)?;
                File::options().write(true).open(&copy)?.set_modified(written?)?;
            }
        }
        let git = git.with_index(&copy);
        let listing = git.bytes(&["ls-files", "-z", "-v"]).await?;
        // As in "H path". S is for skip-worktree, M for unmerged, and lower case for assume-unchanged.
        let tagged = |is_wanted: fn(u8) -> bool| {
            fields(&listing).filter_map(move |entry| entry.get(2..).filter(|_| is_wanted(entry[0])))
        };
        let (present, left_out): (Vec<_>, Vec<_>) = tagged(|tag| tag.eq_ignore_ascii_case(&b's'))
            .partition(|path| top.join(path_of(path)).symlink_metadata().is_ok());
        let assumed = tagged(|tag| tag.is_ascii_lowercase()).collect();
        for (flag, paths) in [("--no-assume-unchanged", assumed), ("--no-skip-worktree", present)] {
            if !paths.is_empty() {
                git.feed(&["update-index", flag, "-z", "--stdin"], &joined(paths)).await?;
            }
        }
        let has_conflicts = tagged(|tag| tag.eq_ignore_ascii_case(&b'm')).next().is_some();
        let left_out = left_out.into_iter().map(<[u8]>::to_vec).collect();
        Ok(Self { git, git_dir, left_out, has_conflicts, _directory: directory })
    }

    pub async fn tree(&self) -> Result<String> {
        self.git.line(&["write-tree"]).await
    }
}

//! Checkouts as git trees, and comparing and merging those.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use hotplate_sdk::Exit;
use hotplate_sdk::prelude::*;
use tempfile::TempDir;

use crate::git::{Git, fields, shown};
use crate::record::Record;
use crate::repository::Repository;

/// A checkout with a copy of its index, which can be changed freely.
pub struct Scratch {
    pub git: Git,
    _directory: TempDir,
}

impl Scratch {
    pub async fn of(git: &Git) -> Result<Self> {
        let git_dir = git.line(&["rev-parse", "--absolute-git-dir"]).await?;
        let directory = tempfile::tempdir()?;
        let (index, copy) = (Path::new(&git_dir).join("index"), directory.path().join("index"));
        // By the index's time git knows which files may have changed without their own time showing it.
        match index.metadata().and_then(|index| index.modified()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            written => {
                fs::copy(&index, &copy)?;
                File::options().write(true).open(&copy)?.set_modified(written?)?;
            }
        }
        Ok(Self { git: git.with_index(&copy), _directory: directory })
    }

    pub async fn tree(&self) -> Result<String> {
        self.git.line(&["write-tree"]).await
    }
}

/// What has been done in a worktree.
pub struct Work {
    pub scratch: Scratch,
    /// The commit that it is measured from.
    pub base: String,
    /// Its files as they are now, less the ignored ones.
    pub tree: String,
}

impl Work {
    pub async fn of(repository: &Repository, record: &Record) -> Result<Self> {
        let scratch = Scratch::of(&repository.git_in(record)?).await?;
        scratch.git.bytes(&["add", "--all"]).await?;
        let (tree, mut base) = (scratch.tree().await?, record.worktree.base.clone());
        // Commits that it shares with the repository by now, through a merge or a rebase either way, are not its work.
        if let Some(head) = scratch.git.find("HEAD", "commit").await
            && let Ok(shared) = repository.git.line(&["merge-base", "HEAD", &head]).await
            && shared != base
            && repository.git.is_ancestor(&base, &shared).await
        {
            base = shared;
        }
        Ok(Self { scratch, base, tree })
    }
}

pub struct Difference {
    pub path: Vec<u8>,
    pub is_added: bool,
    pub is_deleted: bool,
    /// It is now a submodule, or another repository that lies inside this one.
    pub is_repository: bool,
}

pub async fn differences(git: &Git, from: &str, to: &str) -> Result<Vec<Difference>> {
    let output =
        git.bytes(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to]).await?;
    let mut fields = fields(&output);
    let next = || {
        // As in ":100644 100644 <id> <id> M".
        let (about, path) = (fields.next()?, fields.next()?.to_vec());
        let is_repository = about.get(8..14) == Some(b"160000");
        Some(Difference {
            path,
            is_added: about.ends_with(b"A"),
            is_deleted: about.ends_with(b"D"),
            is_repository,
        })
    };
    Ok(std::iter::from_fn(next).collect())
}

/// The merged tree, or the paths that conflict.
pub async fn merge(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
    // Before git 2.40 a merge finds its base only through commits.
    let commit = async |tree: &str, parent: &[&str]| {
        git.line(
            &[&["commit-tree", "--no-gpg-sign", "-m", "scratch", &format!("{tree}^{{tree}}")], parent]
                .concat(),
        )
        .await
    };
    let base = commit(base, &[]).await?;
    let (ours, theirs) = (commit(ours, &["-p", &base]).await?, commit(theirs, &["-p", &base]).await?);
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
    let ran = git.ask(&args).await?;
    let mut fields = fields(&ran.output).map(shown);
    match (ran.exit, fields.next()) {
        (Some(Exit::Code(0)), Some(tree)) => Ok(Ok(tree)),
        (Some(Exit::Code(1)), Some(_)) => {
            // Where a file meets a directory, git names it after the side that it came from.
            let own_name =
                |path: String| path.replace(&format!("~{ours}"), "").replace(&format!("~{theirs}"), "");
            Ok(Err(fields.map(own_name).collect()))
        }
        (Some(Exit::Code(129)), _) => Err(Error::failed("merging a worktree needs git 2.38 or later")),
        _ => Err(ran.failure(&args)),
    }
}

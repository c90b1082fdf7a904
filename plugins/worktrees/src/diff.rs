//! A worktree's work, as a list of files and a patch.

use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::{ChangedFile, FileStatus, WorktreeDiff};

use crate::record::Record;
use crate::repository::Repository;
use crate::work::Work;

pub async fn diff(repository: &Repository, record: &Record) -> Result<WorktreeDiff> {
    let Work { base, tree, nested, .. } = Work::of(repository, record).await?;
    let mut diff = hotplate_git::diff(&repository.git, &base, &tree).await?;
    let added = |path: String| ChangedFile {
        path: path + "/",
        status: FileStatus::Added,
        from: None,
        additions: None,
        deletions: None,
    };
    diff.files.extend(nested.into_iter().map(added));
    Ok(diff)
}

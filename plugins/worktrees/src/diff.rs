//! A worktree's work, as a list of files and a patch.

use hotplate_protocol::worktree::{ChangedFile, FileStatus, WorktreeDiff};
use hotplate_sdk::prelude::*;

use crate::git::{fields, shown};
use crate::record::Record;
use crate::repository::Repository;
use crate::work::Work;

pub async fn diff(repository: &Repository, record: &Record) -> Result<WorktreeDiff> {
    let Work { base, tree, nested, .. } = Work::of(repository, record).await?;
    let asking =
        |form| ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", form, &base, &tree];
    let git = &repository.git;
    let statuses = git.bytes(&[&asking("--name-status")[..], &["-z"]].concat()).await?;
    let counts = git.bytes(&[&asking("--numstat")[..], &["-z"]].concat()).await?;
    // JSON may take six bytes for one.
    let longest = repository.context.frame_limit() / 8;
    let mut ran = git.attempt(&asking("--patch"), b"", longest).await?;
    let truncated = match ran.exit {
        Some(exit) if !exit.success() => return Err(ran.failure(&["diff-tree"])),
        exit => exit.is_none(),
    };
    ran.output.truncate(longest);
    let mut patch = shown(&ran.output);
    if truncated {
        patch.truncate(patch.rfind("\ndiff --git ").map_or(0, |end| end + 1));
    }
    let mut files = changed_files(&statuses, &counts);
    let added = |path: String| ChangedFile {
        path: path + "/",
        status: FileStatus::Added,
        from: None,
        additions: None,
        deletions: None,
    };
    files.extend(nested.into_iter().map(added));
    Ok(WorktreeDiff { files, patch, truncated, tree })
}

/// Both list the same files in the same order.
fn changed_files(statuses: &[u8], counts: &[u8]) -> Vec<ChangedFile> {
    let (mut statuses, mut counts) = (fields(statuses).map(shown), fields(counts).map(shown));
    let next = || {
        let status = match statuses.next()?.chars().next()? {
            'A' => FileStatus::Added,
            'D' => FileStatus::Deleted,
            'R' => FileStatus::Renamed,
            _ => FileStatus::Modified,
        };
        let lines = counts.next()?;
        let from = if status == FileStatus::Renamed { counts.nth(1).and(statuses.next()) } else { None };
        let mut lines = lines.split('\t').map(|count| count.parse().ok());
        Some(ChangedFile {
            path: statuses.next()?,
            status,
            from,
            additions: lines.next()?,
            deletions: lines.next()?,
        })
    };
    std::iter::from_fn(next).collect()
}

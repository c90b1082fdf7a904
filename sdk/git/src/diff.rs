//! The difference between two trees, as a list of files and a patch.

use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::{ChangedFile, FileStatus, WorktreeDiff};

use crate::run::{Git, fields, shown};

pub async fn diff(git: &Git, from: &str, to: &str) -> Result<WorktreeDiff> {
    let asking =
        |form| ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", form, from, to];
    let statuses = git.bytes(&[&asking("--name-status")[..], &["-z"]].concat()).await?;
    let counts = git.bytes(&[&asking("--numstat")[..], &["-z"]].concat()).await?;
    // JSON may take six bytes for one.
    let longest = git.frame_limit() / 8;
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
    Ok(WorktreeDiff { files: changed_files(&statuses, &counts), patch, truncated, tree: to.to_owned() })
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

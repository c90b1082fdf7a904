//! Merging a worktree's work into the repository's own files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hotplate_protocol::worktree::Applied;
use hotplate_sdk::prelude::*;

use crate::git::{listed, shown};
use crate::record::{APPLIED, Record};
use crate::repository::Repository;
use crate::trees::{Difference, Scratch, Work, differences, merge};

/// What applying would do.
pub struct Plan {
    /// The repository's index, brought up to date with its files.
    scratch: Scratch,
    ours: String,
    merged: String,
    pub changes: Vec<Difference>,
}

fn path_of(difference: &Difference) -> &Path {
    Path::new(OsStr::from_bytes(&difference.path))
}

pub fn names<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> Vec<String> {
    differences.into_iter().map(|difference| shown(&difference.path)).collect()
}

/// The plan, or the paths that conflict.
pub async fn plan(
    repository: &Repository,
    record: &Record,
    work: &Work,
) -> Result<Result<Plan, Vec<String>>> {
    let (git, top) = (&repository.git, repository.top());
    let scratch = Scratch::of(git).await?;
    scratch.git.bytes(&["add", "--update"]).await?;
    // Of the untracked files, which may be many and large, only those that the work has too.
    let applied = match &record.applied {
        Some(tree) => git.find(tree, "tree").await,
        None => None,
    };
    let mut also = Vec::new();
    for tree in applied.iter().chain([&work.tree]) {
        let mut theirs = differences(git, &work.base, tree).await?;
        theirs.retain(|difference| is_file_within(top, path_of(difference)));
        also.extend(theirs.iter().flat_map(|difference| difference.path.iter().chain(b"\0")));
    }
    scratch.git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &also).await?;
    let ours = scratch.tree().await?;

    // While the repository still has what was last applied, only what has been done since is merged.
    let mut base = &work.base;
    if let Some(applied) = &applied
        && merge(git, base, &ours, applied).await?.is_ok_and(|merged| merged == ours)
    {
        base = applied;
    }
    let merged = match merge(git, base, &ours, &work.tree).await? {
        Ok(merged) => merged,
        Err(conflicts) => return Ok(Err(conflicts)),
    };
    let changes = differences(git, &ours, &merged).await?;
    let deleted = changes.iter().filter(|change| change.is_deleted).map(path_of).collect();
    let blocked =
        names(changes.iter().filter(|change| change.is_added && is_blocked(top, path_of(change), &deleted)));
    Ok(if blocked.is_empty() { Ok(Plan { scratch, ours, merged, changes }) } else { Err(blocked) })
}

fn is_file_within(top: &Path, path: &Path) -> bool {
    let is_directory = |path: &Path| top.join(path).symlink_metadata().map(|found| found.is_dir());
    is_directory(path).is_ok_and(|is| !is)
        && path.ancestors().skip(1).all(|above| is_directory(above).unwrap_or(false))
}

/// Whether adding a file would destroy one that the merge does not know of. Git spares untracked files, but not
/// ignored ones.
fn is_blocked(top: &Path, path: &Path, deleted: &BTreeSet<&Path>) -> bool {
    if path.ancestors().any(|above| is_file_within(top, above)) {
        return !path.ancestors().any(|above| deleted.contains(above));
    }
    let mut below = top.join(path).read_dir().into_iter().flatten().flatten();
    below.any(|entry| is_blocked(top, &path.join(entry.file_name()), deleted))
}

pub async fn apply(repository: &Repository, mut record: Record, only_check: bool) -> Result<Applied> {
    let (work, name) = (Work::of(repository, &record).await?, &record.worktree.name);
    let refusal = |problem: &str, paths: &[String]| {
        Error::new(
            ErrorCode::Conflict,
            format_args!("nothing was applied, because `{name}` {problem}: {}", listed(paths)),
        )
    };
    let Plan { scratch, ours, merged, changes } = plan(repository, &record, &work)
        .await?
        .map_err(|conflicts| refusal("conflicts with the repository in", &conflicts))?;
    let inner = names(changes.iter().filter(|change| change.is_repository));
    if !inner.is_empty() {
        return Err(refusal(
            "has changed a submodule or made a repository, whose files git cannot carry over",
            &inner,
        ));
    }
    if !only_check {
        // This checks every file before it writes any, and so also refuses one that has been edited since the plan.
        scratch.git.bytes(&["read-tree", "-m", "-u", "--no-recurse-submodules", &ours, &merged]).await?;
        record.applied = Some(work.tree);
        record.save(&repository.context, Some(APPLIED)).await?;
    }
    Ok(Applied { files: names(&changes) })
}

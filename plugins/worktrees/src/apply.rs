//! Merging a worktree's work into the repository's own files.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hotplate_git::{Difference, differences, is_file_within, listed, names, path_of, without};
use hotplate_protocol::worktree::{Applied, ApplyWorktree};
use hotplate_sdk::prelude::*;

use crate::plan::Plan;
use crate::record::{APPLIED, AppliedWork, Record};
use crate::repository::Repository;
use crate::work::Work;

pub async fn apply(repository: &Repository, mut record: Record, request: &ApplyWorktree) -> Result<Applied> {
    let (git, work, name) = (&repository.git, Work::of(repository, &record).await?, &request.name);
    if request.tree.as_ref().is_some_and(|seen| *seen != work.tree) {
        let problem =
            format!("nothing was applied, because `{name}` has changed since that diff; look at it again");
        return Err(Error::new(ErrorCode::Conflict, problem));
    }
    let plan = Plan::of(repository, &record, &work).await?;
    plan.check(name)?;
    let (files, edited) = (names(&plan.changes), plan.edited);
    if request.check {
        return Ok(Applied { files, edited });
    }
    // What the repository had already is its own, and more work in the worktree must never take that away.
    let written: BTreeSet<_> = plan.changes.iter().map(|change| &change.path).collect();
    let mut unwritten = differences(git, &plan.base, &work.tree).await?;
    unwritten.retain(|difference| !written.contains(&difference.path));
    record.applied = Some(AppliedWork { tree: without(git, &work.tree, &unwritten).await?, base: work.base });
    let modes = modes_of(repository.top(), &plan.changes);
    // This checks every file before it writes any, and so also refuses one that has been edited since the plan.
    let writing = ["read-tree", "-m", "-u", "--no-recurse-submodules", &plan.ours, &plan.merged];
    plan.scratch.git.bytes(&writing).await.map_err(|error| {
        Error::failed(format_args!(
            "{error}\n`{name}` may be partly applied, to {}; it still has all its work",
            listed(&files)
        ))
    })?;
    modes.into_iter().for_each(|(file, mode)| restore_mode(&file, mode));
    record.save(&repository.context, Some(APPLIED)).await.map(|()| Applied { files, edited })
}

fn mode_of(file: &Path) -> Option<u32> {
    Some(file.symlink_metadata().ok().filter(fs::Metadata::is_file)?.permissions().mode())
}

/// Of the files that are to be rewritten. Git makes each anew, and would open a private one to others.
fn modes_of(top: &Path, changes: &[Difference]) -> Vec<(PathBuf, u32)> {
    let rewritten = changes.iter().filter(|change| !change.is_deleted).map(|change| path_of(&change.path));
    let files = rewritten.filter(|path| is_file_within(top, path)).map(|path| top.join(path));
    files.filter_map(|file| mode_of(&file).map(|mode| (file, mode))).collect()
}

/// Whether it is executable is part of the work.
fn restore_mode(file: &Path, old: u32) {
    let mode = match mode_of(file).map(|new| (old & 0o100, new & 0o100)) {
        None => return,
        Some((0, 0o100)) => old | ((old & 0o444) >> 2),
        Some((0o100, 0)) => old & !0o111,
        Some(_) => old,
    };
    let _ = fs::set_permissions(file, Permissions::from_mode(mode));
}

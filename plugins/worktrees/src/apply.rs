//! Merging a worktree's work into the repository's own files.

use std::collections::BTreeSet;

use hotplate_git::{differences, listed, names, without};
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
    // This checks every file before it writes any, and so also refuses one that has been edited since the plan.
    let writing = ["read-tree", "-m", "-u", "--no-recurse-submodules", &plan.ours, &plan.merged];
    plan.scratch.git.bytes(&writing).await.map_err(|error| {
        Error::failed(format_args!(
            "{error}\n`{name}` may be partly applied, to {}; it still has all its work",
            listed(&files)
        ))
    })?;
    record.save(&repository.context, Some(APPLIED)).await.map(|()| Applied { files, edited })
}

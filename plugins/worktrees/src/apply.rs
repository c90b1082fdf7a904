//! Merging a worktree's work into the repository's own files.

use std::collections::BTreeSet;

use hotplate_git::{Rewrite, differences, names, without};
use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::{Applied, ApplyWorktree};

use crate::journals;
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
    let applied = AppliedWork { tree: without(git, &work.tree, &unwritten).await?, base: work.base };
    let journal = journals::begin(repository, &mut record).await?;
    let rewrite =
        Rewrite { from: &plan.ours, to: &plan.merged, changes: &plan.changes, mode_changes: Vec::new() };
    let written = async {
        journal.write(&plan.scratch.git, rewrite, |_, old, given| mode_for(old, given)).await?;
        (record.applied, record.applying) = (Some(applied), None);
        record.save(&repository.context, Some(APPLIED)).await
    };
    let written = written.await;
    drop(journal);
    match (written, journals::settle(repository).await) {
        (Ok(()), _) => Ok(Applied { files, edited }),
        (Err(error), Ok(())) => Err(Error::new(error.code(), format_args!("nothing was applied: {error}"))),
        (Err(error), Err(unsettled)) => Err(Error::failed(format_args!("{error}\n{unsettled}"))),
    }
}

/// A file keeps its permissions, or a private one would be opened to others. But whether it is executable is part of the work.
fn mode_for(old: Option<u32>, given: u32) -> u32 {
    let Some(old) = old else { return given };
    match (old & 0o100, given & 0o100) {
        (0, 0o100) => old | ((old & 0o444) >> 2),
        (0o100, 0) => old & !0o111,
        _ => old,
    }
}

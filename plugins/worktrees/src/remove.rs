//! Taking a worktree away, and tidying up after one that was deleted by hand.

use std::io::ErrorKind;

use hotplate_protocol::Command as _;
use hotplate_protocol::task::{CancelTask, ListTasks, TaskPage};
use hotplate_protocol::worktree::Worktree;
use hotplate_sdk::prelude::*;

use crate::apply;
use crate::git::{fields, listed, shown};
use crate::record::{self, Record};
use crate::repository::Repository;
use crate::trees::Work;

/// Returns the repository's worktrees that are still there. The caller has the lock.
pub async fn repair(repository: &Repository) -> Result<Vec<Record>> {
    let records =
        record::stored(&repository.context, Some(repository.context.caller().directory_str())).await?;
    let (gone, standing): (Vec<_>, _) = records.into_iter().partition(Record::was_deleted_by_hand);
    for record in &gone {
        dismantle(repository, record, false).await?;
    }
    Ok(standing)
}

pub async fn remove(repository: &Repository, record: &Record, force: bool) -> Result<()> {
    let (context, Worktree { name, branch, .. }) = (&repository.context, &record.worktree);
    let refusal = |problem: String, remedy: &str| {
        Err(Error::new(
            ErrorCode::Conflict,
            format_args!("the worktree `{name}` {problem}; {remedy}, or use force"),
        ))
    };
    let running = running_tasks(context, record).await?;
    if force {
        for task_id in running {
            context.call::<Value>(CancelTask::NAME, &CancelTask { task_id: Some(task_id) }).await?;
        }
        return dismantle(repository, record, true).await;
    }
    if !running.is_empty() {
        return refusal(format!("has a task running in it: {}", listed(&running)), "cancel that");
    }
    if repository.git_dir_of(record)?.join("locked").exists() {
        return refusal("is locked".to_owned(), "run `git worktree unlock`");
    }
    let work = Work::of(repository, record).await?;
    let planned = apply::plan(repository, record, &work).await?;
    let mut unmerged = planned.map_or_else(|conflicts| conflicts, |plan| apply::names(&plan.changes));
    // All else has just been added to the scratch index, so these are changes inside submodules.
    let inner =
        work.scratch.git.bytes(&["diff-files", "-z", "--name-only", "--ignore-submodules=none"]).await?;
    unmerged.extend(fields(&inner).map(shown));
    if !unmerged.is_empty() {
        return refusal(format!("has work that the repository lacks, in {}", listed(&unmerged)), "apply it");
    }
    // If something else is checked out there, the branch's commits were not part of the work.
    let is_accounted_for = work.scratch.git.is_ancestor(&format!("refs/heads/{branch}"), "HEAD").await;
    dismantle(repository, record, is_accounted_for).await
}

async fn running_tasks(context: &Context, record: &Record) -> Result<Vec<String>> {
    let directory = Some(record.worktree.path.clone());
    let (mut query, mut running) =
        (ListTasks { directory, below: true, limit: Some(500), cursor: None }, Vec::new());
    loop {
        let page: TaskPage = match context.call(ListTasks::NAME, &query).await {
            Err(error) if error.code() == ErrorCode::UnknownCommand => return Ok(running),
            page => page?,
        };
        running
            .extend(page.tasks.into_iter().filter(|task| task.status.is_active()).map(|task| task.task_id));
        query.cursor = page.next;
        if query.cursor.is_none() {
            return Ok(running);
        }
    }
}

/// The branch stays if it has commits of its own, unless those are to be discarded.
pub async fn dismantle(repository: &Repository, record: &Record, discard_commits: bool) -> Result<()> {
    let (git, Worktree { path, branch, base, .. }) = (&repository.git, &record.worktree);
    let doomed = path.clone();
    match tokio::task::spawn_blocking(move || std::fs::remove_dir_all(doomed)).await? {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(Error::failed(format_args!("cannot delete {path}: {error}")));
        }
        _ => {}
    }
    // Either may have gone already. Not `prune`, which would also forget others' worktrees on a disk that is unplugged.
    git.ask(&["worktree", "remove", "--force", "--force", "--", path]).await?;
    let is_empty = git.is_ancestor(&format!("refs/heads/{branch}"), base).await;
    git.ask(&["branch", if discard_commits || is_empty { "-D" } else { "-d" }, "--", branch]).await?;
    record.delete(&repository.context).await
}

//! Taking a worktree away, and tidying up after one that was deleted by hand.

use std::io::ErrorKind;

use hotplate_protocol::Command as _;
use hotplate_protocol::task::{CancelTask, ListTasks, Task, TaskPage};
use hotplate_protocol::worktree::Worktree;
use hotplate_sdk::prelude::*;

use crate::git::{Git, listed};
use crate::losses;
use crate::record::{self, Record};
use crate::repository::Repository;
use crate::work::Work;

/// What becomes of commits that no other branch or tag has.
#[derive(Clone, Copy, PartialEq)]
pub enum Commits {
    Keep,
    Discard,
}

/// Returns the repository's worktrees that are still there. The caller has the lock.
pub async fn repair(repository: &Repository) -> Result<Vec<Record>> {
    let records =
        record::stored(&repository.context, Some(repository.context.caller().directory_str())).await?;
    let (gone, standing): (Vec<_>, _) = records.into_iter().partition(|record| repository.has_lost(record));
    for record in &gone {
        dismantle(repository, record, Commits::Keep).await?;
    }
    Ok(standing)
}

pub async fn remove(repository: &Repository, record: &Record, force: bool) -> Result<()> {
    let (context, name) = (&repository.context, &record.worktree.name);
    let refusal =
        |problem: String| Error::new(ErrorCode::Conflict, format_args!("the worktree `{name}` {problem}"));
    for Task { task_id, host, .. } in running_tasks(context, record).await? {
        let remedy = match host {
            Some(host) => format!("it is on another host, at {host}, so stop it with `hotplate task cancel`"),
            None if !force => "cancel it, or use force".to_owned(),
            None => {
                context.call::<Value>(CancelTask::NAME, &CancelTask { task_id: Some(task_id) }).await?;
                continue;
            }
        };
        return Err(refusal(format!("has the task {task_id} running in it; {remedy}")));
    }
    if force {
        return dismantle(repository, record, Commits::Discard).await;
    }
    if repository.is_locked(record) {
        return Err(refusal("is locked; run `git worktree unlock`, or use force".to_owned()));
    }
    let work = Work::of(repository, record).await?;
    if let Some((problem, paths)) = losses::first(repository, record, &work).await? {
        return Err(refusal(format!(
            "{problem}, in {}; keep what you need of that, or use force",
            listed(&paths)
        )));
    }
    // Commits whose sum is the work have been applied with it. If the repository has them checked out, that is not so.
    let (git, branch) = (&repository.git, format!("refs/heads/{}", record.worktree.branch));
    let are_applied =
        git.find(&branch, "tree").await == Some(work.tree) && !git.is_ancestor(&branch, "HEAD").await;
    let is_on_branch = work.scratch.git.is_ancestor("HEAD", &branch).await;
    dismantle(repository, record, if are_applied && is_on_branch { Commits::Discard } else { Commits::Keep })
        .await
}

async fn running_tasks(context: &Context, record: &Record) -> Result<Vec<Task>> {
    let directory = Some(record.worktree.path.clone());
    let (mut query, mut running) =
        (ListTasks { directory, below: true, limit: Some(500), cursor: None }, Vec::new());
    loop {
        let page: TaskPage = match context.call(ListTasks::NAME, &query).await {
            Err(error) if error.code() == ErrorCode::UnknownCommand => return Ok(running),
            page => page?,
        };
        running.extend(page.tasks.into_iter().filter(|task| task.status.is_active()));
        query.cursor = page.next;
        if query.cursor.is_none() {
            // So that a refusal comes before any task is cancelled.
            running.sort_by_key(|task| task.host.is_none());
            return Ok(running);
        }
    }
}

/// How many branches and tags have this commit, up to two.
async fn holders_of(git: &Git, commit: &str) -> Result<usize> {
    Ok(git.line(&["for-each-ref", "--count=2", "--contains", commit]).await?.lines().count())
}

pub async fn dismantle(repository: &Repository, record: &Record, commits: Commits) -> Result<()> {
    let (git, Worktree { path, branch, base, .. }) = (&repository.git, &record.worktree);
    let head = repository
        .git_dir_of(record)
        .ok()
        .and_then(|git_dir| std::fs::read_to_string(git_dir.join("HEAD")).ok());
    if let Some(detached) = head.filter(|head| commits == Commits::Keep && !head.starts_with("ref:"))
        && let Some(commit) = git.find(detached.trim(), "commit").await
        && holders_of(git, &commit).await? == 0
    {
        git.bytes(&["branch", "--", &format!("{branch}-{commit:.7}"), &commit]).await?;
    }
    let doomed = path.clone();
    match tokio::task::spawn_blocking(move || std::fs::remove_dir_all(doomed)).await? {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(Error::failed(format_args!("cannot delete {path}: {error}")));
        }
        _ => {}
    }
    // It may have gone already. Not `prune`, which would also forget others' worktrees on a disk that is unplugged.
    git.ask(&["worktree", "remove", "--force", "--force", "--", path]).await?;
    if let Some(tip) = git.find(&format!("refs/heads/{branch}"), "commit").await
        && (commits == Commits::Discard || tip == *base || holders_of(git, &tip).await? > 1)
    {
        // Git refuses if it is checked out somewhere else, and then it should stay.
        git.ask(&["branch", "-D", "--", branch]).await?;
    }
    record.delete(&repository.context).await
}

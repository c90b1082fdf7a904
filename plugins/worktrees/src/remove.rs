//! Taking a worktree away.

use std::path::Path;

use hotplate_git::{Git, listed};
use hotplate_protocol::Command as _;
use hotplate_protocol::task::{CancelTask, ListTasks, Task, TaskPage};
use hotplate_protocol::worktree::Worktree;
use hotplate_sdk::prelude::*;

use crate::plan::unfinished_operation;
use crate::record::Record;
use crate::repository::Repository;
use crate::work::Work;
use crate::{losses, trash};

/// What becomes of commits that no other branch or tag has.
#[derive(Clone, Copy, PartialEq)]
pub enum Commits {
    Keep,
    Discard,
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
    if Path::new(&record.worktree.path).join(".git").is_dir() {
        return Err(refusal(
            "has been made a repository of its own; keep what you need of that, or use force".to_owned(),
        ));
    }
    let work = Work::of(repository, record).await?;
    // It may be holding changes that it has put aside.
    if let Some(operation) = unfinished_operation(&work.scratch).await {
        return Err(refusal(format!(
            "is in the middle of a {operation}; finish or abort that, or use force"
        )));
    }
    if let Some((problem, paths)) = losses::first(repository, record, &work).await? {
        return Err(refusal(format!(
            "{problem}, in {}; keep what you need of that, or use force",
            listed(&paths)
        )));
    }
    // Commits whose sum is the work have been applied with it. If the repository has them checked out, that is not so.
    let (git, branch) = (&repository.git, format!("refs/heads/{}", record.worktree.branch));
    let are_applied = record.applied.is_some()
        && git.find(&branch, "tree").await == Some(work.tree)
        && !git.is_ancestor(&branch, "HEAD").await;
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

/// How many branches and tags have this commit, up to two. A stash is too easily dropped to count.
async fn holders_of(git: &Git, commit: &str) -> Result<usize> {
    let asking =
        ["for-each-ref", "--count=2", "--contains", commit, "refs/heads", "refs/tags", "refs/remotes"];
    Ok(git.line(&asking).await?.lines().count())
}

pub async fn dismantle(repository: &Repository, record: &Record, commits: Commits) -> Result<()> {
    let (git, Worktree { path, branch, base, .. }) = (&repository.git, &record.worktree);
    let head = repository
        .git_dir_of(record)
        .ok()
        .and_then(|git_dir| Some(format!("worktrees/{}/HEAD", git_dir.file_name()?.to_str()?)));
    if let Some(head) = head.filter(|_| commits == Commits::Keep)
        && let Some(commit) = git.find(&head, "commit").await
        && holders_of(git, &commit).await? == 0
    {
        git.bytes(&["branch", "--", &format!("{branch}-{commit:.7}"), &commit]).await?;
    }
    let aside = trash::put(path.as_ref())?;
    // It may have gone already. Not `prune`, which would also forget others' worktrees on a disk that is unplugged.
    git.ask(&["worktree", "remove", "--force", "--force", "--", path]).await?;
    if let Some(tip) = git.find(&format!("refs/heads/{branch}"), "commit").await
        && (commits == Commits::Discard
            || (tip == *base && git.is_ancestor(&tip, "HEAD").await)
            || holders_of(git, &tip).await? > 1)
    {
        // Git refuses if it is checked out somewhere else, and then it should stay.
        git.ask(&["branch", "-D", "--", branch]).await?;
    }
    record.delete(&repository.context).await?;
    let Some(aside) = aside else { return Ok(()) };
    trash::delete(aside.clone()).await.map_err(|error| {
        Error::failed(format_args!(
            "the worktree is removed, but some of its files are left in {}: {error}",
            aside.display()
        ))
    })
}

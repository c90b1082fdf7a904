//! Taking a worktree away.

use hotplate_git::Git;
use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{CancelTask, Task};
use hotplate_standard::worktree::{RemoveWorktree, Worktree};

use crate::losses::Survey;
use crate::record::Record;
use crate::repository::Repository;
use crate::{occupants, trash};

/// What becomes of commits that no other branch or tag has.
#[derive(Clone, Copy, PartialEq)]
pub enum Commits {
    Keep,
    Discard,
}

pub async fn remove(repository: &Repository, record: &Record, removal: &RemoveWorktree) -> Result<()> {
    let RemoveWorktree { name, force, mark } = removal;
    let context = &repository.context;
    if *force && mark.is_none() {
        let tasks = occupants::tasks(context, record.worktree.path.as_ref()).await?;
        check_reach(name, &tasks)?;
        cancel(context, &tasks).await?;
        return dismantle(repository, record, Commits::Discard).await;
    }
    let changed = |how: &str| {
        let problem = format!("the worktree `{name}` was not removed, because {how}; look at it again");
        Err(Error::new(ErrorCode::Conflict, problem))
    };
    let survey = Survey::of(repository, record).await?;
    check_reach(name, &survey.tasks)?;
    if let Some(mark) = mark
        && *mark != survey.mark(repository).await?
    {
        return changed("what it would lose has changed");
    }
    if survey.needs_force() && !force {
        return Err(survey.refusal(name));
    }
    if !survey.tasks.is_empty() {
        cancel(context, &survey.tasks).await?;
        if Survey::of(repository, record).await?.exceeds(&survey) {
            return changed("it has more to lose now that its tasks have been cancelled");
        }
    }
    dismantle(repository, record, if survey.discards_commits() { Commits::Discard } else { Commits::Keep })
        .await
}

/// Not even force cancels another host's task.
fn check_reach(name: &str, tasks: &[Task]) -> Result<()> {
    let Some((id, host)) = tasks.iter().find_map(|task| Some((&task.task_id, task.host.as_ref()?))) else {
        return Ok(());
    };
    let remedy = format!("it is on another host, at {host}, so stop it with `hotplate task cancel`");
    Err(Error::new(
        ErrorCode::Conflict,
        format_args!("the worktree `{name}` has the task {id} running in it; {remedy}"),
    ))
}

async fn cancel(context: &Context, tasks: &[Task]) -> Result<()> {
    for task in tasks {
        context.call::<Value>(CancelTask::NAME, &CancelTask { task_id: Some(task.task_id.clone()) }).await?;
    }
    Ok(())
}

/// How many branches and tags have this commit, up to two. A stash is too easily dropped to count.
async fn holders_of(git: &Git, commit: &str) -> Result<usize> {
    let asking =
        ["for-each-ref", "--count=2", "--contains", commit, "refs/heads", "refs/tags", "refs/remotes"];
    Ok(git.line(&asking).await?.lines().count())
}

pub async fn dismantle(repository: &Repository, record: &Record, commits: Commits) -> Result<()> {
    let (git, Worktree { path, branch, base, .. }) = (&repository.git, &record.worktree);
    if let Some(head) = repository.head_of(record).filter(|_| commits == Commits::Keep)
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

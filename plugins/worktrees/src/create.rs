//! Making a worktree.

use std::path::Path;

use hotplate_sdk::grant;
use hotplate_sdk::prelude::*;
use hotplate_standard::worktree::{CreateWorktree, Worktree};

use crate::record::{CREATED, Record};
use crate::remove;
use crate::repository::Repository;
use crate::settings::Settings;

/// No such name is an option, a path, or special to git.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain && name.len() <= 64 {
        return Ok(());
    }
    Err(Error::invalid("name", "use 1 to 64 letters, digits, - and _, starting with a letter or digit"))
}

/// Also returns whether it is new. One that has a setup script is not ready yet.
pub async fn create(
    repository: &Repository,
    records: Vec<Record>,
    request: CreateWorktree,
) -> Result<(Worktree, bool)> {
    let Repository { context, git, .. } = repository;
    let name = request.name.unwrap_or_else(|| format!("work-{:.6}", uuid::Uuid::new_v4().to_string()));
    check_name(&name)?;
    let known = records.into_iter().find(|record| record.worktree.name == name);
    match &known {
        Some(_) if !request.reuse => {
            return Err(Error::new(
                ErrorCode::Conflict,
                format_args!("the worktree `{name}` already exists"),
            ));
        }
        Some(record) if record.worktree.ready => return Ok((record.worktree.clone(), false)),
        Some(record) => repository.check_whole(record)?,
        None => {}
    }
    let has_setup = !context.state::<Settings>()?.setups_for(repository.top()).is_empty();
    if has_setup {
        // It runs the repository's code, such as its build.
        context.caller().require(grant::SHELL, "this repository's setup script")?;
    }
    if let Some(record) = known {
        return Ok((record.worktree, false));
    }
    let top = context.caller().directory_str();
    let (path, mut branch) = (repository.path_for(&name), format!("hotplate/{name}"));
    // A branch's name cannot also be the folder of another's.
    if git.find("refs/heads/hotplate", "commit").await.is_some()
        || !git.line(&["for-each-ref", "--count=1", &format!("refs/heads/{branch}/")]).await?.is_empty()
    {
        branch = format!("hotplate-worktrees/{name}");
    }
    if Path::new(&path).symlink_metadata().is_ok() {
        let problem = format!(
            "{path} is in the way, and is not a worktree of this data directory's; choose another name"
        );
        return Err(Error::new(ErrorCode::Conflict, problem));
    }
    let left_over = git.find(&format!("refs/heads/{branch}"), "commit").await;
    let base = choose_base(repository, request.base, left_over.as_deref(), &branch).await?;
    repository.prepare_container()?;

    let record = Record::new(Worktree {
        name,
        repository: top.to_owned(),
        path,
        branch,
        base,
        created_at: hotplate_standard::now(),
        ready: false,
    });
    // First, so that a crash leaves nothing that cannot be listed and removed.
    record.save(context, None).await?;
    let Worktree { path, branch, base, .. } = &record.worktree;
    let added = match left_over {
        Some(_) => git.bytes(&["worktree", "add", "--", path, branch]).await,
        None => git.bytes(&["worktree", "add", "-b", branch, "--", path, base]).await,
    };
    if let Err(error) = added {
        return remove::dismantle(repository, &record, remove::Commits::Keep).await.and(Err(error));
    }
    Ok((if has_setup { record.worktree } else { conclude(repository, record).await? }, true))
}

pub async fn conclude(repository: &Repository, mut record: Record) -> Result<Worktree> {
    record.worktree.ready = true;
    record.save(&repository.context, Some(CREATED)).await.map(|()| record.worktree)
}

/// A branch that is `left_over` from an earlier worktree of the name is carried on with.
async fn choose_base(
    repository: &Repository,
    named: Option<String>,
    left_over: Option<&str>,
    branch: &str,
) -> Result<String> {
    let git = &repository.git;
    match (named, left_over) {
        (Some(_), Some(_)) => {
            let problem = format!(
                "the branch {branch} exists; leave out `base` to carry on with it, or choose another name"
            );
            Err(Error::new(ErrorCode::Conflict, problem))
        }
        (None, Some(tip)) => git.line(&["merge-base", "HEAD", tip]).await,
        (Some(base), None) => git
            .find(&base, "commit")
            .await
            .ok_or_else(|| Error::invalid("base", format_args!("there is no commit `{base:.128}`"))),
        (None, None) => git
            .find("HEAD", "commit")
            .await
            .ok_or_else(|| Error::failed("the repository has no commit yet for a worktree to start from")),
    }
}

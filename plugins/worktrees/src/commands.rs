//! The commands. Those that change files do it in a job, which a cancel or a time-out cannot stop halfway.

use std::collections::BTreeSet;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{LostJob, Mail};
use hotplate_standard::worktree::*;
use serde::de::DeserializeOwned;

use crate::losses::Survey;
use crate::record::{self, Record};
use crate::remove::Commits;
use crate::repair::{repair, standing};
use crate::repository::Repository;
use crate::{apply, create, diff, remove, setup};

pub const CHANGE: &str = "change";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Create(CreateWorktree),
    /// Ends a worktree's setup, by making it ready or by taking it away again.
    Conclude {
        name: String,
        created_at: u64,
        succeeded: bool,
    },
    Apply(ApplyWorktree),
    Remove(RemoveWorktree),
}

async fn change<T: DeserializeOwned>(context: &Context, change: Change) -> Result<T> {
    let key = format!("{} {}", uuid::Uuid::new_v4(), context.caller().directory_str());
    context.job(CHANGE, &key).request(&change).await
}

/// Repairs at once what a crash of this plugin has left half done.
pub async fn recover(context: Context, lost: LostJob) -> Result<()> {
    let Some((_, directory)) = lost.key.split_once(' ') else { return Ok(()) };
    standing(&Repository::around(&context.enter(directory).await?).await?).await.map(drop)
}

pub async fn carry_out(context: Context, mut mailbox: Mailbox<Change>) -> Result<()> {
    let Some(Mail { message, answer, .. }) = mailbox.recv().await else { return Ok(()) };
    let outcome = async {
        let repository = Repository::around(&context).await?;
        let _lock = repository.lock().await?;
        let records = repair(&repository).await?;
        let named = |name: &str, records| record::pick(records, name, repository.top());
        Ok(match message {
            Change::Create(request) => json!(create::create(&repository, records, request).await?),
            Change::Conclude { name, created_at, succeeded } => match named(&name, records) {
                Ok(record) if record.worktree.created_at == created_at && succeeded => {
                    json!(create::conclude(&repository, record).await?)
                }
                Ok(record) if record.worktree.created_at == created_at => {
                    json!(remove::dismantle(&repository, &record, Commits::Keep).await?)
                }
                _ => {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        format_args!("the worktree `{name}` was removed during its setup"),
                    ));
                }
            },
            Change::Apply(request) => {
                json!(apply::apply(&repository, named(&request.name, records)?, &request).await?)
            }
            Change::Remove(removal) => {
                json!(remove::remove(&repository, &named(&removal.name, records)?, &removal).await?)
            }
        })
    };
    answer.send(outcome.await);
    Ok(())
}

pub async fn create(context: Context, request: CreateWorktree) -> Result<Worktree> {
    let (worktree, is_new): (Worktree, bool) = change(&context, Change::Create(request)).await?;
    if worktree.ready {
        return Ok(worktree);
    }
    // Another call may be setting it up. If that was cut short, this one starts again.
    let repository = Repository::around(&context).await?;
    let record = async || record::pick(standing(&repository).await?, &worktree.name, repository.top());
    let _setting_up = repository.lock_setup_of(&record().await?).await?;
    if let Record { worktree: ready @ Worktree { ready: true, .. }, .. } = record().await? {
        return Ok(ready);
    }
    let conclude = |succeeded| Change::Conclude {
        name: worktree.name.clone(),
        created_at: worktree.created_at,
        succeeded,
    };
    match setup::run(&context, &worktree).await {
        Ok(()) => change(&context, conclude(true)).await,
        Err(error) if is_new => change::<()>(&context, conclude(false)).await.and(Err(error)),
        // Someone may have worked in it.
        Err(error) => Err(error),
    }
}

pub async fn list(context: Context, ListWorktrees { all }: ListWorktrees) -> Result<Vec<Worktree>> {
    let mut records = Vec::new();
    if all {
        let stored = record::stored(&context, None).await?;
        for top in BTreeSet::from_iter(stored.into_iter().map(|record| record.worktree.repository)) {
            // One that is not the caller's, or is not there just now, is left out.
            if let Ok(inside) = context.enter(&top).await
                && let Ok(repository) = Repository::around(&inside).await
                && *repository.top() == *top
            {
                records.extend(standing(&repository).await?);
            }
        }
    } else {
        records = standing(&Repository::around(&context).await?).await?;
    }
    Ok(records.into_iter().map(|record| record.worktree).collect())
}

pub async fn diff(context: Context, DiffWorktree { name }: DiffWorktree) -> Result<WorktreeDiff> {
    let repository = Repository::around(&context).await?;
    diff::diff(&repository, &record::pick(standing(&repository).await?, &name, repository.top())?).await
}

pub async fn apply(context: Context, request: ApplyWorktree) -> Result<Applied> {
    change(&context, Change::Apply(request)).await
}

pub async fn check_removal(
    context: Context,
    CheckWorktreeRemoval { name }: CheckWorktreeRemoval,
) -> Result<Losses> {
    let repository = Repository::around(&context).await?;
    let record = record::pick(standing(&repository).await?, &name, repository.top())?;
    Survey::of(&repository, &record).await?.into_losses(&repository).await
}

pub async fn remove(context: Context, request: RemoveWorktree) -> Result<()> {
    change(&context, Change::Remove(request)).await
}

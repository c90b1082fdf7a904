//! Deleting the tasks that have not run for a time.

use std::time::Duration;

use futures_util::TryStreamExt;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Entry, Scan};
use hotplate_standard::task::{PruneTasks, Pruned, Task};

use crate::commands::reading::standing;
use crate::mail::{JOB, Order};
use crate::settings::Settings;
use crate::store::record::{self, Record};

pub const KEEPING: &str = "keeping";
const AT_ONCE: usize = 64;

pub async fn command(context: Context, PruneTasks { older_than, dry_run }: PruneTasks) -> Result<Pruned> {
    let age = humantime::parse_duration(&older_than)
        .map_err(|error| Error::invalid("olderThan", format_args!("{error}; write it as in `30d`")))?;
    prune(&context, age, dry_run).await
}

pub async fn keep_for(context: Context) -> Result<()> {
    context.job(KEEPING, "all").send(&()).await
}

/// The job that carries out `keep_for`.
pub async fn keep(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    mailbox.recv().await;
    let Some(age) = context.state::<Settings>()?.keep_for else { return Ok(()) };
    tokio::select! {
        pruned = prune(&context, age, false) => match pruned?.tasks {
            0 => {}
            tasks => info!(tasks, "deleted old tasks (plugins.tasks.keep_for)"),
        },
        () = context.retiring() => {}
    }
    Ok(())
}

async fn prune(context: &Context, age: Duration, is_dry_run: bool) -> Result<Pruned> {
    let before = record::now().saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
    let prefix = record::index_prefix(None);
    // None that was created later can be old enough.
    let candidates = Scan::prefix(&prefix).reverse().after(Some(format!("{prefix}{before:020}")));
    let prune_entry =
        |entry: Entry<String>| async move { prune_one(context, &entry.value, before, is_dry_run).await };
    let mut outcomes = context.store().entries(candidates).map_ok(prune_entry).try_buffered(AT_ONCE);
    let mut pruned = Pruned::default();
    while let Some(outcome) = outcomes.try_next().await? {
        if let Some(task) = outcome {
            pruned.tasks += 1;
            context.progress(&Task { plan: Vec::new(), ..task }).await?;
        }
    }
    Ok(pruned)
}

/// Returns the task if it is old enough. One that is damaged has no age, and stays.
async fn prune_one(context: &Context, id: &str, before: u64, is_dry_run: bool) -> Result<Option<Task>> {
    if !Record::read(context, id)
        .await?
        .is_ok_and(|record| record.is_some_and(|record| record.updated_at < before))
    {
        return Ok(None);
    }
    let task = standing(context, id)
        .await?
        .filter(|task| !task.status.is_active() && context.caller().may_enter(task.directory.as_ref()));
    if is_dry_run || task.is_none() {
        return Ok(task);
    }
    match context.job(JOB, id).request::<()>(&Order::Prune(before)).await {
        Err(error)
            if matches!(error.code(), ErrorCode::Conflict | ErrorCode::NotFound | ErrorCode::Failed) =>
        {
            Ok(None)
        }
        deleted => deleted.map(|()| task),
    }
}

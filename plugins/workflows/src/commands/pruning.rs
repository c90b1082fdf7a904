//! Deleting the runs that ended long ago.

use std::time::Duration;

use futures_util::{TryStreamExt, future};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Entry, Scan};
use hotplate_standard::workflow::{PruneWorkflowRuns, PrunedRuns};

use crate::mail::{Order, RUN};
use crate::store::RUNS;
use crate::{clock, store};

const AT_ONCE: usize = 64;

pub struct KeepFor(pub Duration);

pub async fn command(
    context: Context,
    PruneWorkflowRuns { older_than, dry_run }: PruneWorkflowRuns,
) -> Result<PrunedRuns> {
    let age = humantime::parse_duration(&older_than)
        .map_err(|error| Error::invalid("olderThan", format_args!("{error}; write it as in `30d`")))?;
    prune(&context, age, dry_run).await
}

pub async fn keep_for(context: Context) -> Result<()> {
    let PrunedRuns { runs } = prune(&context, context.state::<KeepFor>()?.0, false).await?;
    if runs > 0 {
        info!(runs, "deleted old runs (plugins.workflows.keep_for)");
    }
    Ok(())
}

async fn prune(context: &Context, age: Duration, is_dry_run: bool) -> Result<PrunedRuns> {
    let before = clock::now(context).saturating_sub(age.as_millis().try_into().unwrap_or(u64::MAX));
    // One that cannot be read has no age, and stays.
    let read = |entry: Entry<Value>| future::ok(store::read(&entry.key, entry.value).ok());
    let records = context.store().entries(Scan::prefix(RUNS)).try_filter_map(read);
    let old = records.try_take_while(|record| future::ok(record.created_at < before)).try_filter(|record| {
        future::ready(
            record.status.has_ended()
                && record.updated_at < before
                && context.caller().may_enter(record.starter.directory()),
        )
    });
    let deleted = old.map_ok(|record| async move {
        if is_dry_run {
            return Ok(true);
        }
        match context.job(RUN, &record.id).request(&Order::Prune(before)).await {
            // Another host is retrying or pruning it.
            Err(error) if matches!(error.code(), ErrorCode::Conflict | ErrorCode::NotFound) => Ok(false),
            outcome => outcome,
        }
    });
    let runs = deleted
        .try_buffered(AT_ONCE)
        .try_fold(0, |count, was_deleted| future::ok(count + usize::from(was_deleted)));
    Ok(PrunedRuns { runs: runs.await? })
}

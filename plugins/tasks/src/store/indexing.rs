//! Giving tasks that were stored without an index their words and their place among the unfinished. It waits for the first search
//! that needs it, so that no start is slower.

use futures_util::TryStreamExt;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};
use hotplate_standard::task::{Message, TaskStatus};

use crate::store::record::{self, Record};

pub const JOB: &str = "indexing";
/// The key in `by-time` below which no task has been indexed yet, or null once all have.
const UNINDEXED: &str = "unindexed";
const AT_ONCE: usize = 64;

/// Notes which tasks there are, unless that has been done.
pub async fn note_older_tasks(context: &Context) -> Result<()> {
    let store = context.store();
    if store.get::<Value>(UNINDEXED).await?.is_some() {
        return Ok(());
    }
    let newest =
        store.scan::<Value>(Scan::prefix(record::index_prefix(None)).reverse().limit(1)).await?.entries.pop();
    let mut batch = Batch::new();
    batch.expect(UNINDEXED, None).put(UNINDEXED, &newest.map(|entry| entry.key + "\0"))?;
    store
        .commit(batch)
        .await
        .or_else(|error| if error.code() == ErrorCode::Conflict { Ok(()) } else { Err(error) })
}

/// Returns once every task can be found. In a job, so that a search that is given up loses no work.
pub async fn finish(context: &Context) -> Result<()> {
    match context.store().get::<Option<String>>(UNINDEXED).await? {
        Some(None) => Ok(()),
        _ => context.job(JOB, "all").request(&()).await,
    }
}

pub async fn run(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    let Some(mail) = mailbox.recv().await else { return Ok(()) };
    tokio::select! {
        outcome = index_all(&context) => mail.answer.send(outcome),
        () = context.stopping() => {}
    }
    Ok(())
}

async fn index_all(context: &Context) -> Result<()> {
    note_older_tasks(context).await?;
    let store = context.store();
    while let Some(below) = store.get::<Option<String>>(UNINDEXED).await?.flatten() {
        let scan = Scan::prefix(record::index_prefix(None)).reverse().after(Some(below)).limit(AT_ONCE);
        let (page, mut batch) = (store.scan::<String>(scan).await?, Batch::new());
        for entry in &page.entries {
            match index_one(context, &entry.value, &mut batch).await {
                Err(error) if error.code() == ErrorCode::Failed => {
                    warn!(task = entry.value, "it may not be found: {error}")
                }
                outcome => outcome?,
            }
        }
        batch.put(UNINDEXED, &page.entries.last().filter(|_| page.more).map(|last| &last.key))?;
        store.commit(batch).await?;
    }
    Ok(())
}

async fn index_one(context: &Context, id: &str, batch: &mut Batch) -> Result<()> {
    let Ok(Some(record)) = Record::read(context, id).await? else { return Ok(()) };
    if record.status != TaskStatus::Completed {
        // As `running`, which may stand for any status: the task may change before this is stored.
        batch.put(&format!("{}{}", record::UNFINISHED, record.position()), &TaskStatus::Running)?;
    }
    let mut messages = context.store().entries::<Message>(Scan::prefix(record::messages_prefix(id)));
    while let Some(entry) = messages.try_next().await? {
        record.index_message(&entry.value, batch);
    }
    Ok(())
}

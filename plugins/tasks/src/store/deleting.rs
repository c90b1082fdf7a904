//! Taking a task out of the store.

use futures_util::TryStreamExt;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};
use hotplate_standard::checkpoint::FORGET;

use crate::events;
use crate::store::{queue, record};

const DELETED: &str = "deleted/";
/// So many deletions whose checkpoints were left behind are tried again with each.
const MOST_RETRIED: usize = 16;

pub async fn remove(context: &Context, id: &str, index_keys: &[String], has_checkpoints: bool) -> Result<()> {
    let mut batch = Batch::new();
    for key in [record::task_key(id), record::partial_answer_key(id)].iter().chain(index_keys) {
        batch.delete(key);
    }
    if has_checkpoints {
        batch.put(&format!("{DELETED}{id}"), &id)?;
    }
    queue::delete(id, &mut batch);
    batch.delete_prefix(&record::messages_prefix(id));
    for event in [events::RELEASED, events::DELETED] {
        batch.emit(Publication::new(event, &[id]).about(id));
    }
    context.store().commit(batch).await?;
    // Afterwards, so that no backup lists the task without them.
    if has_checkpoints && let Err(error) = forget_checkpoints(context, id).await {
        warn!(task = id, "checkpoints are left behind until the next deletion: {error}");
    }
    Ok(())
}

/// Before an id is used again: its new task must not find the checkpoints of the old one, or lose its own to that.
pub async fn finish(context: &Context, id: &str) -> Result<()> {
    match context.store().get::<Value>(&format!("{DELETED}{id}")).await? {
        Some(_) => forget_checkpoints(context, id).await,
        None => Ok(()),
    }
}

async fn forget_checkpoints(context: &Context, id: &str) -> Result<()> {
    let earlier = context.store().scan::<String>(Scan::prefix(DELETED).limit(MOST_RETRIED)).await?.entries;
    let mut ids = vec![id.to_owned()];
    ids.extend(earlier.into_iter().map(|entry| entry.value).filter(|other| other != id));
    for id in ids {
        // Its creator's token may have been revoked.
        match context.as_host().call::<()>(FORGET, &id).await {
            Err(error) if error.code() != ErrorCode::UnknownCommand => return Err(error),
            _ => context.store().delete(&format!("{DELETED}{id}")).await?,
        }
    }
    Ok(())
}

/// Its record cannot say where it is listed, so every listing is read.
pub async fn remove_damaged(context: &Context, id: &str) -> Result<()> {
    let (mut index_keys, end) = (Vec::new(), format!("/{id}"));
    for prefix in ["by-", record::UNFINISHED] {
        let mut entries = context.store().entries::<Value>(Scan::prefix(prefix));
        while let Some(entry) = entries.try_next().await? {
            index_keys.extend(Some(entry.key).filter(|key| key.ends_with(&end)));
        }
    }
    remove(context, id, &index_keys, true).await
}

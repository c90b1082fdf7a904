//! Taking a task out of the store.

use hotplate_protocol::checkpoint::FORGET;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};

use crate::{events, queue, record};

pub async fn remove(context: &Context, id: &str, index_keys: &[String], has_checkpoints: bool) -> Result<()> {
    // First, since nothing would lead to them afterwards. Its creator's token may have been revoked.
    if has_checkpoints
        && let Err(error) = context.as_host().call::<()>(FORGET, &id).await
        && error.code() != ErrorCode::UnknownCommand
    {
        warn!(task = id, "its checkpoints are left behind: {error}");
    }
    let mut batch = Batch::new();
    for key in [record::task_key(id)].iter().chain(index_keys) {
        batch.delete(key);
    }
    queue::delete(id, &mut batch);
    batch.delete_prefix(&record::messages_prefix(id));
    for event in [events::RELEASED, events::DELETED] {
        batch.emit(Publication::new(event, &[id]).about(id));
    }
    context.store().commit(batch).await
}

/// Its record cannot say where it is listed, so every listing is read.
pub async fn remove_damaged(context: &Context, id: &str) -> Result<()> {
    let (mut index_keys, end) = (Vec::new(), format!("/{id}"));
    for prefix in ["by-", record::UNFINISHED] {
        let mut after = None;
        loop {
            let page = context.store().scan::<Value>(Scan::prefix(prefix).after(after)).await?;
            after = page.entries.last().filter(|_| page.more).map(|last| last.key.clone());
            index_keys
                .extend(page.entries.into_iter().map(|entry| entry.key).filter(|key| key.ends_with(&end)));
            if after.is_none() {
                break;
            }
        }
    }
    remove(context, id, &index_keys, true).await
}

//! The commands that read tasks. They go straight to the store, so they work for any host's tasks.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use hotplate_protocol::task::*;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobOwner, Scan};

use crate::bare::OrBare;
use crate::order::JOB;
use crate::record::{self, Record};
use crate::unsaved::UnsavedFailure;
use crate::{access, current, life};

/// A task's true state. One that is stored as running may have lost its job, or have failed to store its end.
pub async fn standing(context: &Context, id: &str) -> Result<Option<Task>> {
    let mut ownerless: Option<Record> = None;
    loop {
        // Asked for in this order, because a failure leaves the memory only after it has reached the store.
        let (failure, record) =
            tokio::try_join!(biased; UnsavedFailure::load(context, id), Record::load(context, id))?;
        let Some(record) = record else { return Ok(None) };
        if let Some(failure) = failure.filter(|failure| failure.corrects(&record, context.host_id())) {
            let UnsavedFailure { cause, crashed, .. } = failure;
            return Ok(Some(Task {
                status: TaskStatus::Failed,
                error: Some(cause),
                crashed,
                ..record.summary()
            }));
        }
        if !record.status.is_active() {
            return Ok(Some(record.summary()));
        }
        // The record is the same before and after finding no owner, so the job did not just finish.
        if ownerless.as_ref() == Some(&record) {
            let crashed = record.turn_open && record.host == context.host_id();
            let (status, error) = if crashed {
                (TaskStatus::Failed, Some(life::CRASHED.to_owned()))
            } else {
                (TaskStatus::Interrupted, None)
            };
            return Ok(Some(Task { status, error, crashed, ..record.summary() }));
        }
        match context.job(JOB, id).owner().await? {
            JobOwner::Nobody => ownerless = Some(record),
            JobOwner::OtherHost { address } => {
                return Ok(Some(Task { host: Some(address), ..record.summary() }));
            }
            _ => return Ok(Some(record.summary())),
        }
    }
}

pub async fn get(context: Context, OrBare(query): OrBare<GetTask>) -> Result<Task> {
    let id = current::resolve(&context, query.task_id).await?;
    let task =
        standing(&context, &id).await?.filter(|task| context.caller().may_enter(task.directory.as_ref()));
    let task = task.ok_or_else(|| record::not_found(&id))?;
    let queue = record::load_queue(&context, &id).await?;
    let task = match pending_ask(&context, &task).await? {
        // Answered between the two reads.
        None if task.status == TaskStatus::Waiting => Task { status: TaskStatus::Running, ..task },
        pending_ask => Task { pending_ask, ..task },
    };
    Ok(Task { queued_messages: Some(queue.into_iter().map(|queued| queued.message).collect()), ..task })
}

async fn pending_ask(context: &Context, task: &Task) -> Result<Option<Message>> {
    let record =
        if task.status == TaskStatus::Waiting { Record::load(context, &task.task_id).await? } else { None };
    match record.and_then(|record| record.pending_ask) {
        Some(ts) => context.store().get(&record::message_key(&task.task_id, ts)).await,
        None => Ok(None),
    }
}

/// Newest first: each task's id, and its position in the order, which serves as a cursor.
type Listing = Vec<(String, String)>;

pub async fn list(context: Context, query: ListTasks) -> Result<TaskPage> {
    let directory = match query.directory {
        Some(path) => Some(match context.enter(&path).await {
            Ok(entered) => entered.caller().directory_str().to_owned(),
            Err(error) if error.code() == ErrorCode::Forbidden => return Err(error),
            // A directory that has since been deleted still has its tasks.
            Err(_) => path,
        }),
        None => None,
    };
    let limit = query.limit.unwrap_or(50).clamp(1, 500);
    let (listing, more) = match (directory, context.caller().directories()) {
        (None, Some(roots)) => list_below(&context, roots, query.cursor.as_deref(), limit).await?,
        (Some(directory), _) if query.below => {
            list_below(&context, &[directory], query.cursor.as_deref(), limit).await?
        }
        (directory, _) => {
            let prefix = record::index_prefix(directory.as_deref());
            let after = query.cursor.map(|cursor| format!("{prefix}{cursor}"));
            let page = context
                .store()
                .scan::<String>(Scan::prefix(&prefix).reverse().after(after).limit(limit))
                .await?;
            (
                page.entries
                    .into_iter()
                    .map(|entry| (entry.value, entry.key[prefix.len()..].to_owned()))
                    .collect(),
                page.more,
            )
        }
    };
    let tasks = try_join_all(listing.iter().map(|(id, _)| standing(&context, id))).await?;
    let tasks =
        tasks.into_iter().flatten().filter(|task| context.caller().may_enter(task.directory.as_ref()));
    Ok(TaskPage {
        tasks: tasks.collect(),
        next: listing.last().filter(|_| more).map(|(_, position)| position.clone()),
    })
}

/// No index orders several directories by time, so this reads every index key under `roots` and sorts them.
async fn list_below(
    context: &Context,
    roots: &[String],
    cursor: Option<&str>,
    limit: usize,
) -> Result<(Listing, bool)> {
    let mut newest = BTreeMap::new();
    for prefix in roots.iter().flat_map(|root| record::index_prefixes_below(root)) {
        let mut after = None;
        loop {
            let page = context.store().scan::<String>(Scan::prefix(&prefix).after(after.take())).await?;
            after = page.entries.last().map(|last| last.key.clone());
            let positions = page
                .entries
                .into_iter()
                .filter_map(|entry| Some((entry.key.split_once('\0')?.1.to_owned(), entry.value)));
            newest.extend(positions.filter(|(position, _)| cursor.is_none_or(|cursor| **position < *cursor)));
            while newest.len() > limit + 1 {
                newest.pop_first();
            }
            if !page.more {
                break;
            }
        }
    }
    let more = newest.len() > limit;
    Ok((newest.into_iter().rev().take(limit).map(|(position, id)| (id, position)).collect(), more))
}

pub async fn messages(context: Context, query: GetMessages) -> Result<MessagePage> {
    let id = current::resolve(&context, query.task_id).await?;
    access::load_task(&context, &id).await?;
    let after = query.cursor.map(|ts| record::message_key(&id, ts));
    let scan = Scan::prefix(record::messages_prefix(&id))
        .after(after)
        .limit(query.limit.unwrap_or(200).clamp(1, 1000));
    let page = context.store().scan::<Message>(if query.reverse { scan.reverse() } else { scan }).await?;
    let next = page.entries.last().filter(|_| page.more).map(|last| last.value.ts);
    Ok(MessagePage { messages: page.entries.into_iter().map(|entry| entry.value).collect(), next })
}

//! The commands that read tasks. They go straight to the store, so they work for any host's tasks.

use futures_util::future::try_join_all;
use hotplate_protocol::task::*;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobOwner, Scan};

use crate::bare::OrBare;
use crate::record::{self, Record};
use crate::{current, job, life};

/// A task as it really stands: one that is stored as running may have lost whatever ran it.
async fn standing(context: &Context, id: &str) -> Result<Option<Task>> {
    let mut ownerless: Option<Record> = None;
    loop {
        let Some(record) = Record::load(context, id).await? else { return Ok(None) };
        if !record.status.is_active() {
            return Ok(Some(record.summary()));
        }
        // It was read before and after it had no owner, so it did not merely finish in between.
        if ownerless.as_ref() == Some(&record) {
            let crashed = record.turn_open && record.host == context.host_id();
            let (status, error) = if crashed {
                (TaskStatus::Failed, Some(life::CRASHED.to_owned()))
            } else {
                (TaskStatus::Interrupted, None)
            };
            return Ok(Some(Task { status, error, ..record.summary() }));
        }
        match context.job(job::KIND, id).owner().await? {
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
    let task = standing(&context, &id).await?.ok_or_else(|| record::not_found(&id))?;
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

pub async fn list(context: Context, query: ListTasks) -> Result<TaskPage> {
    let directory = match query.directory {
        // A directory that has since been deleted still has its tasks.
        Some(path) => Some(
            context.enter(&path).await.map_or(path, |entered| entered.caller().directory_str().to_owned()),
        ),
        None => None,
    };
    let prefix = record::index_prefix(directory.as_deref());
    let after = query.cursor.map(|cursor| format!("{prefix}{cursor}"));
    let scan = Scan::prefix(&prefix).reverse().after(after).limit(query.limit.unwrap_or(50).clamp(1, 500));
    let page = context.store().scan::<String>(scan).await?;
    let tasks = try_join_all(page.entries.iter().map(|entry| standing(&context, &entry.value))).await?;
    let next = page.entries.last().filter(|_| page.more).and_then(|last| last.key.strip_prefix(&prefix));
    Ok(TaskPage { tasks: tasks.into_iter().flatten().collect(), next: next.map(Into::into) })
}

pub async fn messages(context: Context, query: GetMessages) -> Result<MessagePage> {
    let id = current::resolve(&context, query.task_id).await?;
    Record::load(&context, &id).await?.ok_or_else(|| record::not_found(&id))?;
    let after = query.cursor.map(|ts| record::message_key(&id, ts));
    let scan = Scan::prefix(record::messages_prefix(&id))
        .after(after)
        .limit(query.limit.unwrap_or(200).clamp(1, 1000));
    let page = context.store().scan::<Message>(if query.reverse { scan.reverse() } else { scan }).await?;
    let next = page.entries.last().filter(|_| page.more).map(|last| last.value.ts);
    Ok(MessagePage { messages: page.entries.into_iter().map(|entry| entry.value).collect(), next })
}

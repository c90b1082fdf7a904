//! The commands that read tasks. They go straight to the store, so they work for any host's tasks.

use hotplate_protocol::restart::is_same_line;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobOwner, Scan};
use hotplate_standard::task::*;

use crate::commands::bare_strings::OrBare;
use crate::lifecycle;
use crate::lookup::{access, current};
use crate::mail::JOB;
use crate::memory::unsaved_failure::UnsavedFailure;
use crate::store::queue::SavedQueue;
use crate::store::record::{self, Record};

/// A task's true state. One that is stored as running may have lost its job, or have failed to store its end.
pub async fn standing(context: &Context, id: &str) -> Result<Option<Task>> {
    let mut ownerless: Option<Record> = None;
    loop {
        // Asked for in this order, because a failure leaves the memory only after it has reached the store.
        let (failure, record) =
            tokio::try_join!(biased; UnsavedFailure::load(context, id), Record::load(context, id))?;
        let Some(mut record) = record else { return Ok(None) };
        if let Some(failure) = failure.filter(|failure| failure.corrects(&record, context.host_id())) {
            let UnsavedFailure { cause, crashed, .. } = failure;
            record.leave_turn();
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
            let crashed = record.turn_open && is_same_line(&record.host, context.host_id());
            let (status, error) = if crashed {
                (TaskStatus::Failed, Some(lifecycle::CRASHED.to_owned()))
            } else {
                (TaskStatus::Interrupted, None)
            };
            record.leave_turn();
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
    let queue = SavedQueue::load(&context, &id).await?.messages;
    let task = match pending_ask(&context, &task).await? {
        // Answered between the two reads.
        None if task.status == TaskStatus::Waiting => Task { status: TaskStatus::Running, ..task },
        pending_ask => Task { pending_ask, ..task },
    };
    Ok(Task { queued_messages: Some(queue.into_iter().map(|queued| queued.message).collect()), ..task })
}

async fn pending_ask(context: &Context, task: &Task) -> Result<Option<Message>> {
    if task.status != TaskStatus::Waiting {
        return Ok(None);
    }
    record::waiting_ask(context, Record::load(context, &task.task_id).await?.as_ref()).await
}

pub async fn messages(context: Context, query: GetMessages) -> Result<MessagePage> {
    let id = current::resolve(&context, query.task_id).await?;
    let waiting = access::load_task(&context, &id).await?.pending_ask;
    let after = query.cursor.map(|ts| record::message_key(&id, ts));
    let scan = Scan::prefix(record::messages_prefix(&id))
        .after(after)
        .limit(query.limit.unwrap_or(200).clamp(1, 1000));
    let page = context.store().scan::<Message>(if query.reverse { scan.reverse() } else { scan }).await?;
    let next = page.entries.last().filter(|_| page.more).map(|last| last.value.ts);
    let mut messages: Vec<_> = page.entries.into_iter().map(|entry| entry.value).collect();
    let is_open = |message: &Message| {
        message.partial == Some(true) || (waiting == Some(message.ts) && message.outcome.is_none())
    };
    for open in messages.iter_mut().filter(|message| is_open(message)) {
        let Some(task) = standing(&context, &id).await?.filter(|task| !task.status.is_active()) else {
            break;
        };
        // It has just been closed, or else its job was killed. That is stored only with the task's next change.
        if let Some(latest) = context.store().get(&record::message_key(&id, open.ts)).await? {
            *open = latest;
        }
        if open.partial.is_some() {
            open.partial = Some(false);
        } else {
            let has_failed = task.status == TaskStatus::Failed;
            open.outcome.get_or_insert(if has_failed { AskOutcome::Failed } else { AskOutcome::Interrupted });
        }
    }
    Ok(MessagePage { messages, next })
}

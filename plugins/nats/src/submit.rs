//! Putting a task in the queue.

use async_nats::jetstream;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{FleetTask, SubmitToFleet, Submitted};
use hotplate_standard::task::{CHECK_TASK, StartNewTask};

use crate::layout::token;
use crate::link::Link;

pub const LONGEST_ID: usize = 200;

pub async fn submit(context: Context, SubmitToFleet { task, check }: SubmitToFleet) -> Result<Submitted> {
    let FleetTask { id, text, images, configuration, .. } = task;
    if !(1..=LONGEST_ID).contains(&id.len()) {
        return Err(Error::invalid("id", format_args!("it must have 1 to {LONGEST_ID} bytes")));
    }
    // Only `tasks` knows which settings are secret, and it drops those that it does not know.
    let StartNewTask { text, images, configuration, .. } = context
        .call(CHECK_TASK, &StartNewTask { text, images, configuration, ..StartNewTask::default() })
        .await
        .map_err(|error| match error.code() {
            ErrorCode::UnknownCommand => Error::new(
                ErrorCode::Unavailable,
                "submitting needs the `tasks` plugin, which checks each task",
            ),
            _ => error,
        })?;
    let (key, body) =
        (token(&id), serde_json::to_vec(&FleetTask { id, text, images, configuration, new_tab: None })?);
    let enqueue = async |link: Link| {
        link.check_room("the task", body.len(), Some(&link.layout.tasks))?;
        // One that finishes just after this look is queued again, and whoever takes it then finds its outcome.
        if check || link.layout.outcomes.get(&key).await?.is_some() {
            return Ok(false);
        }
        let message = PublishMessage::build().expected_last_subject_sequence(0).payload(body.into());
        match link.jetstream.send_publish(link.subject(&format!("task.{key}")), message).await?.await {
            Err(error) if is_duplicate(&error) => Ok(false),
            receipt => Ok(receipt.map(|_| true)?),
        }
    };
    Link::once(&context, enqueue).await.map(|queued| Submitted { queued })
}

/// A replicated stream has a code of its own for that.
fn is_duplicate(error: &PublishError) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::WrongLastSequence
        || cause.is_some_and(|cause| {
            cause.error_code() == jetstream::ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT
        })
}

//! Looking at the fleet: its status, and its outcomes as they come.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use async_nats::jetstream::kv::Store;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{RawMessageError, RawMessageErrorKind};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{Fleet, FleetHost, FleetNews, GetFleet, Outcome, Queue, WaitForFleet};
use serde::de::DeserializeOwned;

use crate::layout::token;
use crate::link::Link;

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// Each may be as long as the server's payload limit.
const READS_AT_ONCE: usize = 32;

/// `None` for a key that has been deleted, or written again since.
fn value_of<T: DeserializeOwned>(read: Result<StreamMessage, RawMessageError>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        read => Ok(serde_json::from_slice(&read?.payload).ok()),
    }
}

/// By sequence number, which needs no state on the server and so carries on through its restart.
fn values<T: DeserializeOwned>(
    bucket: &Store,
    sequences: RangeInclusive<u64>,
) -> impl Stream<Item = Result<Option<T>>> {
    stream::iter(sequences)
        .map(|sequence| bucket.stream.get_raw_message(sequence))
        .buffered(READS_AT_ONCE)
        .map(value_of)
}

async fn queue(link: &Link) -> Result<Queue> {
    let taken = link.layout.queue.get_info().await?.num_ack_pending as u64;
    let all = link.layout.tasks.get_info().await?.state.messages;
    Ok(Queue { queued: all.saturating_sub(taken), taken: taken.min(all) })
}

pub async fn status(context: Context, _: GetFleet) -> Result<Fleet> {
    let look = async |link: Link| {
        let (layout, mut hosts) = (&link.layout, Vec::<FleetHost>::new());
        let mut next = layout.hosts.stream.get_info().await?.state.first_sequence.max(1);
        // A listing that is renewed meanwhile moves to the end, so the end is looked for twice.
        for _ in 0..2 {
            let last = layout.hosts.stream.get_info().await?.state.last_sequence;
            hosts.extend(
                values(&layout.hosts, next..=last).try_collect::<Vec<_>>().await?.into_iter().flatten(),
            );
            next = last + 1;
        }
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        hosts.dedup_by(|a, b| a.name == b.name);
        Ok(Fleet {
            queue: queue(&link).await?,
            outcomes: layout.outcomes.stream.get_info().await?.state.messages,
            dead_letters: layout.dead_letters.get_info().await?.state.messages,
            hosts,
        })
    };
    Link::once(&context, look).await
}

struct Waiter<'a> {
    context: &'a Context,
    /// `None` for all.
    awaited: Option<BTreeSet<String>>,
    /// The sequence number of the last outcome that has been read, once there has been a look.
    read: Option<u64>,
    queue: Option<Queue>,
    /// How many tasks the queue has ever had.
    submitted: u64,
}

impl Waiter<'_> {
    async fn report(&mut self, outcome: Option<Outcome>) -> Result<()> {
        match outcome.filter(|outcome| self.awaited.as_mut().is_none_or(|ids| ids.remove(&outcome.id))) {
            Some(outcome) => self.context.progress(&FleetNews::Outcome(outcome)).await,
            None => Ok(()),
        }
    }

    /// Returns whether the wait is over.
    async fn look(&mut self, link: Link) -> Result<bool> {
        // First, since a task leaves the queue only after its outcome is there.
        let (queue, bucket) = (queue(&link).await?, &link.layout.outcomes);
        let written = bucket.stream.get_info().await?.state;
        let submitted = link.layout.tasks.get_info().await?.state.last_sequence;
        if submitted < std::mem::replace(&mut self.submitted, submitted)
            || self.read > Some(written.last_sequence)
        {
            return Err(Error::new(
                ErrorCode::NotFound,
                "NATS has lost what it had stored; submit the tasks again",
            ));
        }
        match (self.read, self.awaited.clone()) {
            // The bucket may hold far more than these.
            (None, Some(ids)) => {
                let read = |id: String| async move {
                    bucket
                        .stream
                        .get_last_raw_message_by_subject(&format!("{}{}", bucket.prefix, token(&id)))
                        .await
                };
                let mut outcomes = stream::iter(ids).map(read).buffered(READS_AT_ONCE).map(value_of);
                while let Some(outcome) = outcomes.try_next().await? {
                    self.report(outcome).await?;
                }
            }
            (read, _) => {
                let mut sequence = written.first_sequence.max(read.unwrap_or(0) + 1);
                let mut outcomes = values(bucket, sequence..=written.last_sequence);
                while let Some(outcome) = outcomes.try_next().await? {
                    self.report(outcome).await?;
                    (self.read, sequence) = (Some(sequence), sequence + 1);
                }
            }
        }
        self.read = Some(written.last_sequence);
        if self.queue.replace(queue) != Some(queue) {
            self.context.progress(&FleetNews::Queue(queue)).await?;
        }
        Ok(queue == Queue::default() || self.awaited.as_ref().is_some_and(BTreeSet::is_empty))
    }
}

pub async fn wait(context: Context, WaitForFleet { ids }: WaitForFleet) -> Result<()> {
    // A mistake in the settings is not worth waiting out.
    Link::open(&context).await?;
    let mut waiter = Waiter {
        context: &context,
        awaited: ids.map(BTreeSet::from_iter),
        read: None,
        queue: None,
        submitted: 0,
    };
    loop {
        match Link::once(&context, |link| waiter.look(link)).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if error.code() == ErrorCode::NotFound => return Err(error),
            Err(error) if waiter.queue.take().is_some() => {
                context.progress(&FleetNews::Problem(error.to_string())).await?
            }
            Err(_) => {}
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

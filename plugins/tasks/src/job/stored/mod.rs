//! Storing a task's life cycle. Every change is written together with its events.

mod activity;
mod checkpoints;
mod failure;

use std::time::Duration;

use activity::Activity;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};
use hotplate_standard::task::{Configuration, Message, MessageEvent};

use crate::configuration::Effective;
use crate::events;
use crate::lifecycle::Lifecycle;
use crate::lifecycle::transcript::{Change, Transcript};
use crate::lookup::current;
use crate::memory::keys::{self, secrets_key};
use crate::memory::unsaved_failure::UnsavedFailure;
use crate::settings::Settings;
use crate::store::deleting;
use crate::store::queue::SavedQueue;
use crate::store::record::{self, Record, now, waiting_ask};

/// For a turn's runner to stop, and again for its checkpoint. Its end must still be stored within limits.shutdown.
pub const WHILE_STOPPING: Duration = Duration::from_secs(2);

pub struct Stored {
    /// In the task's directory, which its events belong to.
    pub context: Context,
    lifecycle: Lifecycle,
    /// What the store holds.
    saved_record: Option<Record>,
    saved_queue: SavedQueue,
    /// What the host's memory holds.
    saved_secrets: Configuration,
    /// The messages of a failure that clients have been told of, and that the store has yet to take.
    unsaved_messages: Vec<Message>,
    has_failure_in_memory: bool,
    /// As whom the start of the open turn was recorded, if it was.
    recorded_as: Option<Context>,
    /// That of the open turn.
    pub activity: Activity,
}

async fn last_message(context: &Context, id: &str) -> Result<Option<Message>> {
    let last = Scan::prefix(record::messages_prefix(id)).reverse().limit(1);
    Ok(context.store().scan::<Message>(last).await?.entries.pop().map(|entry| entry.value))
}

impl Stored {
    pub fn new(context: &Context, lifecycle: Lifecycle) -> Self {
        Self {
            context: context.as_caller(lifecycle.record.creator.clone()),
            lifecycle,
            saved_record: None,
            saved_queue: SavedQueue::default(),
            saved_secrets: Configuration::new(),
            unsaved_messages: Vec::new(),
            has_failure_in_memory: false,
            recorded_as: None,
            activity: Activity::default(),
        }
    }

    pub async fn load(context: &Context, id: &str) -> Result<Option<Self>> {
        let (record, queue, last) = tokio::try_join!(
            Record::load(context, id),
            SavedQueue::load(context, id),
            last_message(context, id)
        )?;
        let transcript = Transcript::after(last, waiting_ask(context, record.as_ref()).await?);
        let saved_secrets: Configuration = context.memory().get(&secrets_key(id)).await?.unwrap_or_default();
        Ok(record.map(|record| {
            let mut lifecycle =
                Lifecycle::reopen(record.clone(), queue.messages.clone(), transcript, context.host_id());
            lifecycle.secrets = saved_secrets.clone();
            Self {
                saved_record: Some(record),
                saved_queue: queue,
                saved_secrets,
                ..Self::new(context, lifecycle)
            }
        }))
    }

    /// The life cycle, with its clock set.
    pub fn lifecycle(&mut self) -> &mut Lifecycle {
        self.lifecycle.transcript.now = now();
        &mut self.lifecycle
    }

    pub fn with_settings<T>(&self, read: impl FnOnce(&Effective<'_>) -> T) -> Result<T> {
        let host = &self.context.state::<Settings>()?.defaults;
        Ok(read(&Effective {
            task: &self.lifecycle.given(),
            host,
            expected_secrets: &self.lifecycle.record.secret_names,
        }))
    }

    fn publication(&self, change: Change) -> Publication {
        let task_id = self.lifecycle.record.id.clone();
        let publication = match change {
            Change::Message(action, message) => {
                Publication::new(events::MESSAGE, &[MessageEvent { task_id, action, message }])
            }
            Change::Settled(ask) => Publication::new(events::ASK_SETTLED, &(task_id, ask.ts, ask.outcome)),
            Change::Event(name, payload) => Publication::new(name, &payload),
        };
        publication.about(&self.lifecycle.record.id)
    }

    pub async fn save_secrets(&mut self) -> Result<()> {
        if self.saved_secrets == self.lifecycle.secrets {
            return Ok(());
        }
        let key = secrets_key(&self.lifecycle.record.id);
        if self.lifecycle.secrets.is_empty() {
            self.context.memory().delete(&key).await?;
        } else {
            keys::put(&self.context, &[key], &self.lifecycle.secrets).await?;
        }
        self.saved_secrets.clone_from(&self.lifecycle.secrets);
        Ok(())
    }

    /// Writes the task's entries in memory again, so that their age counts from the end of its turn.
    pub async fn refresh_memory(&self) -> Result<()> {
        let Lifecycle { record, secrets, .. } = &self.lifecycle;
        if !secrets.is_empty() {
            keys::put(&self.context, &[secrets_key(&record.id)], secrets).await?;
        }
        current::refresh(&self.context, &record.id).await
    }

    /// Undoes changes that were not stored.
    pub async fn roll_back(&mut self, before: Lifecycle) {
        self.lifecycle = before;
        // New secrets may be in memory already, and must not be used with the old settings.
        if let Err(error) = self.save_secrets().await {
            warn!(task = self.lifecycle.record.id, "its earlier secrets are lost: {error}");
            self.lifecycle.secrets.clear();
            self.save_secrets().await.ok();
        }
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.record_end().await;
        self.save_secrets().await?;
        self.write_changes().await?;
        self.unsaved_messages.clear();
        if std::mem::take(&mut self.has_failure_in_memory) {
            // Harmless if this fails: the entry no longer matches the record.
            UnsavedFailure::forget(&self.context, &self.lifecycle.record.id).await.ok();
        }
        Ok(())
    }

    async fn write_changes(&mut self) -> Result<()> {
        let changes = self.lifecycle.transcript.take_changes();
        let partial_answer = self.lifecycle.partial_answer.take_if(|_| !self.lifecycle.record.turn_open);
        let Lifecycle { record, queue, .. } = &self.lifecycle;
        let (record_changed, queue_changed) =
            (self.saved_record.as_ref() != Some(record), self.saved_queue.messages != *queue);
        if changes.is_empty() && !record_changed && !queue_changed {
            return Ok(());
        }
        let mut batch = Batch::new();
        if record_changed {
            record.index(self.saved_record.as_ref(), &mut batch)?;
            batch.put(&record::task_key(&record.id), record)?;
        }
        if let Some(text) = partial_answer {
            record.put_partial_answer(text, &mut batch)?;
        }
        let new_queue =
            queue_changed.then(|| self.saved_queue.change_to(&record.id, queue, &mut batch)).transpose()?;
        for message in &self.unsaved_messages {
            batch.put(&record::message_key(&record.id, message.ts), message)?;
        }
        for change in changes {
            if let Some(message) = change.message() {
                batch.put(&record::message_key(&record.id, message.ts), message)?;
                record.index_message(message, &mut batch);
            }
            batch.emit(self.publication(change));
        }
        self.context.store().commit(batch).await?;
        self.saved_record = Some(record.clone());
        if let Some(new_queue) = new_queue {
            self.saved_queue = new_queue;
        }
        Ok(())
    }

    pub async fn delete(&mut self) -> Result<()> {
        let record = &self.lifecycle.record;
        let listed = self.saved_record.as_ref().unwrap_or(record).index_keys();
        deleting::remove(&self.context, &record.id, &listed, record.has_checkpoints).await?;
        // Leave nothing for the next commit to write, except the removal of the secrets.
        (self.saved_record, self.saved_queue.messages) =
            (Some(self.lifecycle.record.clone()), self.lifecycle.queue.clone());
        self.lifecycle.secrets.clear();
        Ok(())
    }
}

//! A task's life joined to the store: every change is written together with its events.

use hotplate_protocol::task::{Configuration, Message, MessageEvent};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};

use crate::configuration::Effective;
use crate::life::Life;
use crate::memory::{self, secrets_key};
use crate::record::{self, Queued, Record, now};
use crate::settings::Settings;
use crate::transcript::{Change, Transcript};
use crate::{current, events};

pub struct Stored {
    /// In the task's directory, which its events belong to.
    pub context: Context,
    life: Life,
    /// What the store holds.
    saved_record: Option<Record>,
    saved_queue: Vec<Queued>,
    /// What the host's memory holds.
    saved_secrets: Configuration,
}

impl Stored {
    pub fn new(context: &Context, life: Life) -> Self {
        Self {
            context: context.as_caller(life.record.creator.clone()),
            life,
            saved_record: None,
            saved_queue: Vec::new(),
            saved_secrets: Configuration::new(),
        }
    }

    pub async fn load(context: &Context, id: &str) -> Result<Option<Self>> {
        let last_message =
            context.store().scan::<Message>(Scan::prefix(record::messages_prefix(id)).reverse().limit(1));
        let (record, queue, mut last) =
            tokio::try_join!(Record::load(context, id), record::load_queue(context, id), last_message)?;
        let saved_secrets: Configuration = context.memory().get(&secrets_key(id)).await?.unwrap_or_default();
        Ok(record.map(|record| {
            let transcript = Transcript::after(last.entries.pop().map(|entry| entry.value));
            let mut life = Life::reopen(record.clone(), queue.clone(), transcript, context.host_id());
            life.secrets = saved_secrets.clone();
            Self { saved_record: Some(record), saved_queue: queue, saved_secrets, ..Self::new(context, life) }
        }))
    }

    /// The life cycle, with its clock set.
    pub fn life(&mut self) -> &mut Life {
        self.life.transcript.now = now();
        &mut self.life
    }

    pub fn with_settings<T>(&self, read: impl FnOnce(&Effective<'_>) -> T) -> Result<T> {
        let host = &self.context.state::<Settings>()?.defaults;
        Ok(read(&Effective {
            task: &self.life.given(),
            host,
            expected_secrets: &self.life.record.secret_names,
        }))
    }

    fn publication(&self, change: Change) -> Publication {
        let task_id = self.life.record.id.clone();
        let publication = match change {
            Change::Message(action, message) => {
                Publication::new(events::MESSAGE, &[MessageEvent { task_id, action, message }])
            }
            Change::Event(name, payload) => Publication::new(name, &payload),
        };
        publication.about(&self.life.record.id)
    }

    pub async fn save_secrets(&mut self) -> Result<()> {
        if self.saved_secrets == self.life.secrets {
            return Ok(());
        }
        let key = secrets_key(&self.life.record.id);
        if self.life.secrets.is_empty() {
            self.context.memory().delete(&key).await?;
        } else {
            memory::put(&self.context, &[key], &self.life.secrets).await?;
        }
        self.saved_secrets.clone_from(&self.life.secrets);
        Ok(())
    }

    /// Writes the task's entries in memory again, so that their age counts from the end of its turn.
    pub async fn refresh_memory(&mut self) {
        self.saved_secrets.clear();
        if let Err(error) =
            self.save_secrets().await.and(current::refresh(&self.context, &self.life.record.id).await)
        {
            debug!(task = self.life.record.id, "its entries in memory were not refreshed: {error}");
        }
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.save_secrets().await?;
        let changes = self.life.transcript.take_changes();
        let Life { record, queue, .. } = &self.life;
        let (record_changed, queue_changed) =
            (self.saved_record.as_ref() != Some(record), self.saved_queue != *queue);
        if changes.is_empty() && !record_changed && !queue_changed {
            return Ok(());
        }
        let mut batch = Batch::new();
        if self.saved_record.is_none() {
            record.index(&mut batch)?;
        }
        if record_changed {
            batch.put(&record::task_key(&record.id), record)?;
        }
        if queue_changed && queue.is_empty() {
            batch.delete(&record::queue_key(&record.id));
        } else if queue_changed {
            batch.put(&record::queue_key(&record.id), queue)?;
        }
        for change in changes {
            if let Change::Message(_, message) = &change {
                batch.put(&record::message_key(&record.id, message.ts), message)?;
            }
            batch.emit(self.publication(change));
        }
        self.context.store().commit(batch).await?;
        self.saved_record = Some(record.clone());
        if queue_changed {
            self.saved_queue.clone_from(queue);
        }
        Ok(())
    }

    pub async fn delete(&mut self) -> Result<()> {
        let id = &self.life.record.id;
        let mut batch = Batch::new();
        for key in [record::task_key(id), record::queue_key(id)].iter().chain(&self.life.record.index_keys())
        {
            batch.delete(key);
        }
        batch.delete_prefix(&record::messages_prefix(id));
        for event in [events::RELEASED, events::DELETED] {
            batch.emit(Publication::new(event, &[id]).about(id));
        }
        self.context.store().commit(batch).await?;
        self.context.memory().delete(&secrets_key(id)).await
    }

    /// Fails the task over a change that could not be stored. If that cannot be stored either, clients
    /// are still told: they would otherwise wait for ever.
    pub async fn fail_without_store(&mut self, cause: &Error) -> Result<()> {
        let life = self.life();
        life.transcript.take_changes();
        life.give_up(&format!("the task could not be saved: {cause}"));
        let changes = life.transcript.clone().take_changes();
        if self.commit().await.is_err() {
            for change in changes {
                self.context.emit(self.publication(change)).await?;
            }
        }
        Ok(())
    }
}

//! One delivery of a task to this host, and all that is said to NATS about it.

use std::time::Duration;

use async_nats::jetstream::kv::CreateErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::RawMessageErrorKind;
use async_nats::jetstream::{AckKind, Message};
use hotplate_sdk::prelude::*;
use hotplate_standard::fleet::{Outcome, OutcomeStatus};
pub use hotplate_standard::now;
use hotplate_standard::task::TokenUsage;

use crate::layout::token;
use crate::link::Link;
use crate::settings::Settings;
use crate::submit::LONGEST_ID;

const CLAIMS: &str = "claim/";

/// Any connection can answer it, so it can be passed to the next generation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    pub id: String,
    pub attempt: u64,
    pub fleet: String,
    subject: String,
    sequence: u64,
    reply_to: String,
}

impl Delivery {
    pub fn of(context: &Context, message: &Message) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let (info, subject) = (message.info().map_err(Error::failed)?, message.subject.to_string());
        // Anyone may have published it, and even one that cannot be read needs an outcome.
        let named = serde_json::from_slice(&message.payload).ok().map(|Named { id }| id);
        let id = named.filter(|id| (1..=LONGEST_ID).contains(&id.len()));
        Ok(Self {
            id: id.unwrap_or_else(|| {
                format!("{:.LONGEST_ID$}", subject.splitn(3, '.').last().unwrap_or_default())
            }),
            attempt: info.delivered.unsigned_abs(),
            fleet: context.state::<Settings>()?.fleet.clone(),
            subject,
            sequence: info.stream_sequence,
            reply_to: message.reply.as_deref().unwrap_or_default().to_owned(),
        })
    }

    pub fn outcome(&self, host: &str, status: OutcomeStatus, error: Option<String>) -> Outcome {
        Outcome {
            id: self.id.clone(),
            status,
            host: host.to_owned(),
            task_id: None,
            attempt: self.attempt,
            result: None,
            error,
            cap: None,
            omitted: None,
            token_usage: TokenUsage::default(),
            finished_at: now(),
        }
    }

    pub async fn has_outcome(&self, link: &Link) -> Result<bool> {
        Ok(link.layout.outcomes.get(token(&self.id)).await?.is_some())
    }

    /// On a server that has lost its store, the same number may be another task by now.
    async fn is_queued(&self, link: &Link) -> Result<bool> {
        match link.layout.tasks.get_raw_message(self.sequence).await {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(false),
            queued => Ok(*queued?.subject == *self.subject),
        }
    }

    async fn answer(&self, link: &Link, answer: AckKind) -> Result<()> {
        if self.is_queued(link).await? {
            link.client.request(self.reply_to.clone(), answer.into()).await?;
        }
        Ok(())
    }

    pub async fn keep(&self, link: &Link) -> Result<()> {
        self.answer(link, AckKind::Progress).await
    }

    pub async fn give_back(&self, link: &Link) -> Result<()> {
        self.answer(link, AckKind::Nak(Some(Duration::from_secs(1)))).await
    }

    /// Takes it out of the queue. It must have an outcome.
    pub async fn acknowledge(&self, link: &Link) -> Result<()> {
        self.answer(link, AckKind::Ack).await
    }

    /// Records the outcome, unless another attempt has been first, and then acknowledges.
    pub async fn settle(&self, link: &Link, outcome: &Outcome) -> Result<()> {
        let value = fitted(outcome.clone(), link.room(Some(&link.layout.outcomes.stream)))?;
        match link.layout.outcomes.create(token(&self.id), value.into()).await {
            Err(error) if error.kind() != CreateErrorKind::AlreadyExists => Err(error.into()),
            _ => self.acknowledge(link).await,
        }
    }

    pub async fn bury(&self, link: &Link, body: &[u8], outcome: &Outcome) -> Result<()> {
        let key = token(&self.id);
        let letter = PublishMessage::build().message_id(format!("{key}-{}", self.sequence));
        let letter = if body.len() > link.room(Some(&link.layout.dead_letters)) {
            letter.header("Hotplate-Omitted", body.len().to_string())
        } else {
            letter.payload(body.to_vec().into())
        };
        link.jetstream.send_publish(link.subject(&format!("dead.{key}")), letter).await?.await?;
        self.settle(link, outcome).await
    }
}

/// Its JSON, with as much of the start of its text left out as it takes.
fn fitted(mut outcome: Outcome, room: usize) -> Result<Vec<u8>> {
    loop {
        let value = serde_json::to_vec(&outcome)?;
        let text = outcome.result.as_mut().filter(|result| !result.is_empty()).or(outcome.error.as_mut());
        let Some(text) = text.filter(|text| value.len() > room && !text.is_empty()) else { return Ok(value) };
        // A byte of text is one to six of JSON.
        let cut = text.ceil_char_boundary((value.len() - room).div_ceil(6).max(64));
        text.drain(..cut);
        *outcome.omitted.get_or_insert(0) += cut;
    }
}

/// A delivery whose task has started. It is kept in the host's memory, which outlives a reload or a crash of the plugin.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub delivery: Delivery,
    pub task_id: String,
    /// Why this host has cancelled the task.
    pub overdue: Option<String>,
}

impl Claim {
    fn key(&self) -> String {
        format!("{CLAIMS}{}/{}", self.delivery.fleet, self.delivery.id)
    }

    pub async fn save(&self, context: &Context) -> Result<()> {
        context.memory().put(&self.key(), self).await
    }

    pub async fn forget(&self, context: &Context) -> Result<()> {
        context.memory().delete(&self.key()).await
    }

    pub async fn all(context: &Context) -> Result<Vec<Self>> {
        Ok(context.memory().all(CLAIMS).await?.into_iter().map(|entry| entry.value).collect())
    }
}

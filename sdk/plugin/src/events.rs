//! Publishing to the bus, and reading from it.

use hotplate_protocol::host::{Subscribe, Subscribed};
use hotplate_protocol::link::{Kind, Message, PublishHead, Request};
use hotplate_protocol::server::{Event, EventHead};
use hotplate_protocol::{ErrorCode, json};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::exchange::Exchange;

/// An event to publish. It belongs to the directory of the context that publishes it.
pub struct Publication {
    name: String,
    payload: serde_json::Result<Box<RawValue>>,
    subject: Option<String>,
    to_caller: bool,
}

impl Publication {
    /// An event that the plugin has declared with [`Plugin::event`](crate::Plugin::event).
    pub fn new(name: &str, payload: &impl Serialize) -> Self {
        Self { name: name.to_owned(), payload: json::to_raw(payload), subject: None, to_caller: false }
    }

    /// Says what the event is about, so that subscribers can filter by it.
    #[must_use]
    pub fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    /// Sends it to the calling connection alone, whatever that has subscribed to.
    #[must_use]
    pub fn to_caller(self) -> Self {
        Self { to_caller: true, ..self }
    }

    pub(crate) fn address(self, context: &Context) -> Result<(PublishHead, Box<RawValue>)> {
        let Self { name, payload, subject, to_caller } = self;
        if !context.host.declared().manifest.events.iter().any(|event| event.name == name) {
            return Err(Error::failed(format_args!(
                "the event `{name}` is not declared; add it with `Plugin::event`"
            )));
        }
        let payload = payload?;
        // Its receivers read it untyped, and have nobody to refuse it to.
        json::refuse_wide_integers(payload.get().as_bytes()).map_err(|error| {
            Error::failed(format_args!("the event `{name}` cannot be published: {error}"))
        })?;
        let event = EventHead {
            name,
            seq: None,
            directory: Some(context.caller.directory_str().to_owned()),
            subject,
        };
        event.check_size(payload.get().len(), context.host.hello.frame_limit)?;
        let to = to_caller.then(|| context.caller.client().unwrap_or_default().to_owned());
        Ok((PublishHead { event, to }, payload))
    }
}

impl Context {
    /// Publishes an event to every subscriber.
    pub async fn publish(&self, name: &str, payload: &(impl Serialize + Sync)) -> Result<()> {
        self.emit(Publication::new(name, payload)).await
    }

    /// Publishes an event that has a subject or a single receiver.
    pub async fn emit(&self, publication: Publication) -> Result<()> {
        let (head, payload) = publication.address(self)?;
        self.host.sends.opened().await;
        self.host.send_charged(Kind::Publish, 0, &head, payload.get().as_bytes());
        Ok(())
    }

    /// Reads, from now on, the events whose names match one of `globs`. For a subscription that
    /// carries on across reloads, use [`Plugin::on`](crate::Plugin::on).
    pub async fn subscribe(&self, globs: &[&str]) -> Result<Subscription> {
        self.subscribe_with(globs, Subscribe::default()).await
    }

    /// Like [`Context::subscribe`], for the events [about](Publication::about) one subject.
    pub async fn subscribe_about(&self, globs: &[&str], subject: &str) -> Result<Subscription> {
        self.subscribe_with(globs, Subscribe { subject: Some(subject.to_owned()), ..Subscribe::default() })
            .await
    }

    /// Like [`Context::subscribe`], starting with the events after `seq`. If the host no longer has them all, the
    /// subscription begins by saying so.
    pub async fn subscribe_after(&self, globs: &[&str], seq: u64) -> Result<Subscription> {
        self.subscribe_with(globs, Subscribe { since: Some(seq), ..Subscribe::default() }).await
    }

    async fn subscribe_with(&self, globs: &[&str], rest: Subscribe) -> Result<Subscription> {
        let events = Some(globs.iter().map(|&glob| glob.to_owned()).collect());
        let request = Request::Subscribe(Subscribe { events, ..rest });
        let mut exchange = Exchange::start(None, &self.host, Kind::Request, &request, b"").await;
        let Subscribed { complete, .. } = serde_json::from_slice(&exchange.next().await?.body)?;
        Ok(Subscription { exchange, is_at_gap: !complete })
    }
}

/// Events from [`Context::subscribe`], until it is dropped.
pub struct Subscription {
    exchange: Exchange,
    is_at_gap: bool,
}

impl Subscription {
    /// The next event. Cancel safe. Fails with `overloaded` at a place where events were missed, and
    /// can be read on from there.
    pub async fn next(&mut self) -> Result<Event> {
        while !std::mem::take(&mut self.is_at_gap) {
            let incoming = self.exchange.next().await?;
            match incoming.kind {
                Kind::Event => return parse_event(&incoming.message()),
                kind => self.is_at_gap = kind == Kind::Gap,
            }
        }
        Err(Error::new(ErrorCode::Overloaded, "the subscription fell behind and missed events"))
    }
}

pub(crate) fn parse_event(message: &Message<'_>) -> Result<Event> {
    Ok(Event::new(message.parse_head()?, serde_json::from_slice(message.body)?))
}

//! Copying chosen events from the bus to a stream. While NATS is down they wait in the host's ring.

use std::time::Duration;

use async_nats::jetstream::message::PublishMessage;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use hotplate_protocol::Command as _;
use hotplate_protocol::host::{GetStatus, PLUGIN_LOADED, PluginState, Status};
use hotplate_sdk::Subscription;
use hotplate_sdk::prelude::*;
use tokio::time::timeout;

use crate::layout::token;
use crate::link::Link;
use crate::settings::Settings;

/// In memory: the `seq` up to which events have been dealt with.
const CURSOR: &str = "forwarded";
/// In memory, the id of the host that began to forward, which `hotplate restart` keeps. In the store, the last such.
const FORWARDER: &str = "forwarder";
/// Stands in for an event's name.
const GAP: &str = "_gap";
const MOST_IN_FLIGHT: usize = 128;
const LONGEST_REPLAY: Duration = Duration::from_secs(5);

enum Item {
    Event(Event),
    Gap(&'static str),
}

pub struct Forwarder<'a> {
    context: &'a Context,
    name: &'a str,
    /// `None` if no event is chosen.
    subscription: Option<Subscription>,
    cursor: u64,
    first_host: String,
    /// Read from the bus, and not yet known to be in the stream.
    unsent: Vec<Item>,
}

impl<'a> Forwarder<'a> {
    pub async fn start(context: &'a Context, name: &'a str, status: &Status) -> Result<Self> {
        let globs: Vec<&str> = context.state::<Settings>()?.events.iter().map(String::as_str).collect();
        let first_host =
            context.memory().get(FORWARDER).await?.unwrap_or_else(|| context.host_id().to_owned());
        context.memory().put(FORWARDER, &first_host).await?;
        let mut forwarder =
            Self { context, name, subscription: None, cursor: 0, first_host, unsent: Vec::new() };
        if globs.is_empty() {
            return forget(context).await.map(|()| forwarder);
        }
        forwarder.cursor = match context.memory().get(CURSOR).await? {
            Some(cursor) => cursor,
            None => seq_of_loading(context, status).await.unwrap_or(status.seq),
        };
        context.memory().put(CURSOR, &forwarder.cursor).await?;
        forwarder.subscription = Some(context.subscribe_after(&globs, forwarder.cursor).await?);
        if context
            .store()
            .get::<String>(FORWARDER)
            .await?
            .is_some_and(|earlier| earlier != forwarder.first_host)
        {
            forwarder.unsent.push(Item::Gap("the host has restarted, or was out of the fleet"));
        } else {
            context.store().put(FORWARDER, &forwarder.first_host).await?;
        }
        Ok(forwarder)
    }

    /// Ends only by failing. Cancel safe.
    pub async fn run(&mut self) -> Result<()> {
        loop {
            if self.unsent.is_empty() {
                let Some(subscription) = &mut self.subscription else { return std::future::pending().await };
                self.unsent.push(item_of(subscription.next().await)?);
            }
            self.flush().await?;
        }
    }

    /// Sends all that has arrived.
    pub async fn flush(&mut self) -> Result<()> {
        while self.gather()? {
            Link::persist(self.context, |link| self.send(link)).await;
            let last = self
                .unsent
                .iter()
                .rev()
                .find_map(|item| if let Item::Event(event) = item { event.seq } else { None });
            if self.unsent.drain(..).any(|item| matches!(item, Item::Gap(_))) {
                self.context.store().put(FORWARDER, &self.first_host).await?;
            }
            self.cursor = last.unwrap_or(self.cursor);
            self.context.memory().put(CURSOR, &self.cursor).await?;
        }
        Ok(())
    }

    /// Moves the cursor past the events that were not chosen, lest the next generation take those for a gap.
    pub async fn hand_over(&mut self) -> Result<()> {
        let Status { seq: latest, plugins, .. } = host_status(self.context).await?;
        if !plugins
            .iter()
            .any(|plugin| plugin.name == self.context.plugin_name() && plugin.state != PluginState::Unloaded)
        {
            return forget(self.context).await;
        }
        // Otherwise its budget may make a full subscription look empty.
        tokio::task::yield_now().await;
        if self.subscription.is_some() && !self.gather()? {
            self.context.memory().put(CURSOR, &latest).await?;
        }
        Ok(())
    }

    /// Returns whether there is anything to send.
    fn gather(&mut self) -> Result<bool> {
        while self.unsent.len() < MOST_IN_FLIGHT
            && let Some(next) =
                self.subscription.as_mut().and_then(|subscription| subscription.next().now_or_never())
        {
            self.unsent.push(item_of(next)?);
        }
        Ok(!self.unsent.is_empty())
    }

    async fn send(&self, link: Link) -> Result<()> {
        let (host_id, mut after, mut receipts) = (&*self.first_host, self.cursor, Vec::new());
        for item in &self.unsent {
            let (name, mut body, id) = match item {
                Item::Event(event) => {
                    after = event.seq.unwrap_or(after);
                    (&*event.name, json!(event), format!("{host_id}-{after}"))
                }
                Item::Gap(reason) => (
                    GAP,
                    json!({ "eventName": GAP, "reason": reason }),
                    format!("{host_id}-{after}-{reason}"),
                ),
            };
            (body["host"], body["hostId"]) = (self.name.into(), host_id.into());
            let mut bytes = serde_json::to_vec(&body)?;
            if bytes.len() > link.room(Some(&link.layout.events)) {
                let subject = body["subject"].as_str().map(|subject| format!("{subject:.200}"));
                (body["payload"], body["subject"], body["omitted"]) =
                    (Value::Null, subject.into(), bytes.len().into());
                bytes = serde_json::to_vec(&body)?;
            }
            // By its id the server drops what is sent again after a lost receipt.
            let message = PublishMessage::build().message_id(id).payload(bytes.into());
            let subject = link.subject(&format!("event.{}.{}", self.name, token(name)));
            receipts.push(link.jetstream.send_publish(subject, message).await?.into_future());
        }
        Ok(try_join_all(receipts).await.map(drop)?)
    }
}

/// Forwarding begins there, because clients are served before this job has started. `None` once the ring has turned over.
async fn seq_of_loading(context: &Context, status: &Status) -> Option<u64> {
    let own = status.plugins.iter().find(|plugin| plugin.name == context.plugin_name())?;
    let (mut events, mut latest) = (context.subscribe_after(&["*"], 0).await.ok()?, None);
    // A host that this one has replaced may have had a generation of the same number.
    while let Ok(Ok(Event { name, payload, seq, .. })) = timeout(LONGEST_REPLAY, events.next()).await {
        if name == PLUGIN_LOADED && payload["name"] == own.name && payload["generation"] == own.generation {
            latest = seq;
        }
        if seq >= Some(status.seq) {
            break;
        }
    }
    latest
}

/// What happens from now on is never published, even if the host comes back to the fleet.
pub async fn forget(context: &Context) -> Result<()> {
    if context.memory().get::<u64>(CURSOR).await?.is_some() {
        context.memory().delete(CURSOR).await?;
        context.store().put(FORWARDER, &"").await?;
    }
    Ok(())
}

fn item_of(next: Result<Event>) -> Result<Item> {
    match next {
        Err(error) if error.code() == ErrorCode::Overloaded => {
            warn!("events left the host's ring (limits.event_ring) before they reached NATS");
            Ok(Item::Gap("events left the host's ring before they could be sent"))
        }
        event => event.map(Item::Event),
    }
}

pub async fn host_status(context: &Context) -> Result<Status> {
    context.call(GetStatus::NAME, &GetStatus {}).await
}

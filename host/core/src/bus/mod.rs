//! The event bus: one sequence of events, filtered for each subscriber and kept for replay.

mod filter;
mod ring;

pub use filter::Filter;
use hotplate_protocol::host::{Subscribe, Subscribed};
use hotplate_protocol::link::{self, Kind, Manifest, PublishHead, WINDOW};
use hotplate_protocol::server::EventHead;
use hotplate_protocol::{Caller, Error};
pub use ring::{Record, Ring};

use crate::plugins::{LinkOutbox, check_payload};
use crate::state::{State, to_json};

/// A plugin's subscription: a place in the ring, which moves on as the plugin returns credit.
pub struct Feed {
    pub filter: Filter,
    /// The last `seq` that has been considered for it.
    pub cursor: u64,
    pub unacknowledged: usize,
}

impl Feed {
    pub fn pump(&mut self, ring: &Ring, id: u64, outbox: &mut LinkOutbox) {
        if self.unacknowledged < WINDOW && !ring.reaches(self.cursor) {
            outbox.signal(Kind::Gap, id);
        }
        for (seq, event) in ring.after(self.cursor) {
            if self.unacknowledged >= WINDOW {
                return;
            }
            self.cursor = seq;
            if self.filter.admits(event) {
                self.unacknowledged +=
                    outbox.push(|out| link::write(out, Kind::Event, id, &event.head, event.payload()));
            }
        }
    }
}

impl State {
    /// Publishes one of the host's own events.
    pub fn publish_own(&mut self, name: &str, subject: &str, payload: &impl serde::Serialize) {
        let head =
            EventHead { name: name.to_owned(), subject: Some(subject.to_owned()), ..EventHead::default() };
        self.publish(head, false, &to_json(payload));
    }

    pub fn publish_for(&mut self, publisher: &Manifest, head: PublishHead, payload: &[u8]) {
        let PublishHead { event, to } = head;
        // The SDK has already failed the publisher for each of these.
        let declared = publisher.events.iter().find(|declared| declared.name == event.name);
        let fits = event
            .check_size(payload.len(), self.limits().frame)
            .and_then(|()| check_payload(payload, usize::MAX));
        match (declared, fits, to) {
            (Some(declared), Ok(()), None) => self.publish(event, declared.default, payload),
            (Some(_), Ok(()), Some(client)) => {
                self.send_event_to(&client, &Record::new(EventHead { seq: None, ..event }, false, payload));
            }
            _ => tracing::error!(
                plugin = publisher.name,
                event = event.name,
                "dropped an undeclared, malformed or oversized event"
            ),
        }
    }

    fn publish(&mut self, head: EventHead, default: bool, payload: &[u8]) {
        let event = Record::new(EventHead { seq: Some(self.ring.latest() + 1), ..head }, default, payload);
        self.broadcast(&event);
        self.ring.push(event);
        self.pump_feeds();
    }

    /// Works out a subscription. The reply's `seq` is where its events start.
    pub fn plan_subscription(
        &self,
        request: Subscribe,
        caller: &Caller,
    ) -> Result<(Filter, Subscribed), Error> {
        let directory =
            request.directory.map(|path| crate::router::enter(caller, &path, "directory")).transpose()?;
        let filter = Filter::new(
            request.events.as_deref(),
            directory.map(|caller| caller.directory_str().to_owned()),
            request.subject,
        )?;
        let same_host = request.host_id.is_none_or(|id| id == self.identity.id);
        let (complete, seq) = match request.since {
            None => (same_host, self.ring.latest()),
            Some(since) if same_host && self.ring.reaches(since) => (true, since),
            Some(_) => (false, self.ring.earliest()),
        };
        Ok((filter, Subscribed { complete, host_id: self.identity.id.clone(), seq }))
    }
}

//! The event bus: one sequence of events, filtered for each subscriber and kept for replay.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::Error;
use hotplate_protocol::host::*;
use hotplate_protocol::link::{self, Kind, Manifest, PublishHead};
use hotplate_protocol::restart::is_same_line;
use hotplate_protocol::server::EventHead;

use super::router::Router;
use crate::base::{ClientId, ExchangeId, GenerationId, PluginRequest, Time, check_payload, to_json};
use crate::boundary::peer::Request;
use crate::boundary::{Event, Filter, Reach};
use crate::tables::feed::Feed;
use crate::tables::generations::Stage;

const CLIENT_EVENTS: [&str; 2] = [CLIENT_CONNECTED, CLIENT_DISCONNECTED];
const PLUGIN_EVENTS: [&str; 3] = [PLUGIN_LOADED, PLUGIN_UNLOADED, PLUGIN_FAILED];
/// The id under which a generation gets the events that its manifest subscribes to.
const MANIFEST_FEED: u64 = 0;
/// Others get their turn in between.
const BETWEEN_BLOCKS: Duration = Duration::from_millis(2);

pub(super) fn own_event_names() -> impl Iterator<Item = &'static str> {
    CLIENT_EVENTS.into_iter().chain(PLUGIN_EVENTS)
}

pub(super) fn is_own_event(name: &str) -> bool {
    own_event_names().any(|own| own == name)
}

pub(super) fn describe_own_events() -> impl Iterator<Item = EventInfo> {
    let of_clients = CLIENT_EVENTS.into_iter().map(|name| EventInfo::of::<ClientInfo>(name, false));
    of_clients.chain(PLUGIN_EVENTS.map(|name| EventInfo::of::<PluginInfo>(name, false)))
}

impl Router {
    pub(super) fn publish_own(&mut self, name: &str, subject: &str, payload: &impl serde::Serialize) {
        // A new host says what it has loaded only if it takes over.
        if self.succession.joining().is_some() {
            return;
        }
        let head =
            EventHead { name: name.to_owned(), subject: Some(subject.to_owned()), ..EventHead::default() };
        self.publish(head, Reach::default(), &to_json(payload));
    }

    pub(super) fn publish_for(&mut self, publisher: &Manifest, head: PublishHead, payload: &[u8]) {
        let PublishHead { event, to } = head;
        // The SDK has already failed the publisher for each of these.
        let declared = publisher.events.iter().find(|declared| declared.name == event.name);
        let fits = event
            .check_size(payload.len(), self.limits().frame)
            .and_then(|()| check_payload(payload, usize::MAX));
        match (declared, fits, to) {
            (Some(declared), Ok(()), None) => {
                let is_shared = event.subject.is_some() && publisher.jobs.iter().any(|kind| kind.shared);
                self.publish(
                    event,
                    Reach { is_default: declared.default, is_shared, is_foreign: false },
                    payload,
                )
            }
            (Some(_), Ok(()), Some(client)) => self.send_direct(event, client, false, payload),
            _ => tracing::error!(
                plugin = publisher.name,
                event = event.name,
                "dropped an undeclared, malformed or oversized event"
            ),
        }
    }

    /// Only the head numbers events. Any other host of its line gets its own back, in their place among the rest.
    pub(super) fn publish(&mut self, head: EventHead, reach: Reach, payload: &[u8]) {
        match self.live_head().and_then(|head| self.peers.get_mut(head)) {
            Some(peer) => {
                _ = peer.outbox().push(|out| link::write(out, Kind::Publish, reach.into(), &head, payload))
            }
            None => self.add_to_sequence(head, reach, payload),
        }
    }

    pub(super) fn add_to_sequence(&mut self, head: EventHead, reach: Reach, payload: &[u8]) {
        let head = EventHead { seq: Some(self.ring.latest() + 1), ..head };
        let event = Arc::new(Event::new(head, reach, payload));
        self.clients.broadcast(&event);
        self.peers.iter_mut().for_each(|(_, peer)| peer.offer(&event));
        self.ring.push(event);
        self.last_published = self.now;
        self.pump_feeds();
    }

    /// The ring is compressed once no event has come for as long as a plugin may be idle.
    pub(super) fn next_packing(&self) -> Option<Time> {
        let due = self.last_published + self.limits().plugin_idle;
        self.ring.is_worth_packing().then(|| due.max(self.now + BETWEEN_BLOCKS))
    }

    pub(super) fn pack_ring(&mut self) {
        if self.ring.is_worth_packing() && self.now - self.last_published >= self.limits().plugin_idle {
            self.ring.pack_a_block();
        }
    }

    /// Works out a subscription whose directory has been resolved. The reply's `seq` is where its events start.
    fn plan_subscription(&self, request: Subscribe) -> Result<(Filter, Subscribed), Error> {
        let filter = Filter::new(request.events.as_deref(), request.directory, request.subject)?;
        let is_same_host = request.host_id.is_none_or(|id| is_same_line(&id, &self.identity.id));
        let (complete, seq) = match request.since {
            None => (is_same_host, self.ring.latest()),
            Some(since) if is_same_host && self.ring.reaches(since) => (true, since),
            Some(_) => (false, self.ring.earliest()),
        };
        Ok((filter, Subscribed { complete, host_id: self.identity.id.clone(), seq }))
    }

    /// Returns the reply.
    pub(super) fn subscribe_client(
        &mut self,
        client: ClientId,
        request: Subscribe,
    ) -> Result<Vec<u8>, Error> {
        let (filter, subscribed) = self.plan_subscription(request)?;
        self.clients.set_filter(client, filter, Some(subscribed.seq).filter(|&seq| seq < self.ring.latest()));
        Ok(to_json(&subscribed))
    }

    pub(super) fn subscribe_plugin(&mut self, asker: PluginRequest, request: Subscribe) -> Result<(), Error> {
        let (filter, subscribed) = self.plan_subscription(request)?;
        if let Some(generation) = self.generations.get_mut(asker.generation) {
            generation
                .outbox()
                .push(|out| link::write_bare(out, Kind::Progress, asker.id.into(), &to_json(&subscribed)));
            generation.subscribe(asker.id, Feed::new(filter, subscribed.seq));
        }
        self.pump_feeds();
        Ok(())
    }

    pub(super) fn credit_feed(&mut self, from: GenerationId, id: ExchangeId, bytes: usize) {
        let Some(generation) = self.generations.get_mut(from) else { return };
        let feed = match generation.stage() {
            _ if id != MANIFEST_FEED.into() => generation.feed(id),
            Stage::Current => self.plugins.get_mut(generation.plugin()).and_then(|plugin| plugin.feed()),
            // The subscription has moved on, but this shows that one of its last events has been handled.
            _ => return generation.restart_wait(),
        };
        feed.into_iter().for_each(|feed| feed.credit(bytes));
        self.pump_feeds();
    }

    pub fn latest_event(&self) -> u64 {
        self.ring.latest()
    }

    /// Sends each plugin the events that it subscribes to, as far as its credit goes.
    pub(super) fn pump_feeds(&mut self) {
        // So each event is handled once in a line, however many hosts it has.
        let handles_events = self.succession.is_head() && !self.succession.is_frozen();
        let plugins = self.plugins.iter_mut().take_while(|_| handles_events);
        for (feed, current) in plugins.filter_map(|plugin| plugin.open_feed()) {
            let Some(generation) = self.generations.get_mut(current) else { continue };
            // Every host has clients and loads plugins, so that is no reason to start one.
            let is_reason_to_start = |event: &Event| !is_own_event(&event.head().name);
            if !generation.is_dormant() || feed.skip_to(self.ring.after(feed.cursor()), is_reason_to_start) {
                feed.pump(self.ring.after(feed.cursor()), MANIFEST_FEED.into(), generation.outbox());
            }
        }
        for (_, generation) in self.generations.iter_mut() {
            generation
                .for_each_feed(|feed, id, outbox| feed.pump(self.ring.after(feed.cursor()), id, outbox));
        }
    }

    /// Tells a plugin's current generation of the events and the jobs that its predecessors lost.
    pub(super) fn report_losses(&mut self, name: &str) {
        let Some(plugin) = self.plugins.get_mut(name) else { return };
        if let Some(head) = self.succession.replaced_by() {
            for (job, _) in plugin.take_losses() {
                self.notify(head, &Request::JobLost { plugin: name.into(), job }, b"");
            }
            return;
        }
        let Some(current) = plugin.taker().ok().flatten().and_then(|id| self.generations.get_mut(id)) else {
            return;
        };
        if plugin.take_missed_events() {
            current.outbox().signal(Kind::Gap, MANIFEST_FEED);
        }
        plugin.take_losses().into_iter().for_each(|loss| current.tell_of_loss(loss));
    }
}

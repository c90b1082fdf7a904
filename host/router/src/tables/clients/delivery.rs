//! Events on their way to clients.
//!
//! Events mostly come in runs that differ only in `seq` and payload, and so have the same audience. A run is gathered
//! until its input has been handled, and each client is then considered once for all of it.

use std::borrow::Cow;
use std::sync::Arc;

use super::client::{Client, Writing};
use super::outbox::{CHUNK, Chunk};
use super::registry::Clients;
use crate::base::ClientId;
use crate::boundary::{Effect, Event, Filter, Manner, Parcel};

/// Below this, copying into each outbox is cheaper than sharing the bytes and writing them alone.
const WORTH_SHARING: usize = 8 * 1024;

/// A parcel for any number of clients.
struct Mailing {
    parcel: Parcel,
    shared: Option<Chunk>,
}

impl Mailing {
    fn of_event(event: &Arc<Event>) -> Self {
        Self { parcel: Parcel::Event(event.clone()), shared: None }
    }

    fn send_to(&mut self, client: &mut Client, writing: &mut Writing) {
        let is_copied = client.manner() == Manner::Frames && self.parcel.size() < WORTH_SHARING;
        client.write(writing, |outbox, pool| {
            if is_copied {
                outbox.push(pool, |out| out.extend_from_slice(self.parcel.frames()));
            } else {
                let chunk = self.shared.get_or_insert_with(|| Chunk::new(self.parcel.clone(), &pool.budget));
                outbox.push_chunk(pool, chunk.clone());
            }
        });
    }

    /// Sends it if the client wants events `like` this one. One that is catching up will come to them in its replay.
    fn offer_to(&mut self, client: &mut Client, like: &Event, writing: &mut Writing) {
        if client.replaying.is_none() && client.wants(like) {
            self.send_to(client, writing);
        }
    }
}

impl Clients {
    pub fn broadcast(&mut self, event: &Arc<Event>) {
        let is_small = event.frame().len() < WORTH_SHARING;
        let joins_run = is_small
            && self.run.len() + event.frame().len() <= CHUNK
            && self.run_like.as_ref().is_some_and(|like| like.has_audience_of(event));
        if !joins_run {
            self.deliver_run();
        }
        if is_small {
            self.run.extend_from_slice(event.frame());
            self.run_like.get_or_insert_with(|| event.clone());
        }
        if !is_small || !self.streams.is_empty() {
            let mut mailing = Mailing::of_event(event);
            for id in &self.streams {
                self.by_id.entry(*id).and_modify(|client| mailing.offer_to(client, event, &mut self.writing));
            }
            if !is_small {
                self.deliver_frames(mailing, event);
            }
        }
    }

    pub fn deliver_run(&mut self) {
        if let Some(like) = self.run_like.take() {
            let parcel = Parcel::Frames(Arc::new(self.run.clone()));
            self.run.clear();
            self.deliver_frames(Mailing { parcel, shared: None }, &like);
        }
    }

    fn deliver_frames(&mut self, mut mailing: Mailing, like: &Event) {
        let mut offer = |client: &mut Client| mailing.offer_to(client, like, &mut self.writing);
        if like.is_default() {
            self.by_id.values_mut().filter(|client| client.manner() == Manner::Frames).for_each(offer);
        } else {
            for id in &self.subscribers {
                self.by_id.get_mut(id).map(&mut offer);
            }
        }
    }

    /// Nothing may overtake an event that has been published.
    pub(super) fn deliver_run_before_writing_to(&mut self, id: ClientId) {
        if self.run_like.as_ref().is_some_and(|like| self.get(id).is_some_and(|client| client.wants(like))) {
            self.deliver_run();
        }
    }

    /// To one client, whatever its filter. Returns whether that client is here.
    pub fn send_event_to(&mut self, name: &str, event: &Arc<Event>) -> bool {
        let Some(id) = self.named(name) else { return false };
        self.deliver_run_before_writing_to(id);
        if let Some(client) = self.by_id.get_mut(&id).filter(|client| client.may_see(event)) {
            Mailing::of_event(event).send_to(client, &mut self.writing);
        }
        true
    }

    /// A name ends in its client's id, unless that has come from another host.
    fn named(&self, name: &str) -> Option<ClientId> {
        let has_name = |id: &ClientId| self.get(*id).is_some_and(|client| client.name() == name);
        let own = name.rsplit_once('-')?.1.parse::<u64>().ok().map(ClientId::from).filter(has_name);
        own.or_else(|| self.subscribers.iter().copied().find(has_name))
    }

    pub fn set_filter(&mut self, id: ClientId, filter: Filter, replay_after: Option<u64>) {
        self.deliver_run();
        if let Some(client) = self.by_id.get_mut(&id) {
            (client.filter, client.replaying) = (filter, replay_after);
            if client.manner() == Manner::Frames { &mut self.subscribers } else { &mut self.streams }
                .insert(id);
            self.writing.effects.push(Effect::WriteToClient(id));
        }
    }

    /// While a client is catching up, the `seq` that it has got to.
    pub fn replay_position(&self, id: ClientId) -> Option<u64> {
        self.get(id)?.replaying
    }

    /// Gives a client that is catching up one write's worth of `events`, which are all that follow its position.
    pub fn replay<'a>(&mut self, id: ClientId, events: impl Iterator<Item = (u64, Cow<'a, Arc<Event>>)>) {
        let Some(client) = self.by_id.get_mut(&id) else { return };
        for (seq, event) in events {
            if client.backlog() >= CHUNK.min(self.writing.limit) {
                return;
            }
            client.replaying = Some(seq);
            if client.wants(&event) {
                Mailing::of_event(&event).send_to(client, &mut self.writing);
            }
        }
        client.replaying = None;
    }

    /// Whether the client has been given every event that it wants.
    pub fn is_caught_up(&self, id: ClientId) -> bool {
        self.get(id).is_some_and(|client| {
            client.backlog() == 0 && client.replaying.is_none() && client.ending.is_none()
        })
    }
}

//! Events on their way to clients.
//!
//! Events mostly come in runs that differ only in `seq` and payload, and so have the same audience. A run is gathered
//! until its batch ends, and each client is then considered once for all of it.

use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode};

use super::outbox::{CHUNK, Chunk};
use super::{Client, Clients};
use crate::budget::Budget;
use crate::bus::{Filter, Record};
use crate::state::State;

/// Below this, copying into each outbox is cheaper than sharing the bytes and writing them alone.
const WORTH_SHARING: usize = 8 * 1024;

/// One or more whole frames.
struct Parcel<'a> {
    frames: &'a Arc<Vec<u8>>,
    shared: Option<Chunk>,
}

impl<'a> Parcel<'a> {
    fn of(frames: &'a Arc<Vec<u8>>) -> Self {
        Self { frames, shared: None }
    }
}

impl Client {
    fn may_see(&self, event: &Record) -> bool {
        !self.is_dismissed && self.arrival.permit.as_ref().is_none_or(|permit| permit.may_see(&event.head))
    }

    fn wants(&self, event: &Record) -> bool {
        self.filter.admits(event) && self.may_see(event)
    }

    fn take(&mut self, Parcel { frames, shared }: &mut Parcel<'_>, budget: &Budget, limit: usize) {
        self.write_within(limit, |outbox| {
            if frames.len() < WORTH_SHARING {
                outbox.push(|out| out.extend_from_slice(frames));
            } else {
                outbox.push_shared(shared.get_or_insert_with(|| Chunk::new(frames.clone(), budget)).clone());
            }
        });
    }
}

impl Clients {
    /// Gives `frames` to everyone who wants events `like` this one.
    fn deliver(&mut self, frames: &Arc<Vec<u8>>, like: &Record, limit: usize) {
        let mut parcel = Parcel::of(frames);
        let mut offer = |client: &mut Client| {
            // One that is catching up will come to these events in the ring.
            if client.replaying.is_none() && client.wants(like) {
                client.take(&mut parcel, &self.budget, limit);
            }
        };
        if like.default {
            self.by_id.values_mut().for_each(offer);
        } else {
            for id in &self.subscribers {
                self.by_id.get_mut(id).map(&mut offer);
            }
        }
    }
}

impl State {
    /// `event` must be the next to go into the ring, whose newest event stands for the run.
    pub fn broadcast(&mut self, event: &Record) {
        let joins = self.is_in_batch() && event.frame.len() < WORTH_SHARING;
        let is_like_run = || self.ring.newest().is_some_and(|newest| newest.has_audience_of(event));
        if !(joins && self.clients.run.len() + event.frame.len() <= CHUNK && is_like_run()) {
            self.deliver_run();
        }
        if joins {
            self.clients.run.extend_from_slice(&event.frame);
        } else {
            self.clients.deliver(&event.frame, event, self.identity.limits().client_output);
        }
    }

    pub fn deliver_run(&mut self) {
        if let Some(newest) = self.ring.newest().filter(|_| !self.clients.run.is_empty()) {
            let frames = Arc::new(self.clients.run.clone());
            self.clients.run.clear();
            self.clients.deliver(&frames, newest, self.identity.limits().client_output);
        }
    }

    /// Nothing may overtake an event that has been published.
    pub(super) fn deliver_run_before_writing_to(&mut self, id: u64) {
        if !self.clients.run.is_empty()
            && self
                .clients
                .by_id
                .get(&id)
                .zip(self.ring.newest())
                .is_some_and(|(client, like)| client.wants(like))
        {
            self.deliver_run();
        }
    }

    pub fn set_filter(&mut self, id: u64, filter: Filter, replay_after: Option<u64>) {
        self.deliver_run();
        if let Some(client) = self.clients.by_id.get_mut(&id) {
            (client.filter, client.replaying) = (filter, replay_after);
            client.signals.output.notify_one();
            self.clients.subscribers.insert(id);
        }
    }

    /// The latest `seq`, if the client has been given every event that it wants up to there.
    pub fn caught_up_to(&self, id: u64) -> Option<u64> {
        let client = self.clients.by_id.get(&id)?;
        (client.backlog() == 0 && client.replaying.is_none() && client.ending.is_none())
            .then(|| self.ring.latest())
    }

    pub fn send_event_to(&mut self, name: &str, event: &Record) {
        let Some(id) = self.clients.id_of(name) else { return };
        self.deliver_run_before_writing_to(id);
        if let Some(client) = self.clients.by_id.get_mut(&id).filter(|client| client.may_see(event)) {
            client.take(
                &mut Parcel::of(&event.frame),
                &self.clients.budget,
                self.identity.limits().client_output,
            );
        }
    }

    /// Moves one write's worth of events from the ring to a client that is catching up.
    pub(super) fn replay_some(&mut self, id: u64) {
        let Some(client) = self.clients.by_id.get_mut(&id) else { return };
        let Some(after) = client.replaying else { return };
        if !self.ring.reaches(after) {
            (client.replaying, client.filter) = (None, Filter::nothing());
            let problem =
                "the replay was overtaken: events left the ring (limits.event_ring) before they were read";
            return self
                .end_input(id, Some(("replay_overtaken", Error::new(ErrorCode::Overloaded, problem))));
        }
        for (seq, event) in self.ring.after(after) {
            if client.backlog() >= CHUNK {
                return;
            }
            client.replaying = Some(seq);
            if client.wants(event) {
                client.take(&mut Parcel::of(&event.frame), &self.clients.budget, usize::MAX);
            }
        }
        client.replaying = None;
    }
}

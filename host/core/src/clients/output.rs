//! Replies, progress and events on their way to clients.

use std::sync::Arc;

use hotplate_protocol::link::WINDOW;
use hotplate_protocol::request::RequestId;
use hotplate_protocol::{Error, ErrorCode, server};

use super::outbox::{CHUNK, Chunk};
use super::{CLOSED, Client, SHUTDOWN};
use crate::budget::Budget;
use crate::bus::{Filter, Record};
use crate::state::State;

/// Below this, copying an event into each outbox is cheaper than sharing it and writing it alone.
const WORTH_SHARING: usize = 4096;

/// What a connection's writer does next.
pub enum Output {
    Bytes(Arc<Vec<u8>>),
    /// `half_closed`: the client has finished sending, and may have gone altogether.
    Wait {
        half_closed: bool,
    },
    /// `farewell`: the last frame was an error, and the client may still be sending.
    Close {
        farewell: bool,
    },
}

impl Client {
    fn write_event(&mut self, event: &Record, shared: &mut Option<Chunk>, budget: &Budget, limit: usize) {
        if self.is_dismissed
            || self.arrival.permit.as_ref().is_some_and(|permit| !permit.may_see(&event.head))
        {
            return;
        }
        self.write_within(limit, |outbox| {
            if event.frame.len() < WORTH_SHARING {
                outbox.push(|out| out.extend_from_slice(&event.frame));
            } else {
                outbox.push_shared(
                    shared.get_or_insert_with(|| Chunk::new(event.frame.clone(), budget)).clone(),
                );
            }
        });
    }

    fn backlog(&self) -> usize {
        self.outbox.as_ref().map_or(0, |outbox| outbox.len())
    }
}

impl State {
    pub fn reply(&mut self, id: u64, request: Option<&RequestId>, outcome: Result<&[u8], &Error>) {
        let limit = self.limits().client_output;
        if let Some(client) =
            self.clients.by_id.get_mut(&id).filter(|_| request.is_some() || outcome.is_err())
        {
            client
                .write_within(limit, |outbox| outbox.push(|out| server::write_reply(out, request, outcome)));
        }
    }

    /// Returns false if the client is behind; the call then gets its credit when that has changed.
    pub fn send_progress(&mut self, id: u64, call: u64, request: &RequestId, value: &[u8]) -> bool {
        let limit = self.limits().client_output;
        let Some(client) = self.clients.by_id.get_mut(&id) else { return true };
        client.write_within(limit, |outbox| outbox.push(|out| server::write_progress(out, request, value)));
        let keeping_up = client.backlog() < WINDOW;
        if !keeping_up {
            client.throttled.insert(call);
        }
        keeping_up
    }

    pub fn is_behind(&self, id: u64) -> bool {
        self.clients.by_id.get(&id).is_some_and(|client| client.backlog() >= WINDOW)
    }

    pub(super) fn release_throttled(&mut self, id: u64) {
        let Some(client) = self.clients.by_id.get_mut(&id).filter(|client| client.backlog() < WINDOW) else {
            return;
        };
        for call in std::mem::take(&mut client.throttled) {
            self.settle_progress(call);
        }
    }

    pub fn set_filter(&mut self, id: u64, filter: Filter, replay_after: Option<u64>) {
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

    pub fn broadcast(&mut self, event: &Record) {
        let (limit, clients, mut shared) = (self.identity.limits().client_output, &mut self.clients, None);
        let mut offer = |client: &mut Client| {
            // One that is catching up will come to this event in the ring.
            if client.replaying.is_none() && client.filter.admits(event) {
                client.write_event(event, &mut shared, &clients.budget, limit);
            }
        };
        if event.default {
            clients.by_id.values_mut().for_each(offer);
        } else {
            for id in &clients.subscribers {
                clients.by_id.get_mut(id).map(&mut offer);
            }
        }
    }

    pub fn send_event_to(&mut self, name: &str, event: &Record) {
        let (limit, clients) = (self.identity.limits().client_output, &mut self.clients);
        if let Some(client) = clients.id_of(name).and_then(|id| clients.by_id.get_mut(&id)) {
            client.write_event(event, &mut None, &clients.budget, limit);
        }
    }

    /// Called by a connection's writer when it has written all that it was given.
    pub fn take_output(&mut self, id: u64) -> Output {
        if let Some(outbox) = self.clients.by_id.get_mut(&id).and_then(|client| client.outbox.as_mut()) {
            outbox.written();
        }
        self.release_throttled(id);
        self.replay_some(id);
        let Some(client) = self.clients.by_id.get_mut(&id) else { return Output::Close { farewell: false } };
        match (client.outbox.as_mut().map(|outbox| outbox.next_write()), client.ending) {
            (Some(Some(bytes)), _) => Output::Bytes(bytes),
            (None, Some(_)) => Output::Close { farewell: false },
            (Some(None), Some(reason)) if client.in_flight.is_empty() => {
                Output::Close { farewell: !matches!(reason, CLOSED | SHUTDOWN) }
            }
            (_, ending) => Output::Wait { half_closed: ending.is_some() },
        }
    }

    /// Moves one write's worth of events from the ring to a client that is catching up.
    fn replay_some(&mut self, id: u64) {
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
            if client.filter.admits(event) {
                client.write_event(event, &mut None, &self.clients.budget, usize::MAX);
            }
        }
        client.replaying = None;
    }
}

//! Replies and progress on their way to clients, and what a connection's writer does next.

use std::sync::Arc;

use hotplate_protocol::link::WINDOW;
use hotplate_protocol::request::RequestId;
use hotplate_protocol::server::Ack;
use hotplate_protocol::{Error, server};

use super::client::is_routine;
use super::outbox::Chunk;
use super::registry::Clients;
use crate::base::{CallId, ClientId};
use crate::boundary::{Manner, Output, Parcel};

impl Clients {
    pub fn acknowledge(&mut self, id: ClientId, ack: &Ack) {
        if let Some(client) = self.by_id.get_mut(&id) {
            client.write(&mut self.writing, |outbox, pool| {
                outbox.push(pool, |out| server::write_ack(out, ack))
            });
        }
    }

    /// A success with no `request` is silent.
    pub fn reply(&mut self, id: ClientId, request: Option<&RequestId>, outcome: Result<&[u8], &Error>) {
        self.deliver_run_before_writing_to(id);
        let Some(client) = self.by_id.get_mut(&id).filter(|_| request.is_some() || outcome.is_err()) else {
            return;
        };
        let speaks_frames = client.manner() == Manner::Frames;
        client.write(&mut self.writing, |outbox, pool| {
            if speaks_frames {
                outbox.push(pool, |out| server::write_reply(out, request, outcome));
            } else {
                let parcel = Parcel::Outcome(Arc::new(outcome.map(<[u8]>::to_vec).map_err(Error::clone)));
                outbox.push_chunk(pool, Chunk::new(parcel, &pool.budget));
            }
        });
    }

    /// Returns false if the client is behind; `release_throttled` then returns the call once that has changed.
    pub fn send_progress(&mut self, id: ClientId, call: CallId, request: &RequestId, value: &[u8]) -> bool {
        self.deliver_run_before_writing_to(id);
        let Some(client) = self.by_id.get_mut(&id) else { return true };
        let speaks_frames = client.manner() == Manner::Frames;
        client.write(&mut self.writing, |outbox, pool| {
            if speaks_frames {
                outbox.push(pool, |out| server::write_progress(out, request, value));
            } else {
                outbox.push_chunk(pool, Chunk::new(Parcel::Progress(value.into()), &pool.budget));
            }
        });
        let is_keeping_up = client.backlog() < WINDOW;
        if !is_keeping_up {
            client.throttled.insert(call);
        }
        is_keeping_up
    }

    pub fn is_behind(&self, id: ClientId) -> bool {
        self.get(id).is_some_and(|client| client.backlog() >= WINDOW)
    }

    /// The calls whose progress need no longer wait for this client.
    pub fn release_throttled(&mut self, id: ClientId) -> impl Iterator<Item = CallId> + use<> {
        let client = self
            .by_id
            .get_mut(&id)
            .filter(|client| !client.throttled.is_empty() && client.backlog() < WINDOW);
        client.map(|client| std::mem::take(&mut client.throttled)).into_iter().flatten()
    }

    /// Forgets what `next_output` last returned.
    pub fn written(&mut self, id: ClientId) {
        if let Some(outbox) = self.by_id.get_mut(&id).and_then(|client| client.outbox.as_mut()) {
            outbox.written(&mut self.writing.pool);
        }
    }

    pub fn next_output(&mut self, id: ClientId) -> Output {
        let Some(client) = self.by_id.get_mut(&id) else { return Output::Close { farewell: false } };
        match (client.outbox.as_mut().map(|outbox| outbox.next_write(&self.writing.pool)), client.ending) {
            (Some(Some(parcel)), _) => Output::Write(parcel),
            (None, Some(_)) => Output::Close { farewell: false },
            (Some(None), Some(reason)) if client.in_flight.is_empty() => {
                Output::Close { farewell: !is_routine(reason) }
            }
            (_, ending) => Output::Wait { half_closed: ending.is_some() },
        }
    }
}

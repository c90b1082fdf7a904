//! Replies and progress on their way to clients, and what a connection's writer does next.

use std::sync::Arc;

use hotplate_protocol::link::WINDOW;
use hotplate_protocol::request::RequestId;
use hotplate_protocol::{Error, server};

use super::{CLOSED, Client, SHUTDOWN};
use crate::state::State;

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
    pub(super) fn backlog(&self) -> usize {
        self.outbox.as_ref().map_or(0, |outbox| outbox.len())
    }
}

impl State {
    pub fn reply(&mut self, id: u64, request: Option<&RequestId>, outcome: Result<&[u8], &Error>) {
        self.deliver_run_before_writing_to(id);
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
        self.deliver_run_before_writing_to(id);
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
}

//! The number and the order of each connection's calls.

use std::collections::VecDeque;

use super::registry::Clients;
use crate::base::{CallId, ClientId};
use crate::boundary::Effect;

fn remove(calls: &mut VecDeque<CallId>, call: CallId) -> bool {
    calls.iter().position(|&other| other == call).and_then(|index| calls.remove(index)).is_some()
}

impl Clients {
    pub fn must_pause(&self, id: ClientId) -> bool {
        self.get(id).is_some_and(|client| {
            client.is_paused || (client.in_flight.len() >= self.most_in_flight && !client.is_refusing)
        })
    }

    pub fn start_refusing(&mut self, id: ClientId) {
        // A call may have ended since the connection gave up waiting for that.
        self.by_id
            .entry(id)
            .and_modify(|client| client.is_refusing = client.in_flight.len() >= self.most_in_flight);
    }

    /// Oldest first.
    pub fn calls_of(&self, id: ClientId) -> Vec<CallId> {
        let mut calls: Vec<_> =
            self.get(id).into_iter().flat_map(|client| &client.in_flight).copied().collect();
        calls.sort_unstable();
        calls
    }

    pub fn begin_call(&mut self, id: ClientId, call: CallId) {
        self.by_id.get_mut(&id).map(|client| client.in_flight.insert(call));
    }

    pub fn add_arriving(&mut self, id: ClientId, call: CallId) {
        self.by_id.entry(id).and_modify(|client| client.arriving.push_back(call));
    }

    /// For a call that has started and turns out to need a directory, so that later calls do not overtake it.
    pub fn put_back_arriving(&mut self, id: ClientId, call: CallId) {
        self.by_id.entry(id).and_modify(|client| client.arriving.push_front(call));
    }

    pub fn remove_arriving(&mut self, id: ClientId, call: CallId) {
        self.by_id.get_mut(&id).map(|client| remove(&mut client.arriving, call));
    }

    /// Returns whether it must wait for earlier ones.
    pub fn add_ordered(&mut self, id: ClientId, call: CallId) -> bool {
        self.by_id.get_mut(&id).is_some_and(|client| {
            client.ordered.push_back(call);
            client.ordered.len() > 1
        })
    }

    /// Returns whether other calls, or the client's removal, may have been waiting for this one.
    pub fn end_call(&mut self, id: ClientId, call: CallId) -> bool {
        let Some(client) = self.by_id.get_mut(&id) else { return false };
        client.in_flight.remove(&call);
        client.throttled.remove(&call);
        if client.in_flight.len() + 1 == self.most_in_flight {
            client.is_refusing = false;
            self.writing.effects.push(Effect::ResumeClient(id));
        }
        if client.ending.is_some() || client.is_paused {
            self.writing.effects.push(Effect::WriteToClient(id));
        }
        // Ordered calls are in the order of their ids, and there may be many.
        let was_ordered =
            client.ordered.binary_search(&call).map(|index| client.ordered.remove(index)).is_ok();
        remove(&mut client.arriving, call) || was_ordered
    }
}

//! Clients of a host that has been replaced, on their way to the new one.

use super::client::Client;
use super::registry::Clients;
use crate::base::ClientId;
use crate::boundary::Effect;
use crate::boundary::peer::MovedClient;

impl Clients {
    /// Has each writer ask for its output again.
    pub fn wake_writers(&mut self) {
        self.writing.effects.extend(self.by_id.keys().copied().map(Effect::WriteToClient));
    }

    pub fn pause(&mut self, id: ClientId) {
        self.by_id.entry(id).and_modify(|client| client.is_paused = true);
    }

    pub fn is_paused(&self, id: ClientId) -> bool {
        self.get(id).is_some_and(|client| client.is_paused)
    }

    /// Reads again from those that were paused, if `is_meant` says so of them.
    pub fn resume(&mut self, is_meant: impl Fn(&Client) -> bool) {
        for (&id, client) in self.by_id.iter_mut().filter(|(_, client)| client.is_paused && is_meant(client))
        {
            client.is_paused = false;
            self.writing.effects.push(Effect::ResumeClient(id));
        }
    }

    /// It gets no event after `seq` from this host.
    pub fn stop_events_after(&mut self, id: ClientId, seq: u64) {
        self.by_id.entry(id).and_modify(|client| client.replaying = Some(seq));
    }

    /// For events that this host will never get, so that its subscribers learn that they have been overtaken.
    pub fn replay_all_after(&mut self, seq: u64) {
        self.by_id.values_mut().for_each(|client| _ = client.replaying.get_or_insert(seq));
        self.wake_writers();
    }

    /// Removes a client whose events have been stopped.
    pub fn take_moving(&mut self, id: ClientId) -> Option<MovedClient> {
        let since = self.replay_position(id)?;
        self.subscribers.remove(&id);
        let client = self.by_id.remove(&id)?;
        Some(MovedClient {
            subscription: client.filter.resuming(since),
            pid: client.info().pid,
            caller: client.caller,
        })
    }
}

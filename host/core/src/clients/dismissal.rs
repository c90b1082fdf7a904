//! Ending a connection that the client has not asked to end.

use std::time::Duration;

use hotplate_protocol::{Error, ErrorCode};

use super::Client;
use crate::bus::Filter;
use crate::state::State;

/// How long a dismissed client has to read why.
const LAST_WORDS: Duration = Duration::from_secs(1);

impl Client {
    pub(super) fn evict(&mut self, reason: &'static str) {
        (self.outbox, self.replaying, self.ending, self.is_dismissed) = (None, None, Some(reason), true);
        self.input.set(0);
        self.signals.evicted.cancel();
    }
}

impl State {
    /// Closes the clients that hold the most, until all together are within their budget.
    pub fn enforce_client_budget(&mut self) {
        while self.clients.budget.used() > self.limits().all_clients {
            let holders = self.clients.by_id.iter_mut().filter(|(_, client)| client.holding() > 0);
            let Some((&id, client)) = holders.max_by_key(|(_, client)| client.holding()) else { return };
            client.evict("client_budget");
            client.queued.set(0);
            self.abort_calls_of(
                id,
                &Error::new(ErrorCode::Overloaded, "the connection was closed to save memory"),
            );
        }
    }

    pub fn dismiss_revoked(&mut self) {
        let mut revoked = Vec::new();
        for (&id, client) in self.clients.by_id.iter_mut().filter(|(_, client)| !client.is_dismissed) {
            if let Some(Err(error)) = client.caller.access().map(|access| self.tokens.check_valid(access)) {
                (client.filter, client.replaying, client.is_dismissed) = (Filter::nothing(), None, true);
                let evicted = client.signals.evicted.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(LAST_WORDS).await;
                    evicted.cancel();
                });
                revoked.push((id, error));
            }
        }
        for (id, error) in revoked {
            self.abort_calls_of(id, &error);
            self.end_input(id, Some(("revoked", error)));
        }
    }

    pub fn abort_calls_of(&mut self, id: u64, error: &Error) {
        // Last first, so that failing one does not start the next.
        let mut calls = self.calls_in_flight(id);
        calls.sort_unstable_by(|a, b| b.cmp(a));
        calls.into_iter().for_each(|call| self.abort_call(call, error));
    }
}

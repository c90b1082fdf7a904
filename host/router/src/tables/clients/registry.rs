//! How each connection begins and ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::Caller;
use hotplate_protocol::host::ClientInfo;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::{CLOSED, Client, SHUTDOWN, Writing};
use super::outbox::Pool;
use crate::base::{ClientId, Limits, Time};
use crate::boundary::{Arrival, Effect, Event, Filter, Manner};

/// How long a dismissed client has to read why.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Clients {
    pub(super) by_id: FxHashMap<ClientId, Client>,
    /// Clients that speak frames and have a filter of their own: the only ones that an event that is not a default
    /// can reach.
    pub(super) subscribers: FxHashSet<ClientId>,
    /// Subscribers that speak no frames, and are handed each event as it is.
    pub(super) streams: FxHashSet<ClientId>,
    /// The frames of the newest events, until they are delivered, and the first of those events.
    pub(super) run: Vec<u8>,
    pub(super) run_like: Option<Arc<Event>>,
    pub(super) writing: Writing,
    /// `limits.calls_in_flight`.
    pub(super) most_in_flight: usize,
    /// Dismissed clients, in the order in which they are due to be cut.
    dismissed: VecDeque<(Time, ClientId)>,
    disconnects: BTreeMap<&'static str, u64>,
}

impl Clients {
    pub fn new(limits: &Limits) -> Self {
        Self {
            by_id: FxHashMap::default(),
            subscribers: FxHashSet::default(),
            streams: FxHashSet::default(),
            run: Vec::new(),
            run_like: None,
            writing: Writing { pool: Pool::default(), effects: Vec::new(), limit: limits.client_output },
            most_in_flight: limits.calls_in_flight.get(),
            dismissed: VecDeque::new(),
            disconnects: BTreeMap::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Entries of its indexes, which go with their clients.
    pub fn indexed(&self) -> usize {
        self.subscribers.len() + self.streams.len() + self.dismissed.len()
    }

    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.by_id.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ClientId, &Client)> {
        self.by_id.iter().map(|(&id, client)| (id, client))
    }

    /// Oldest first.
    pub fn connected(&self) -> Vec<ClientInfo> {
        let listed = self.iter().filter(|(_, client)| !client.is_gone && client.manner() != Manner::Request);
        listed.collect::<BTreeMap<_, _>>().into_values().map(Client::info).collect()
    }

    /// What counts against `limits.all_clients`.
    pub fn buffered(&self) -> usize {
        self.writing.pool.budget.used()
    }

    pub fn take_effects(&mut self, effects: &mut Vec<Effect>) {
        if !self.writing.effects.is_empty() {
            effects.append(&mut self.writing.effects);
        }
    }

    pub fn count_disconnect(&mut self, reason: &'static str) {
        *self.disconnects.entry(reason).or_default() += 1;
    }

    pub fn disconnects(&self) -> BTreeMap<String, u64> {
        self.disconnects.iter().map(|(&reason, &count)| (reason.to_owned(), count)).collect()
    }

    pub fn insert(&mut self, id: ClientId, caller: Caller, arrival: Arrival) -> &Client {
        // One that has moved here gets these in its replay, in their place.
        self.deliver_run();
        self.by_id.entry(id).insert_entry(Client::new(id, caller, arrival, &self.writing.pool)).into_mut()
    }

    pub fn keep_only_grants(&mut self, id: ClientId, grants: Vec<String>) {
        if let Some(client) = self.by_id.get_mut(&id) {
            client.caller = client.caller.with_only(grants);
        }
    }

    /// Counts the bytes that a connection has read and not yet run.
    pub fn set_input(&mut self, id: ClientId, bytes: usize) {
        if let Some(client) = self.by_id.get_mut(&id).filter(|client| client.ending.is_none()) {
            client.input.set(bytes);
        }
    }

    /// The first reason stands.
    pub fn end_input(&mut self, id: ClientId, reason: Option<&'static str>) {
        if let Some(client) = self.by_id.get_mut(&id) {
            client.ending.get_or_insert(reason.unwrap_or(CLOSED));
            client.input.set(0);
            self.writing.effects.push(Effect::WriteToClient(id));
        }
    }

    pub fn end_all_input(&mut self) {
        let ids: Vec<_> = self.by_id.keys().copied().collect();
        ids.into_iter().for_each(|id| self.end_input(id, Some(SHUTDOWN)));
    }

    pub fn end_output(&mut self, id: ClientId) {
        if let Some(client) = self.by_id.get_mut(&id) {
            (client.outbox, client.replaying) = (None, None);
            self.writing.effects.push(Effect::WriteToClient(id));
        }
    }

    pub fn mark_gone(&mut self, id: ClientId) {
        self.by_id.entry(id).and_modify(|client| client.is_gone = true);
    }

    /// Removes a client whose connection has gone, once no call of its own is ordered or arriving. Also returns
    /// why it ended.
    pub fn remove_if_done(&mut self, id: ClientId) -> Option<(Client, &'static str)> {
        self.get(id)
            .filter(|client| client.is_gone && client.ordered.is_empty() && client.arriving.is_empty())?;
        self.subscribers.remove(&id);
        self.streams.remove(&id);
        self.dismissed.retain(|&(_, dismissed)| dismissed != id);
        let client = self.by_id.remove(&id)?;
        let reason = client.ending.unwrap_or(CLOSED);
        Some((client, reason))
    }

    /// Closes the client that holds the most, if any holds anything.
    pub fn evict_largest(&mut self) -> Option<ClientId> {
        let holders = self.by_id.iter_mut().filter(|(_, client)| client.holding() > 0);
        let (&id, client) = holders.max_by_key(|(_, client)| client.holding())?;
        client.evict(&mut self.writing, "client_budget");
        Some(id)
    }

    /// From now on it gets no event and can make no call. It is cut soon, if it has not gone by then.
    pub fn dismiss(&mut self, id: ClientId, now: Time) {
        if let Some(client) = self.by_id.get_mut(&id) {
            (client.filter, client.replaying, client.is_dismissed) = (Filter::nothing(), None, true);
            self.dismissed.push_back((now + LAST_WORDS, id));
        }
    }

    pub fn next_cut(&self) -> Option<Time> {
        Some(self.dismissed.front()?.0)
    }

    pub fn cut_dismissed(&mut self, now: Time) {
        while let Some((_, id)) = self.dismissed.pop_front_if(|(due, _)| *due <= now) {
            self.writing.effects.push(Effect::CutClient(id));
        }
    }
}

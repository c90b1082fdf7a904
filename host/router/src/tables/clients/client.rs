//! One client. Only its table can change it.

use std::collections::VecDeque;
use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::host::ClientInfo;
use rustc_hash::FxHashSet;

use super::outbox::{Outbox, Pool};
use crate::base::{Budget, CallId, Charge, ClientId};
use crate::boundary::{Arrival, Effect, Event, Filter, Manner, Permit};

pub(super) const CLOSED: &str = "closed";
pub(super) const SHUTDOWN: &str = "shutdown";

/// Whether a connection that ended for this reason did nothing wrong.
pub fn is_routine(reason: &str) -> bool {
    matches!(reason, CLOSED | SHUTDOWN)
}

/// What writing to any client needs.
pub(super) struct Writing {
    pub pool: Pool,
    /// For the shell.
    pub effects: Vec<Effect>,
    /// `limits.client_output`.
    pub limit: usize,
}

pub struct Client {
    id: ClientId,
    pub(super) caller: Caller,
    arrival: Arrival,
    /// `None` once nothing more can be written.
    pub(super) outbox: Option<Outbox>,
    pub(super) filter: Filter,
    /// While it is catching up, the last `seq` that has been considered for it.
    pub(super) replaying: Option<u64>,
    /// Calls whose progress waits for the outbox to drain.
    pub(super) throttled: FxHashSet<CallId>,
    pub(super) in_flight: FxHashSet<CallId>,
    /// A call whose directory is being looked up, and the calls that have come since.
    pub(super) arriving: VecDeque<CallId>,
    /// Calls that run one at a time. The first is running.
    pub(super) ordered: VecDeque<CallId>,
    /// It has been at its limit of calls for so long that further ones are refused instead of paused.
    pub(super) is_refusing: bool,
    /// Nothing is read from it for a moment, so that its calls can end and it can leave a replaced host.
    pub(super) is_paused: bool,
    /// What it has sent that has not reached a plugin: `input`, and the data of calls that wait their turn.
    held: Budget,
    pub(super) input: Charge,
    /// Why it is ending, once nothing more will be read.
    pub(super) ending: Option<&'static str>,
    /// Nothing more that it sends is run.
    pub(super) is_dismissed: bool,
    /// Its connection has gone. It is kept only while calls of its own wait their turn.
    pub(super) is_gone: bool,
}

impl Client {
    pub(super) fn new(id: ClientId, caller: Caller, arrival: Arrival, pool: &Pool) -> Self {
        let held = pool.budget.part();
        Self {
            id,
            caller,
            outbox: Some(Outbox::new(pool)),
            filter: if arrival.manner == Manner::Frames { Filter::default() } else { Filter::nothing() },
            arrival,
            replaying: None,
            throttled: FxHashSet::default(),
            in_flight: FxHashSet::default(),
            arriving: VecDeque::new(),
            ordered: VecDeque::new(),
            is_refusing: false,
            is_paused: false,
            input: held.charge(0),
            held,
            ending: None,
            is_dismissed: false,
            is_gone: false,
        }
    }

    pub fn name(&self) -> &str {
        self.caller.client().unwrap_or_default()
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn manner(&self) -> Manner {
        self.arrival.manner
    }

    /// `None` for the Unix socket.
    pub fn listener(&self) -> Option<&str> {
        self.arrival.listener.as_deref()
    }

    /// Whether it gets the default events, as a stock client does. It cannot catch up on those that it misses.
    pub fn is_stock(&self) -> bool {
        self.filter.is_for_defaults()
    }

    pub fn permit(&self) -> Option<&Arc<Permit>> {
        self.arrival.permit.as_ref()
    }

    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed
    }

    pub fn has_finished_sending(&self) -> bool {
        self.ending.is_some()
    }

    pub fn calls_in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Whether a new call must wait for an earlier one's directory.
    pub fn has_arriving_calls(&self) -> bool {
        !self.arriving.is_empty()
    }

    pub fn first_arriving(&self) -> Option<CallId> {
        self.arriving.front().copied()
    }

    /// Oldest first.
    pub fn ordered(&self) -> impl Iterator<Item = CallId> {
        self.ordered.iter().copied()
    }

    /// For the data of its calls that wait their turn.
    pub fn budget(&self) -> &Budget {
        &self.held
    }

    pub fn info(&self) -> ClientInfo {
        ClientInfo {
            client_id: self.name().to_owned(),
            transport: self.arrival.transport.to_owned(),
            address: self.arrival.address.map(|address| address.to_string()),
            token: self.caller.token().map(Into::into),
            pid: self.arrival.pid,
            reason: self.ending.filter(|_| self.is_gone).map(Into::into),
        }
    }

    pub(super) fn backlog(&self) -> usize {
        self.outbox.as_ref().map_or(0, Outbox::len)
    }

    pub(super) fn holding(&self) -> usize {
        self.backlog() + self.held.used()
    }

    pub(super) fn may_see(&self, event: &Event) -> bool {
        !self.is_dismissed && self.permit().is_none_or(|permit| permit.may_see(event.head()))
    }

    pub(super) fn wants(&self, event: &Event) -> bool {
        self.filter.admits(event) && self.may_see(event)
    }

    /// Writes, unless the client has let more than its limit pile up; then it is closed.
    pub(super) fn write(&mut self, writing: &mut Writing, write: impl FnOnce(&mut Outbox, &mut Pool)) {
        match &mut self.outbox {
            Some(outbox) if outbox.len() > writing.limit => self.evict(writing, "slow_reader"),
            Some(outbox) => {
                if outbox.len() == 0 {
                    writing.effects.push(Effect::WriteToClient(self.id));
                }
                write(outbox, &mut writing.pool);
            }
            None => {}
        }
    }

    /// Ends the connection at once, with its output unsent.
    pub(super) fn evict(&mut self, writing: &mut Writing, reason: &'static str) {
        (self.outbox, self.replaying, self.ending, self.is_dismissed) = (None, None, Some(reason), true);
        self.input.set(0);
        writing.effects.push(Effect::CutClient(self.id));
    }
}

//! The client registry: who is connected, and how each connection begins and ends.

mod arrival;
mod delivery;
mod dismissal;
mod intake;
mod outbox;
mod output;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use arrival::{Arrival, Manner};
use hotplate_protocol::host::{CLIENT_CONNECTED, CLIENT_DISCONNECTED, ClientInfo};
use hotplate_protocol::server::{self, Ack};
use hotplate_protocol::{Caller, Error, ErrorCode};
pub use output::Output;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::IPC_TARGET;
use crate::access::Permit;
use crate::budget::{Budget, Charge};
use crate::bus::Filter;
use crate::config::Limits;
use crate::state::State;
use outbox::Outbox;

/// Why the host ends a connection: the reason that it is counted under, and what the client is told.
pub type Fault = (&'static str, Error);

pub fn too_many_connections(limits: &Limits) -> Fault {
    let problem =
        format!("the host has its limit of {} connections (limits.connections)", limits.connections);
    ("too_many_connections", Error::new(ErrorCode::Overloaded, problem))
}

/// How the state reaches a connection's task.
#[derive(Default)]
pub struct Signals {
    /// There is something to write, or the connection is finished.
    pub output: Notify,
    /// A paused connection may read again.
    pub room: Notify,
    /// The connection must end now, with its output unsent.
    pub evicted: CancellationToken,
}

#[derive(Default)]
pub struct Clients {
    by_id: FxHashMap<u64, Client>,
    /// Those with a filter of their own: the only ones that an event that is not a default can reach.
    subscribers: FxHashSet<u64>,
    /// The frames of the newest events, until they are delivered.
    run: Vec<u8>,
    budget: Budget,
    spares: outbox::Spares,
    disconnects: BTreeMap<&'static str, u64>,
}

struct Client {
    caller: Caller,
    arrival: Arrival,
    signals: Arc<Signals>,
    /// `None` once nothing more can be written.
    outbox: Option<Outbox>,
    filter: Filter,
    /// While it is catching up, the last `seq` that has been considered for it.
    replaying: Option<u64>,
    /// Calls whose progress waits for the outbox to drain.
    throttled: FxHashSet<u64>,
    in_flight: FxHashSet<u64>,
    /// Ordered calls. The first is running.
    lane: VecDeque<u64>,
    advancing_lane: bool,
    /// It has been at its limit of calls for so long that further ones are refused instead of paused.
    refusing: bool,
    input: Charge,
    /// The data of its calls that have not reached a plugin yet.
    queued: Charge,
    /// Why it is ending, once nothing more will be read.
    ending: Option<&'static str>,
    /// Nothing more that it sends is run.
    is_dismissed: bool,
    /// Its task has ended; it is kept only while its ordered calls run.
    gone: bool,
}

const CLOSED: &str = "closed";
const SHUTDOWN: &str = "shutdown";

impl Client {
    fn name(&self) -> &str {
        self.caller.client().unwrap_or_default()
    }

    fn info(&self) -> ClientInfo {
        ClientInfo {
            client_id: self.name().to_owned(),
            transport: self.arrival.transport.to_owned(),
            address: self.arrival.address.map(|address| address.to_string()),
            token: self.caller.token().map(Into::into),
            pid: self.arrival.pid,
            reason: self.ending.filter(|_| self.gone).map(Into::into),
        }
    }

    fn holding(&self) -> usize {
        self.outbox.as_ref().map_or(0, Outbox::len) + self.input.bytes() + self.queued.bytes()
    }
}

impl Clients {
    pub fn connected(&self) -> Vec<ClientInfo> {
        let sorted: BTreeMap<_, _> = self
            .by_id
            .iter()
            .filter(|(_, client)| !client.gone && client.arrival.manner != Manner::Request)
            .collect();
        sorted.into_values().map(Client::info).collect()
    }

    pub fn buffered(&self) -> usize {
        self.budget.used()
    }

    pub fn permit_of(&self, id: u64) -> Option<&Arc<Permit>> {
        self.by_id.get(&id)?.arrival.permit.as_ref()
    }

    pub fn count_disconnect(&mut self, reason: &'static str) {
        *self.disconnects.entry(reason).or_default() += 1;
    }

    pub fn disconnects(&self) -> BTreeMap<String, u64> {
        self.disconnects.iter().map(|(&reason, &count)| (reason.to_owned(), count)).collect()
    }

    fn id_of(&self, name: &str) -> Option<u64> {
        let id = name.rsplit_once('-')?.1.parse().ok()?;
        (self.by_id.get(&id)?.name() == name).then_some(id)
    }
}

impl State {
    pub fn connect(&mut self, arrival: Arrival) -> Result<(u64, Arc<Signals>), Fault> {
        if self.clients.by_id.len() >= self.limits().connections.get() {
            return Err(too_many_connections(self.limits()));
        }
        // It may have been revoked since it was presented, as during a WebSocket's handshake.
        let checked = arrival.permit.iter().try_for_each(|permit| self.tokens.check_valid(&permit.access));
        checked.map_err(|error| ("revoked", error))?;
        let (manner, own) = (arrival.manner, &self.identity.caller);
        let caller = arrival.permit.as_ref().map_or_else(|| own.clone(), |permit| permit.caller(own));
        let id = self.next_id();
        // The host's part keeps ids apart when they are stored and the host restarts.
        let name = format!("{:.8}-{id}", self.identity.id);
        let signals = Arc::<Signals>::default();
        let budget = &self.clients.budget;
        let mut client = Client {
            caller: if manner == Manner::Request { caller } else { caller.for_client(name.as_str().into()) },
            arrival,
            signals: signals.clone(),
            outbox: Some(Outbox::new(budget, &self.clients.spares)),
            filter: if manner == Manner::Frames { Filter::default() } else { Filter::nothing() },
            replaying: None,
            throttled: FxHashSet::default(),
            in_flight: FxHashSet::default(),
            lane: VecDeque::new(),
            advancing_lane: false,
            refusing: false,
            input: budget.charge(0),
            queued: budget.charge(0),
            ending: None,
            is_dismissed: false,
            gone: false,
        };
        if manner == Manner::Frames {
            let ack = Ack {
                client_id: name,
                pid: std::process::id(),
                ppid: std::os::unix::process::parent_id(),
                host_id: self.identity.id.clone(),
                version: crate::VERSION.to_owned(),
            };
            client.write(|outbox| outbox.push(|out| server::write_ack(out, &ack)));
        }
        let announcement = (manner != Manner::Request).then(|| client.info());
        self.clients.by_id.insert(id, client);
        if let Some(info) = announcement {
            let ClientInfo { client_id: client, transport, address, token, pid, .. } = &info;
            tracing::info!(target: IPC_TARGET, client, transport, address, token, pid, "connected");
            self.publish_own(CLIENT_CONNECTED, client, &info);
        }
        Ok((id, signals))
    }

    /// Nothing more will be read. The connection closes once its calls are answered.
    pub fn end_input(&mut self, id: u64, fault: Option<Fault>) {
        if let Some((_, error)) = &fault {
            self.reply(id, None, Err(error));
        }
        let Some(client) = self.clients.by_id.get_mut(&id) else { return };
        client.ending.get_or_insert(fault.map_or(CLOSED, |(reason, _)| reason));
        client.input.set(0);
        client.signals.output.notify_one();
        self.end_trials_of(id);
    }

    /// Nothing more can be written. What has already been sent to the host still runs.
    pub fn end_output(&mut self, id: u64) {
        let Some(client) = self.clients.by_id.get_mut(&id) else { return };
        (client.outbox, client.replaying) = (None, None);
        self.release_throttled(id);
    }

    /// The connection's task has ended.
    pub fn disconnect(&mut self, id: u64) {
        self.end_input(id, None);
        self.end_output(id);
        if let Some(client) = self.clients.by_id.get_mut(&id) {
            client.gone = true;
        }
        self.forget_if_done(id);
    }

    /// `clientDisconnected` comes after the connection's ordered calls, so that it can clean up after them.
    fn forget_if_done(&mut self, id: u64) {
        let std::collections::hash_map::Entry::Occupied(entry) = self.clients.by_id.entry(id) else { return };
        if !entry.get().gone || !entry.get().lane.is_empty() {
            return;
        }
        let client = entry.remove();
        let reason = client.ending.unwrap_or(CLOSED);
        self.clients.subscribers.remove(&id);
        if client.arrival.manner == Manner::Request && matches!(reason, CLOSED | SHUTDOWN) {
            return;
        }
        self.clients.count_disconnect(reason);
        if matches!(reason, CLOSED | SHUTDOWN) {
            tracing::info!(target: IPC_TARGET, client = client.name(), reason, "disconnected");
        } else {
            tracing::warn!(target: IPC_TARGET, client = client.name(), reason, "disconnected");
        }
        if client.arrival.manner != Manner::Request {
            self.publish_own(CLIENT_DISCONNECTED, client.name(), &client.info());
        }
    }

    /// Closes every connection once what is queued for it has been written.
    pub fn close_clients(&mut self) {
        for client in self.clients.by_id.values_mut() {
            client.ending.get_or_insert(SHUTDOWN);
            client.signals.output.notify_one();
        }
    }
}

impl Client {
    fn write(&mut self, write: impl FnOnce(&mut Outbox)) {
        if let Some(outbox) = &mut self.outbox {
            if outbox.len() == 0 {
                self.signals.output.notify_one();
            }
            write(outbox);
        }
    }

    /// Writes, unless the client has let more than `limit` pile up; then it is closed.
    fn write_within(&mut self, limit: usize, write: impl FnOnce(&mut Outbox)) {
        if self.outbox.as_ref().is_some_and(|outbox| outbox.len() > limit) {
            self.evict("slow_reader");
        }
        self.write(write);
    }
}

//! How connections begin and end, and what their writers take.

use hotplate_protocol::host::{CLIENT_CONNECTED, CLIENT_DISCONNECTED, ClientInfo};
use hotplate_protocol::server::{Ack, REVISION};
use hotplate_protocol::{Error, ErrorCode};

use super::retirement::listener_has_changed;
use super::router::{Deferred, Router};
use crate::base::{ClientId, IPC_TARGET, Time};
use crate::boundary::{Arrival, Fault, Filter, Manner, Output, too_many_connections};
use crate::tables::clients::is_routine;

impl Router {
    pub fn connect(&mut self, now: Time, arrival: Arrival) -> Result<ClientId, Fault> {
        self.now = now;
        if self.clients.len() >= self.limits().connections.get() {
            return Err(too_many_connections(self.limits()));
        }
        // It may have been revoked since it was presented, as during a WebSocket's handshake.
        let checked = arrival.permit.iter().try_for_each(|permit| self.tokens.check_valid(&permit.access));
        checked.map_err(|error| ("revoked", error))?;
        if self.is_withdrawn(arrival.listener.as_deref()) {
            return Err(listener_has_changed());
        }
        let (id, manner, host) = (self.ids.next::<ClientId>(), arrival.manner, &self.identity);
        let hears_everything = arrival.hears_everything;
        let caller =
            arrival.permit.as_ref().map_or_else(|| host.caller.clone(), |permit| permit.caller(&host.caller));
        if manner == Manner::Request {
            self.clients.insert(id, caller, arrival);
            return Ok(id);
        }
        // The host's part keeps ids apart when they are stored and the host restarts.
        let name = format!("{:.8}-{}", host.id, u64::from(id));
        let info = self.clients.insert(id, caller.for_client(name.as_str().into()), arrival).info();
        if manner == Manner::Frames {
            let (host_id, version) = (host.id.clone(), host.version.to_owned());
            self.clients.acknowledge(
                id,
                &Ack {
                    client_id: name,
                    pid: host.pid,
                    ppid: host.parent_pid,
                    host_id,
                    version,
                    revision: REVISION,
                },
            );
        }
        let ClientInfo { client_id: client, transport, address, token, pid, .. } = &info;
        tracing::info!(target: IPC_TARGET, client, transport, address, token, pid, "connected");
        self.publish_own(CLIENT_CONNECTED, client, &info);
        if hears_everything {
            self.clients.set_filter(id, Filter::everything(), None);
        }
        self.finish_deferred();
        Ok(id)
    }

    /// Whether a client has its limit of calls in flight. If so, read no more from it until `Effect::ResumeClient`.
    pub fn must_pause(&self, id: ClientId) -> bool {
        self.clients.must_pause(id)
    }

    /// For a client's writer, when it has written all that it was given.
    pub fn take_output(&mut self, now: Time, id: ClientId) -> Output {
        self.now = now;
        self.clients.written(id);
        self.clients.release_throttled(id).for_each(|call| self.return_progress_credit(call));
        if let Some(position) = self.clients.replay_position(id) {
            self.replay_after(id, position);
            self.finish_deferred();
        }
        if self.is_replaced() && self.see_off(id) {
            return Output::Move;
        }
        self.clients.next_output(id)
    }

    fn replay_after(&mut self, id: ClientId, position: u64) {
        if self.ring.reaches(position) {
            return self.clients.replay(id, self.ring.after(position));
        }
        self.clients.set_filter(id, Filter::nothing(), None);
        let problem =
            "the replay was overtaken: events left the ring (limits.event_ring) before they were read";
        self.end_input(id, Some(("replay_overtaken", Error::new(ErrorCode::Overloaded, problem))));
    }

    /// The latest `seq`, if the client has been given every event that it wants up to there.
    pub fn caught_up_to(&self, id: ClientId) -> Option<u64> {
        self.clients.is_caught_up(id).then(|| self.ring.latest())
    }

    /// Ends the connection and the calls of a client that may no longer be here.
    pub(super) fn expel(&mut self, id: ClientId, fault: Fault) {
        self.clients.dismiss(id, self.now);
        self.abort_calls_of(id, &fault.1);
        self.end_input(id, Some(fault));
    }

    pub(super) fn end_input(&mut self, id: ClientId, fault: Option<Fault>) {
        if let Some((_, error)) = &fault {
            self.clients.reply(id, None, Err(error));
        }
        self.clients.end_input(id, fault.map(|(reason, _)| reason));
        self.end_trials_of(id);
    }

    pub(super) fn end_output(&mut self, id: ClientId) {
        self.clients.end_output(id);
        self.end_watches(&self.clients.calls_of(id));
        self.clients.release_throttled(id).for_each(|call| self.return_progress_credit(call));
    }

    pub(super) fn disconnect(&mut self, id: ClientId, abandons_calls: bool) {
        self.end_output(id);
        if abandons_calls {
            self.abort_calls_of(id, &Error::new(ErrorCode::Cancelled, "the request was abandoned"));
        }
        self.end_input(id, None);
        self.clients.mark_gone(id);
        self.defer(Deferred::AdvanceClient(id));
    }

    /// `clientDisconnected` comes after the connection's ordered calls, so that it can clean up after them.
    pub(super) fn forget_if_done(&mut self, id: ClientId) {
        let Some((client, reason)) = self.clients.remove_if_done(id) else { return };
        if client.manner() == Manner::Request && is_routine(reason) {
            return;
        }
        self.clients.count_disconnect(reason);
        if is_routine(reason) {
            tracing::info!(target: IPC_TARGET, client = client.name(), reason, "disconnected");
        } else {
            tracing::warn!(target: IPC_TARGET, client = client.name(), reason, "disconnected");
        }
        if client.manner() != Manner::Request {
            self.publish_own(CLIENT_DISCONNECTED, client.name(), &client.info());
        }
    }

    /// Closes the client that holds the most, if all together are past their budget. Returns whether it did.
    pub(super) fn evict_past_budget(&mut self) -> bool {
        let is_past = self.clients.buffered() > self.limits().all_clients;
        let Some(id) = is_past.then(|| self.clients.evict_largest()).flatten() else { return false };
        self.abort_calls_of(
            id,
            &Error::new(ErrorCode::Overloaded, "the connection was closed to save memory"),
        );
        true
    }

    pub(super) fn abort_calls_of(&mut self, id: ClientId, error: &Error) {
        self.clients.calls_of(id).into_iter().for_each(|call| self.abort_call(call, error));
    }
}

//! Links to other hosts: how they begin and end, and which rule each message goes to.

use hotplate_protocol::link::{self, Credit, Kind, Message};
use hotplate_protocol::restart::is_same_line;
use hotplate_protocol::{Error, ErrorCode};

use super::router::{HostPhase, Router};
use crate::base::{CallId, PeerId, Time, to_json};
use crate::boundary::peer::{Hello, NOTICE, Request, VERSION};
use crate::boundary::{Effect, PeerKind};
use crate::tables::calls::{Origin, Sequel};
use crate::tables::peers::Peer;

pub(super) fn peer_has_gone() -> Error {
    Error::new(ErrorCode::Unavailable, "the host that was doing this has stopped")
}

impl Router {
    pub fn add_peer(&mut self, now: Time, kind: PeerKind) -> PeerId {
        self.now = now;
        let id = self.open_link(Peer::new("", !matches!(kind, PeerKind::Unknown)));
        match kind {
            PeerKind::Predecessor => self.join(id),
            PeerKind::Successor => {
                self.succession.restart.iter_mut().for_each(|restart| restart.successor = Some(id))
            }
            PeerKind::Unknown => {}
        }
        id
    }

    /// The link to that host, which is made if there is none.
    pub(super) fn link_to(&mut self, host_id: &str) -> PeerId {
        self.peers.find(host_id).unwrap_or_else(|| {
            let id = self.open_link(Peer::new(host_id, is_same_line(host_id, &self.identity.id)));
            self.effects.push(Effect::LinkToHost(id, host_id.to_owned()));
            id
        })
    }

    fn open_link(&mut self, peer: Peer) -> PeerId {
        let id = self.ids.next();
        let hello = Hello { protocol: VERSION, host_id: self.identity.id.clone(), seq: self.ring.latest() };
        self.peers.insert(id, peer).outbox().push(|out| link::write(out, Kind::Hello, 0, &hello, b""));
        id
    }

    pub fn has_peer(&self, id: PeerId) -> bool {
        self.peers.get(id).is_some()
    }

    /// Exchanges what is waiting for a link for an empty buffer. Returns whether there may ever be more.
    pub fn take_for_peer(&mut self, id: PeerId, empty: &mut Vec<u8>) -> bool {
        if let Some(peer) = self.peers.get_mut(id).filter(|peer| !peer.is_paused()) {
            peer.outbox().swap(empty);
        }
        self.phase != HostPhase::Gone
    }

    /// The head of this host's line, unless that is this host, or has gone.
    pub(super) fn live_head(&self) -> Option<PeerId> {
        self.succession.head().filter(|&head| self.has_peer(head))
    }

    pub(super) fn notify(&mut self, peer: PeerId, notice: &Request, body: &[u8]) {
        self.peers.get_mut(peer).into_iter().for_each(|peer| peer.request(NOTICE, notice, body));
    }

    pub(super) fn tell_replaced_hosts(&mut self, notice: &Request, body: &[u8]) {
        let replaced = self.peers.iter_mut().filter(|(_, peer)| peer.report().is_some());
        replaced.for_each(|(_, peer)| peer.request(NOTICE, notice, body));
    }

    pub(super) fn receive_from_peer(&mut self, from: PeerId, mut bytes: &[u8]) {
        let mut receive_all = || {
            while let Some(message) = Message::take(&mut bytes)? {
                self.receive_peer_message(from, &message)?;
            }
            Ok::<(), Error>(())
        };
        if let Err(error) = receive_all() {
            tracing::error!("the link to another host is closed: {error}");
            self.lose_peer(from);
        }
    }

    fn receive_peer_message(&mut self, from: PeerId, message: &Message<'_>) -> Result<(), Error> {
        let Some(peer) = self.peers.get_mut(from) else { return Ok(()) };
        // By its kind, the id is either this host's or the sender's own.
        let (own, made) = (CallId::from(message.id), peer.call_made(message.id));
        match message.kind {
            Kind::Hello => {
                let Hello { protocol, host_id, seq } = message.parse_head()?;
                if protocol != VERSION {
                    return Err(Error::new(
                        ErrorCode::Unavailable,
                        format_args!("it speaks version {protocol}"),
                    ));
                }
                let is_of_own_line = is_same_line(&host_id, &self.identity.id);
                peer.greeted(host_id, is_of_own_line, seq);
                self.follow_neighbour(from);
            }
            Kind::Event => self.receive_event(from, message.parse_head()?, message.id.into(), message.body),
            Kind::Publish if peer.is_of_own_line() => {
                self.publish(message.parse_head()?, message.id.into(), message.body)
            }
            Kind::Request => self.receive_peer_request(from, message),
            Kind::Reply | Kind::Failure => self.peer_answered(own, from, message.outcome()),
            Kind::Progress if self.calls.get(own).is_some_and(|call| call.forwarded_to() == Some(from)) => {
                self.forward_progress(own, message)
            }
            Kind::Credit if let Some(call) = made => {
                self.progress_taken(call, message.parse_head::<Credit>()?.bytes)
            }
            Kind::Cancel if let Some(call) = made => {
                self.abort_call(call, &Error::new(ErrorCode::Cancelled, "the call was cancelled"))
            }
            _ => {}
        }
        Ok(())
    }

    /// A notice gets an id that no call has.
    fn call_for(&mut self, peer: PeerId, id: u64) -> CallId {
        if id == NOTICE {
            return self.ids.next();
        }
        self.open_call(
            Origin::Peer { peer, id, is_from_outside: false, maker: None },
            "another host's request".into(),
            None,
        )
    }

    fn receive_peer_request(&mut self, from: PeerId, message: &Message<'_>) {
        let Message { id, body, .. } = *message;
        let Some(peer) = self.peers.get(from) else { return };
        match message.parse_head() {
            Ok(Request::Call(call)) => self.receive_forwarded_call(from, id, call, body),
            Ok(Request::Unwatch(call)) => self.end_watches(peer.call_made(call).as_slice()),
            Ok(Request::Ask(call)) => {
                let is_serving =
                    self.calls.get(call.into()).is_some_and(|call| call.forwarded_to() == Some(from));
                let question = self.call_for(from, id);
                self.forward_question(question, is_serving.then(|| call.into()), body);
            }
            Ok(Request::Post(posting)) => {
                let call = self.call_for(from, id);
                self.deliver(call, posting, body).unwrap_or_else(|error| self.finish_call(call, Err(&error)));
            }
            Ok(Request::Follow(since)) => self.feed_peer(from, since),
            Ok(request) if peer.is_of_own_line() => self.receive_from_own_line(from, id, request, body),
            _ => {
                let call = self.call_for(from, id);
                self.finish_call(
                    call,
                    Err(&Error::new(ErrorCode::Unavailable, "the other host is too old for that")),
                );
            }
        }
    }

    fn receive_from_own_line(&mut self, from: PeerId, id: u64, request: Request, body: &[u8]) {
        let call = self.call_for(from, id);
        let is_for_head = matches!(
            request,
            Request::Flush
                | Request::ListClientsAtWork
                | Request::Memory { .. }
                | Request::JobEnded(_)
                | Request::JobLost { .. }
        );
        // The sender has not heard yet that this host has been replaced.
        if let Some(head) = self.succession.head().filter(|_| is_for_head) {
            return self.forward(call, head, &request, body, Sequel::Outcome);
        }
        match request {
            Request::BeginAt(seq) if self.succession.joining().is_some() => self.ring.begin_after(seq),
            Request::Flush => self.finish_call(call, Ok(b"null")),
            Request::ListClientsAtWork => {
                let starters = self.jobs.iter().filter_map(|(_, job)| job.starter()?.caller.client());
                self.finish_call(call, Ok(&to_json(&Vec::from_iter(starters))));
            }
            Request::FindJob { job, is_shared } => self.find_owner(call, job, is_shared, None),
            Request::Memory { plugin, request } => self.serve_memory(call, plugin, request, body),
            Request::Direct { event, to, is_from_head } => self.send_direct(event, to, is_from_head, body),
            Request::Ready { process, withdrawn } => self.successor_is_ready(from, process, withdrawn),
            Request::Memories { plugin, revision } => self.restore_memory(plugin, revision, body),
            Request::Handover(handover) => self.take_over_line(from, handover),
            Request::Withdraw(listeners) => self.withdraw(listeners),
            Request::Lead => self.change_head(from),
            Request::Detach => self.peers.get_mut(from).map_or((), |peer| peer.set_following(false)),
            Request::Stop => self.begin_stopping(),
            Request::Report(report) if self.succession.is_head() => {
                self.peers.get_mut(from).map_or((), |peer| peer.set_report(Some(report)))
            }
            Request::JobEnded(name) => self.job_ended_elsewhere(&name),
            Request::JobLost { plugin, job } => self.note_loss(&plugin, job),
            Request::Adopt(client) => self.adopt(client, body),
            _ => {}
        }
    }

    pub(super) fn lose_peer(&mut self, id: PeerId) {
        let Some(peer) = self.peers.remove(id) else { return };
        self.effects.push(Effect::CutPeer(id));
        if self.succession.head() == Some(id) && !self.is_stopping() {
            tracing::error!("the host that has this one's listeners has gone, so this one stops too");
            self.begin_stopping();
        }
        for call in self.calls.select(|call| call.forwarded_to() == Some(id)) {
            self.peer_failed(call, id, peer.first_seq().is_some());
        }
        // As on any connection, a client's calls outlast it.
        let is_from_outside =
            |call: &CallId| self.calls.get(*call).is_some_and(|call| call.origin.is_from_outside());
        let (of_clients, others): (Vec<_>, Vec<_>) = peer.calls_made().into_iter().partition(is_from_outside);
        self.end_watches(&of_clients);
        for call in of_clients {
            self.credit_progress(call, link::WINDOW);
        }
        others.into_iter().for_each(|call| self.abort_call(call, &peer_has_gone()));
        let died = Error::new(ErrorCode::PluginCrashed, "the replaced host that was running it has died");
        self.jobs.select(|_, job| job.host() == Some(id)).iter().for_each(|name| self.end_job(name, &died));
    }

    /// Ends the link to a host that has stopped reading. Returns whether there was one.
    pub(super) fn cut_stalled_peer(&mut self) -> bool {
        let limit =
            || self.limits().all_clients.max(4 * self.limits().event_ring.max(self.limits().plugin_memory));
        let Some(stalled) = (!self.peers.is_empty()).then(|| self.peers.first_past(limit())).flatten() else {
            return false;
        };
        tracing::error!(
            "the link to another host is closed, because that has stopped reading (limits.all_clients)"
        );
        self.lose_peer(stalled);
        true
    }
}

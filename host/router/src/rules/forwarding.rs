//! Calls that another host carries out, and what follows from its answer.

use hotplate_protocol::{Caller, Error, ErrorCode};

use super::host_commands::is_for_connections;
use super::peers::peer_has_gone;
use super::router::Router;
use crate::base::{CallId, PeerId, check_payload, to_json};
use crate::boundary::peer::{self, CallStage, MOVED, Request};
use crate::tables::calls::{CallState, Origin, Sequel};
use crate::tables::routes::kept_name;

impl Router {
    /// If no call has this id, nobody waits for the answer, and it is sent as a notice.
    pub(super) fn forward(
        &mut self,
        call: CallId,
        to: PeerId,
        request: &Request,
        body: &[u8],
        sequel: Sequel,
    ) {
        if !self.calls.set_state(call, CallState::Forwarded(to, Box::new(sequel)), self.now, None) {
            return self.notify(to, request, body);
        }
        match self.peers.get_mut(to) {
            Some(peer) => peer.request(call.into(), request, body),
            None => self.peer_failed(call, to, true),
        }
    }

    /// For a request of the host's own.
    pub(super) fn ask_peer(&mut self, to: PeerId, request: &Request, sequel: Sequel) {
        let call = self.open_call(Origin::Host, "a request to another host".into(), None);
        self.forward(call, to, request, b"", sequel);
    }

    pub(super) fn forward_call(
        &mut self,
        id: CallId,
        to: PeerId,
        stage: CallStage,
        caller: &Caller,
        data: &[u8],
    ) {
        let Some(call) = self.calls.get(id) else { return };
        let is_webhook = call.origin.permit().is_some_and(|permit| permit.is_for_webhooks());
        let forwarded = peer::Call {
            command: call.command.clone(),
            caller: caller.clone(),
            stage,
            is_from_outside: call.origin.is_from_outside() && !is_webhook,
            maker: self.maker_of(&call.origin).cloned(),
        };
        self.forward(id, to, &Request::Call(forwarded), data, Sequel::Outcome);
    }

    /// A replaced host runs no new call, whoever makes it. Returns whether it has passed this one on.
    pub(super) fn pass_to_head(
        &mut self,
        id: CallId,
        stage: CallStage,
        caller: &Caller,
        data: &[u8],
    ) -> bool {
        let is_for_head =
            |_: &PeerId| self.calls.get(id).is_some_and(|call| !is_for_connections(&call.command));
        let Some(head) = self.succession.replaced_by().filter(is_for_head) else { return false };
        self.forward_call(id, head, stage, caller, data);
        true
    }

    pub(super) fn receive_forwarded_call(&mut self, peer: PeerId, id: u64, call: peer::Call, data: &[u8]) {
        let peer::Call { command, caller, stage, is_from_outside, maker } = call;
        let command = kept_name(self.routes.get(&command), &command);
        let call = self.open_call(Origin::Peer { peer, id, is_from_outside, maker }, command, None);
        let started = match stage {
            CallStage::New => return self.start_call(call, &caller, data),
            // This build's command may need a grant that the other's did not.
            CallStage::Checked => {
                self.authorize(call, &caller).and_then(|()| self.route_call(call, &caller, data, false))
            }
            CallStage::ForOwner => self.run_host_command(call, &caller, data),
        };
        started.unwrap_or_else(|error| self.finish_call(call, Err(&error)));
    }

    /// On a replaced host, events reach its own clients by way of the head, and no outcome may overtake them.
    pub(super) fn finish_after_events(&mut self, id: CallId, outcome: Result<Vec<u8>, Error>) {
        match (
            self.calls.get(id).filter(|call| call.origin.client().is_some()).map(|call| &call.state),
            self.live_head(),
        ) {
            (Some(&CallState::Serving { generation, bytes }), Some(head)) => {
                self.forward(id, head, &Request::Flush, b"", Sequel::Finish(outcome));
                self.end_serving(generation, bytes);
            }
            (Some(CallState::Watching(_)), Some(head)) => {
                self.forward(id, head, &Request::Flush, b"", Sequel::Finish(outcome))
            }
            _ => self.finish_call(id, outcome.as_deref()),
        }
    }

    /// For a link that has ended. Unless it `was_reached`, the other host has done nothing.
    pub(super) fn peer_failed(&mut self, call: CallId, peer: PeerId, was_reached: bool) {
        let unreachable = || {
            Error::new(ErrorCode::Unavailable, "the host that runs it cannot be reached").with_reason(MOVED)
        };
        self.peer_answered(call, peer, Err(if was_reached { peer_has_gone() } else { unreachable() }));
    }

    pub(super) fn peer_answered(&mut self, call: CallId, from: PeerId, answer: Result<&[u8], Error>) {
        let Some(sequel) = self.calls.take_sequel(call, from) else { return };
        let has_moved = answer.as_ref().is_err_and(|error| error.reason.as_deref() == Some(MOVED));
        // Before its sequel, which may count the calls that are left.
        if self.calls.get(call).is_some_and(|call| matches!(call.origin, Origin::Host)) {
            self.finish_call(call, Ok(b"null"));
        }
        match sequel {
            Sequel::Retry { posting, body, conflict } if has_moved => {
                self.post_again(call, posting, &body, &conflict)
            }
            Sequel::Outcome | Sequel::Retry { .. } => {
                let is_for_client =
                    self.calls.get(call).is_some_and(|call| call.origin.request_id().is_some());
                let limit = if is_for_client { self.limits().frame } else { usize::MAX };
                let outcome = answer.and_then(|result| check_payload(result, limit).map(|()| result));
                self.finish_call(call, outcome.as_deref());
            }
            Sequel::Finish(outcome) => self.finish_call(call, outcome.as_deref()),
            Sequel::Restarted(process) => {
                self.finish_call(call, answer.map(|_| to_json(&process)).as_deref())
            }
            Sequel::Keys(asker, manifest) => self.memory_served(asker, &manifest, answer),
            Sequel::Resume(head) => self.resume_link(from, head),
            Sequel::CaughtUp => {
                self.succession.joining_mut().map_or((), |joining| joining.has_caught_up = true)
            }
            Sequel::Leave => self.leave(answer.and_then(hotplate_protocol::decode).ok()),
        }
    }
}

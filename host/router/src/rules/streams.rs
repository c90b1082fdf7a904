//! What passes between a caller and its callee before the outcome: progress, credit and questions.

use hotplate_protocol::link::{self, Credit, Kind, Lane, Message, Request};
use hotplate_protocol::{Error, ErrorCode};

use super::router::Router;
use crate::base::{CallId, check_payload};
use crate::boundary::peer;
use crate::tables::calls::{Origin, Sequel};

impl Router {
    pub(super) fn forward_progress(&mut self, id: CallId, message: &Message<'_>) {
        match self.calls.get(id).map(|call| &call.origin) {
            Some(Origin::Plugin { .. } | Origin::Peer { .. } | Origin::Hook(_) | Origin::Host) => {
                // If nobody reads it, as nobody does a hook's, it must not wait for credit.
                let is_unread = self.pass_progress_on(id, message.body).is_none();
                if is_unread {
                    self.credit_progress(id, message.size());
                }
            }
            Some(Origin::Client { .. }) => match check_payload(message.body, self.limits().frame) {
                Ok(()) => {
                    self.calls.owe_progress(id, message.size());
                    if self.report_progress(id, message.body) {
                        self.return_progress_credit(id);
                    }
                }
                Err(error) => self.abort_call(id, &error),
            },
            None => {}
        }
    }

    /// Sends progress to the plugin or the host that made a call, which will return credit for it. Returns its size.
    pub(super) fn pass_progress_on(&mut self, id: CallId, value: &[u8]) -> Option<usize> {
        let (outbox, its_id) = match self.calls.get(id)?.origin {
            Origin::Plugin { request, .. } => {
                (self.generations.get_mut(request.generation)?.outbox(), request.id.into())
            }
            Origin::Peer { peer, id, .. } => (self.peers.get_mut(peer)?.outbox(), id),
            _ => return None,
        };
        Some(outbox.push(|out| link::write_bare(out, Kind::Progress, its_id, value)))
    }

    pub(super) fn progress_taken(&mut self, id: CallId, bytes: usize) {
        self.calls.repay_progress(id, bytes);
        self.credit_progress(id, bytes);
    }

    /// Sends progress to the client that made a call. Returns false if that client is behind.
    pub(super) fn report_progress(&mut self, id: CallId, value: &[u8]) -> bool {
        match self.calls.get(id).map(|call| &call.origin) {
            Some(Origin::Client { client, request: Some(request), .. }) => {
                self.clients.send_progress(*client, id, request, value)
            }
            _ => true,
        }
    }

    /// Gives a callee credit for the progress that its client has taken.
    pub(super) fn return_progress_credit(&mut self, id: CallId) {
        if let Some(bytes) = self.calls.take_progress_owed(id) {
            self.credit_progress(id, bytes);
        }
    }

    pub(super) fn credit_progress(&mut self, id: CallId, bytes: usize) {
        let Some(call) = self.calls.get(id) else { return };
        let callee = match call.forwarded_to() {
            Some(peer) => self.peers.get_mut(peer).map(|peer| peer.outbox()),
            None => call
                .server()
                .and_then(|server| self.generations.get_mut(server))
                .map(|server| server.outbox()),
        };
        let credit = Credit { lane: Lane::Progress, bytes };
        callee.map(|outbox| outbox.push(|out| link::write(out, Kind::Credit, id.into(), &credit, b"")));
    }

    /// Passes the question `id` from whoever serves `call` to the handler that made it.
    pub(super) fn forward_question(&mut self, id: CallId, call: Option<CallId>, question: &[u8]) {
        match call.and_then(|call| self.calls.get(call)).map(|call| &call.origin) {
            Some(&Origin::Plugin { request: asked, .. }) => {
                self.assign_call(id, asked.generation);
                if let Some(caller) = self.generations.get_mut(asked.generation) {
                    let head = Request::Ask { call: asked.id.into() };
                    caller.outbox().push(|out| link::write(out, Kind::Request, id.into(), &head, question));
                }
            }
            Some(&Origin::Peer { peer, id: call, .. }) => {
                self.forward(id, peer, &peer::Request::Ask(call), question, Sequel::Outcome)
            }
            _ => {
                let problem = "only a plugin that is waiting for this call can be asked a question";
                self.finish_call(id, Err(&Error::new(ErrorCode::Unavailable, problem)));
            }
        }
    }
}

//! What passes between a caller and its callee before the outcome: progress, credit and questions.

use hotplate_protocol::link::{self, Credit, Kind, Lane, Message, Request};
use hotplate_protocol::{Error, ErrorCode};

use super::router::Router;
use crate::base::{CallId, PluginRequest, check_payload};
use crate::tables::calls::Origin;

impl Router {
    pub(super) fn forward_progress(&mut self, id: CallId, message: &Message<'_>) {
        match self.calls.get(id).map(|call| &call.origin) {
            Some(Origin::Plugin { request, .. }) => {
                if let Some(caller) = self.generations.get_mut(request.generation) {
                    caller
                        .outbox()
                        .push(|out| link::write_bare(out, Kind::Progress, request.id.into(), message.body));
                }
            }
            // Nobody reads a hook's progress, but it must not wait for credit.
            Some(Origin::Hook(_)) => self.credit_progress(id, message.size()),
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
        if let Some(callee) = self.calls.get(id).and_then(|call| self.generations.get_mut(call.server()?)) {
            let credit = Credit { lane: Lane::Progress, bytes };
            callee.outbox().push(|out| link::write(out, Kind::Credit, id.into(), &credit, b""));
        }
    }

    /// Passes a question from the generation that serves `call` to the handler that made it.
    pub(super) fn forward_question(
        &mut self,
        asker: PluginRequest,
        call: CallId,
        question: &[u8],
    ) -> Result<(), Error> {
        let origin = self.calls.served(call, asker.generation).map(|call| &call.origin);
        let Some(&Origin::Plugin { request: asked, .. }) = origin else {
            let problem = "only a plugin that is waiting for this call can be asked a question";
            return Err(Error::new(ErrorCode::Unavailable, problem));
        };
        let id = self.open_call(Origin::plugin(asker), "a question".into(), None);
        self.assign_call(id, asked.generation);
        if let Some(caller) = self.generations.get_mut(asked.generation) {
            let head = Request::Ask { call: asked.id.into() };
            caller.outbox().push(|out| link::write(out, Kind::Request, id.into(), &head, question));
        }
        Ok(())
    }
}

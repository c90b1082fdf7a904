//! What passes between a caller and its callee before the outcome: progress, credit and questions.

use hotplate_protocol::link::{self, CREDIT_BATCH, Credit, Kind, Lane, Message, Request};
use hotplate_protocol::{Error, ErrorCode};

use super::{Origin, Place};
use crate::plugins::check_payload;
use crate::state::State;

impl State {
    pub fn forward_progress(&mut self, message: &Message<'_>) {
        let (id, frame_limit) = (message.id, self.limits().frame);
        let Some(call) = self.calls.0.get_mut(&id) else { return };
        match call.origin.clone() {
            Origin::Plugin { generation, id } => {
                if let Some(caller) = self.plugins.generations.get_mut(&generation) {
                    caller.outbox.push(|out| link::write_bare(out, Kind::Progress, id, message.body));
                }
            }
            // Nobody reads a hook's progress, but it must not wait for credit.
            Origin::Hook { .. } => self.credit_progress(id, message.size()),
            Origin::Client { client, request } => {
                call.progress_owed += message.size();
                if let Err(error) = check_payload(message.body, frame_limit) {
                    self.abort_call(id, &error);
                } else if request.is_none_or(|request| self.send_progress(client, id, &request, message.body))
                {
                    self.settle_progress(id);
                }
            }
        }
    }

    /// Sends progress for a call that the host itself is serving.
    pub fn report_progress(&mut self, id: u64, value: &[u8]) {
        if let Some(Origin::Client { client, request: Some(request) }) =
            self.calls.0.get(&id).map(|call| call.origin.clone())
        {
            self.send_progress(client, id, &request, value);
        }
    }

    /// Gives a callee credit for the progress that its client has taken.
    pub fn settle_progress(&mut self, id: u64) {
        if let Some(call) = self.calls.0.get_mut(&id).filter(|call| call.progress_owed >= CREDIT_BATCH) {
            let bytes = std::mem::take(&mut call.progress_owed);
            self.credit_progress(id, bytes);
        }
    }

    pub fn credit_progress(&mut self, id: u64, bytes: usize) {
        if let Some(Place::Serving(generation)) = self.calls.0.get(&id).map(|call| &call.place)
            && let Some(callee) = self.plugins.generations.get_mut(generation)
        {
            callee
                .outbox
                .push(|out| link::write(out, Kind::Credit, id, &Credit { lane: Lane::Progress, bytes }, b""));
        }
    }

    /// Passes a question from the generation that serves `call` to the handler that made it.
    pub fn forward_question(&mut self, asker: u64, id: u64, call: u64, question: &[u8]) -> Result<(), Error> {
        let origin =
            self.calls.0.get(&call).filter(|_| self.calls.is_served_by(call, asker)).map(|call| &call.origin);
        let Some(&Origin::Plugin { generation, id: call }) = origin else {
            return Err(Error::new(
                ErrorCode::Unavailable,
                "only a plugin that is waiting for this call can be asked a question",
            ));
        };
        let question_id = self.open_call(Origin::Plugin { generation: asker, id }, "a question", None);
        self.assign_call(question_id, generation);
        if let Some(caller) = self.plugins.generations.get_mut(&generation) {
            caller
                .outbox
                .push(|out| link::write(out, Kind::Request, question_id, &Request::Ask { call }, question));
        }
        Ok(())
    }
}

//! From a client's frames to calls, in the order and the number that its connection allows.

use hotplate_protocol::host::CancelRequest;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::{Command, Error, ErrorCode, frame};

use crate::IPC_TARGET;
use crate::router::{self, Origin};
use crate::state::State;

impl State {
    pub fn must_pause(&self, id: u64) -> bool {
        let limit = self.limits().calls_in_flight.get();
        self.clients.by_id.get(&id).is_some_and(|client| client.in_flight.len() >= limit && !client.refusing)
    }

    pub fn start_refusing(&mut self, id: u64) {
        if let Some(client) = self.clients.by_id.get_mut(&id) {
            client.refusing = true;
        }
    }

    /// Counts the bytes that a connection has read and not yet run.
    pub fn hold_input(&mut self, id: u64, bytes: usize) {
        if let Some(client) = self.clients.by_id.get_mut(&id).filter(|client| client.ending.is_none()) {
            client.input.set(bytes);
        }
        self.enforce_client_budget();
    }

    pub fn receive_frame(&mut self, id: u64, frame: &[u8]) {
        let text = frame::repair(frame::trim(frame));
        if text.is_empty() {
            return;
        }
        match Request::parse(&text, self.limits().nesting.get()) {
            Ok(request) => self.receive_request(id, &request),
            Err(bad) => self.refuse_request(id, bad.id.as_ref(), &bad.error),
        }
    }

    pub fn receive_request(&mut self, id: u64, request: &Request<'_>) {
        if let Err(error) = self.admit(id, request) {
            self.refuse_request(id, request.id.as_ref(), &error);
        }
    }

    fn refuse_request(&mut self, id: u64, request: Option<&RequestId>, error: &Error) {
        tracing::debug!(target: IPC_TARGET, code = %error.code, "refused a frame");
        self.reply(id, request, Err(error));
    }

    fn admit(&mut self, id: u64, request: &Request<'_>) -> Result<(), Error> {
        let limit = self.limits().calls_in_flight.get();
        let Some(client) = self.clients.by_id.get(&id).filter(|client| !client.is_dismissed) else {
            return Ok(());
        };
        tracing::debug!(target: IPC_TARGET, client = client.name(), command = &*request.command, bytes = request.data.len(), "command");
        // A cancel is how a client gets out of a full connection or a stuck lane, so neither holds it up.
        let is_cancel = request.command == CancelRequest::NAME;
        if client.in_flight.len() >= limit && !is_cancel {
            let problem =
                format!("this connection has its limit of {limit} calls in flight (limits.calls_in_flight)");
            return Err(Error::new(ErrorCode::Overloaded, problem));
        }
        let route = self.plugins.route(&request.command);
        if route.is_some() && self.stop.is_cancelled() {
            return Err(Error::new(ErrorCode::Unavailable, "the host is stopping"));
        }
        let ordered = !is_cancel && (request.id.is_none() || route.is_some_and(|route| route.ordered));
        let caller = match &request.directory {
            Some(directory) => router::enter(&client.caller, directory, "directory")?,
            // The directory that a token names may have become a symlink since.
            None if route.is_some() && client.caller.directories().is_some() => {
                router::enter(&client.caller, client.caller.directory_str(), "directory")
                    .map(|_| client.caller.clone())?
            }
            None => client.caller.clone(),
        };
        let origin = Origin::Client { client: id, request: request.id.clone() };
        let command =
            route.map_or_else(|| router::kept_name(&request.command), |route| route.command.clone());
        let call = self.open_named_call(origin, command, None);
        let Some(client) = self.clients.by_id.get_mut(&id) else { return Ok(()) };
        client.in_flight.insert(call);
        if ordered {
            client.lane.push_back(call);
        }
        if ordered && client.lane.len() > 1 {
            client.queued.set(client.queued.bytes() + request.data.len());
            self.hold_call(call, caller, request.data.as_bytes());
        } else {
            self.start_call(call, &caller, request.data.as_bytes());
        }
        Ok(())
    }

    pub fn has_finished_sending(&self, id: u64) -> bool {
        self.clients.by_id.get(&id).is_none_or(|client| client.ending.is_some())
    }

    pub fn calls_in_flight(&self, id: u64) -> Vec<u64> {
        self.clients.by_id.get(&id).into_iter().flat_map(|client| &client.in_flight).copied().collect()
    }

    /// Accounts for a call that has had its outcome, having held `held` bytes in the lane.
    pub fn client_call_ended(&mut self, id: u64, call: u64, held: usize) {
        let limit = self.limits().calls_in_flight.get();
        let Some(client) = self.clients.by_id.get_mut(&id) else { return };
        client.in_flight.remove(&call);
        client.throttled.remove(&call);
        client.queued.set(client.queued.bytes().saturating_sub(held));
        if client.in_flight.len() + 1 == limit {
            client.refusing = false;
            client.signals.room.notify_one();
        }
        if client.ending.is_some() {
            client.signals.output.notify_one();
        }
        if let Ok(place) = client.lane.binary_search(&call) {
            client.lane.remove(place);
            // A call that ends at once comes back here, so the outermost caller loops instead.
            if place == 0 && !std::mem::replace(&mut client.advancing_lane, true) {
                self.advance_lane(id);
            }
        }
    }

    fn advance_lane(&mut self, id: u64) {
        while let Some(client) = self.clients.by_id.get_mut(&id) {
            let next = client.lane.front().and_then(|&call| Some((call, self.calls.take_held(call)?)));
            let Some((call, held)) = next else {
                client.advancing_lane = false;
                return self.forget_if_done(id);
            };
            client.queued.set(client.queued.bytes().saturating_sub(held.data.len()));
            self.start_call(call, &held.caller, &held.data);
        }
    }
}

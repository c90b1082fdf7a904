//! From a client's frames to calls, in the order and the number that its connection allows.

use hotplate_protocol::host::CancelRequest;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::{Caller, Command, Error, ErrorCode, frame};

use super::host_commands::is_host_command;
use super::router::{Deferred, Router, host_is_stopping};
use crate::base::{CallId, ClientId, GenerationId, IPC_TARGET};
use crate::tables::calls::{Call, Held, Lookup, LookupPurpose, Origin, Wait};
use crate::tables::routes::{Route, kept_name};

/// These keep a flood waiting at its client's expense, where a plugin would refuse it.
const MOST_OVERLAPPING: usize = 16;
const LARGEST_OVERLAPPING: usize = 64 * 1024;

/// A client that asks for no reply has no other way to put one call after another.
fn runs_in_order(request: Option<&RequestId>, route: Option<&Route>) -> bool {
    request.is_none() || route.is_some_and(|route| route.is_ordered)
}

impl Router {
    pub(super) fn receive_frame(&mut self, id: ClientId, frame: &[u8]) {
        let text = frame::repair(frame::trim(frame));
        if text.is_empty() {
            return;
        }
        match Request::parse(&text, self.limits().nesting.get()) {
            Ok(request) => self.receive_request(id, &request),
            Err(bad) => self.refuse_request(id, bad.id.as_ref(), &bad.error),
        }
    }

    pub(super) fn receive_request(&mut self, id: ClientId, request: &Request<'_>) {
        if let Err(error) = self.admit(id, request) {
            self.refuse_request(id, request.id.as_ref(), &error);
        }
    }

    fn refuse_request(&mut self, id: ClientId, request: Option<&RequestId>, error: &Error) {
        tracing::debug!(target: IPC_TARGET, code = %error.code, "refused a frame");
        self.clients.reply(id, request, Err(error));
    }

    fn admit(&mut self, id: ClientId, request: &Request<'_>) -> Result<(), Error> {
        let Some(client) = self.clients.get(id).filter(|client| !client.is_dismissed()) else {
            return Ok(());
        };
        tracing::debug!(target: IPC_TARGET, client = client.name(), command = &*request.command, bytes = request.data.len(), "command");
        // A cancel is how a client gets out of a full or stuck connection, so nothing holds it up.
        let (is_cancel, limit) =
            (request.command == CancelRequest::NAME, self.limits().calls_in_flight.get());
        if client.calls_in_flight() >= limit && !is_cancel {
            let problem =
                format!("this connection has its limit of {limit} calls in flight (limits.calls_in_flight)");
            return Err(Error::new(ErrorCode::Overloaded, problem));
        }
        let route = self.routes.get(&request.command);
        if self.is_stopping() && !is_host_command(&request.command) {
            return Err(host_is_stopping());
        }
        let caller = client.caller().clone();
        // A replaced host does not know the head's commands.
        let is_for_plugin = route.is_some() || (self.is_replaced() && !is_host_command(&request.command));
        let lookup = match request.directory.as_deref().filter(|path| !path.is_empty()) {
            Some(path) => Some(Lookup { path: path.to_owned(), purpose: LookupPurpose::Move }),
            // The directory that a token names may have become a symlink since.
            None if is_for_plugin && caller.directories().is_some() => {
                Some(Lookup { path: caller.directory_str().to_owned(), purpose: LookupPurpose::Check })
            }
            None => None,
        };
        let is_ordered = runs_in_order(request.id.as_ref(), route);
        let must_wait = lookup.is_some() || client.has_arriving_calls();
        let origin =
            Origin::Client { client: id, request: request.id.clone(), permit: client.permit().cloned() };
        let (call, data) =
            (self.open_call(origin, kept_name(route, &request.command), None), request.data.as_bytes());
        self.clients.begin_call(id, call);
        if is_cancel {
            self.start_call(call, &caller, data);
        } else if must_wait {
            self.hold_for_client(id, call, Wait::Arrival(lookup), &caller, data);
            self.clients.add_arriving(id, call);
            self.defer(Deferred::AdvanceClient(id));
        } else {
            self.start_in_turn(id, call, is_ordered, &caller, data);
        }
        Ok(())
    }

    fn start_in_turn(&mut self, id: ClientId, call: CallId, is_ordered: bool, caller: &Caller, data: &[u8]) {
        if is_ordered && self.clients.add_ordered(id, call) {
            self.hold_for_client(id, call, Wait::Turn, caller, data);
            self.start_next_in_turn(id);
        } else {
            self.start_call(call, caller, data);
        }
    }

    /// The first of a connection's ordered calls to be waiting, if it need not.
    fn next_in_turn(&self, id: ClientId) -> Option<CallId> {
        let mut ahead: Option<(&Call, GenerationId)> = None;
        for ordered in self.clients.get(id)?.ordered().take(MOST_OVERLAPPING) {
            let call = self.calls.get(ordered)?;
            if let Some((earlier, generation)) = ahead {
                let route = self.routes.get(&earlier.command).filter(|route| route.overlaps)?;
                let is_alike = call.command == earlier.command
                    && (call.origin.request_id().is_some() && earlier.origin.request_id().is_some());
                // Only one generation can keep them in order, and a hook could make another call of this one.
                let keeps_order = self.plugins.get(&route.plugin)?.taker() == Ok(Some(generation))
                    && !self.hooks.are_in_use()
                    && !self.is_replaced();
                if !is_alike || !keeps_order {
                    return None;
                }
            }
            if let Some(held) = call.held().filter(|held| matches!(held.wait, Wait::Turn)) {
                return (ahead.is_none() || held.data.len() <= LARGEST_OVERLAPPING).then_some(ordered);
            }
            ahead = Some((call, call.server()?));
        }
        None
    }

    fn start_next_in_turn(&mut self, id: ClientId) {
        while let Some(call) = self.next_in_turn(id)
            && let Some(held) = self.calls.release(call, |wait| matches!(wait, Wait::Turn))
        {
            self.start_call(call, &held.caller, &held.data);
        }
    }

    fn hold_for_client(&mut self, id: ClientId, call: CallId, wait: Wait, caller: &Caller, data: &[u8]) {
        let Some(client) = self.clients.get(id) else { return };
        let path = if let Wait::Arrival(Some(lookup)) = &wait { lookup.path.len() } else { 0 };
        self.calls.hold(call, Held::new(wait, caller, data, client.budget().charge(data.len() + path)));
    }

    /// Starts whichever of a connection's calls no longer wait for others of that connection.
    pub(super) fn advance_client(&mut self, id: ClientId) {
        self.release_screened(id);
        self.start_next_in_turn(id);
        while let Some(call) = self.clients.get(id).and_then(|client| client.first_arriving())
            && let Some(mut held) = self.calls.release(call, |wait| matches!(wait, Wait::Arrival(_)))
        {
            if let Wait::Arrival(lookup) = &mut held.wait
                && let Some(lookup) = lookup.take()
            {
                held.wait = Wait::Directory(lookup);
                self.look_up(call, held);
            } else {
                self.clients.remove_arriving(id, call);
                let is_ordered = self.calls.get(call).is_some_and(|call| {
                    runs_in_order(call.origin.request_id(), self.routes.get(&call.command))
                });
                self.start_in_turn(id, call, is_ordered, &held.caller, &held.data);
            }
        }
        self.forget_if_done(id);
    }
}

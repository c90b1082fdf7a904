//! Calls that wait for the file system to resolve a path. One that hangs holds up only its own connection.

use std::path::Path;

use hotplate_protocol::{Caller, Error};

use super::router::{Deferred, Router};
use crate::base::{CallId, ClientId, PluginRequest, to_json};
use crate::boundary::{Effect, Resolution, enter};
use crate::tables::calls::{CallState, Held, Lookup, LookupPurpose, Origin, Wait};

impl Router {
    /// `held` must be waiting for a directory.
    pub(super) fn look_up(&mut self, call: CallId, held: Box<Held>) {
        if let Wait::Directory(Lookup { path, .. }) = &held.wait {
            let base = if Path::new(path).starts_with("~") { Path::new("") } else { held.caller.directory() };
            self.effects.push(Effect::Resolve(call, base.join(path)));
        }
        self.calls.set_state(call, CallState::Held(held), self.now, Some(self.identity.limits.call_timeout));
    }

    pub(super) fn is_subscribing(&self, client: ClientId) -> bool {
        let first =
            self.clients.get(client).and_then(|client| self.calls.get(client.first_arriving()?)?.held());
        matches!(
            first,
            Some(Held { wait: Wait::Directory(Lookup { purpose: LookupPurpose::Subscription(_), .. }), .. })
        )
    }

    pub(super) fn enter_for_plugin(
        &mut self,
        request: PluginRequest,
        caller: &Caller,
        path: String,
    ) -> Result<(), Error> {
        if path.is_empty() {
            self.answer(request, Ok(&to_json(caller)));
            return Ok(());
        }
        let charge = self.charge_request(request, path.len())?;
        let call = self.open_call(Origin::plugin(request), "a directory".into(), None);
        let wait = Wait::Directory(Lookup { path, purpose: LookupPurpose::Answer });
        self.look_up(call, Held::new(wait, caller, b"", charge));
        Ok(())
    }

    pub(super) fn resolved(&mut self, call: CallId, resolution: Resolution) {
        let Some(mut held) = self.calls.release(call, |wait| matches!(wait, Wait::Directory(_))) else {
            return;
        };
        let Wait::Directory(Lookup { path, purpose }) =
            std::mem::replace(&mut held.wait, Wait::Arrival(None))
        else {
            return;
        };
        let field = if matches!(purpose, LookupPurpose::Answer) { "" } else { "directory" };
        let moved = match enter(&held.caller, &path, field, resolution) {
            Ok(moved) => moved,
            Err(error) => return self.finish_call(call, Err(&error)),
        };
        let client = self.calls.get(call).and_then(|call| call.origin.client());
        match (purpose, client) {
            (LookupPurpose::Subscription(mut request), Some(client)) => {
                request.directory = Some(moved.directory_str().to_owned());
                let subscribed = self.subscribe_client(client, request);
                self.finish_call(call, subscribed.as_deref());
            }
            (purpose @ (LookupPurpose::Move | LookupPurpose::Check), Some(client)) => {
                if matches!(purpose, LookupPurpose::Move) {
                    held.caller = moved;
                }
                self.calls.hold(call, held);
                self.defer(Deferred::AdvanceClient(client));
            }
            _ => self.finish_call(call, Ok(&to_json(&moved))),
        }
    }
}

//! Whether a network caller may make a call, and what follows when its token is revoked.

use std::sync::Arc;

use hotplate_protocol::{Access, Caller, Error, ErrorCode};

use super::host_commands::{grant_for, may_call};
use super::router::Router;
use crate::base::{CallId, PluginRequest};
use crate::boundary::{Effect, Permit, TokenList, out_of_bounds};
use crate::tables::calls::{CallState, Held, Origin, Wait};

impl Router {
    pub fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    pub fn find_token(&self, token: &str) -> Option<Arc<Permit>> {
        self.tokens.find(token)
    }

    pub fn check_token(&self, access: &Access) -> Result<(), Error> {
        self.tokens.check_valid(access)
    }

    /// That of a client's own call, or of one that a plugin has only relayed.
    pub(super) fn permit_behind<'a>(&'a self, origin: &'a Origin, caller: &Caller) -> Option<&'a Permit> {
        match origin {
            Origin::Plugin { is_relayed: true, .. } | Origin::Peer { is_from_outside: true, .. } => {
                self.tokens.permit_of(caller.access()?)
            }
            origin => origin.permit(),
        }
    }

    /// A token's list of commands binds only its own calls, since it cannot know what a plugin calls in turn. Its
    /// grants and directories bind those too.
    pub(super) fn authorize(&self, id: CallId, caller: &Caller) -> Result<(), Error> {
        let Some((access, call)) = caller.access().and_then(|access| Some((access, self.calls.get(id)?)))
        else {
            return Ok(());
        };
        if matches!(call.origin, Origin::Hook(_)) {
            return Ok(());
        }
        if !may_call(self.permit_behind(&call.origin, caller), &call.command) {
            let problem =
                format!("the token `{}` may not call `{}`", caller.token().unwrap_or_default(), call.command);
            return Err(Error::new(ErrorCode::Forbidden, problem));
        }
        self.tokens.check_valid(access)?;
        if !caller.may_enter(caller.directory()) {
            return Err(out_of_bounds(caller, caller.directory_str()));
        }
        let route = self.routes.get(&call.command);
        let grant = route.map_or_else(|| grant_for(&call.command), |route| route.grant.as_deref());
        grant.map_or(Ok(()), |grant| caller.require(grant, format_args!("`{}`", call.command)))
    }

    /// Starts a plugin's own call. Its caller may have been stored long ago, or by another host, so if that came with a
    /// stored token the tokens are read again first.
    pub(super) fn start_plugin_call(
        &mut self,
        id: CallId,
        request: PluginRequest,
        caller: &Caller,
        data: &[u8],
    ) {
        if caller.access().is_none_or(|access| access.id.is_none()) {
            return self.start_call(id, caller, data);
        }
        let held = match self.charge_request(request, data.len()) {
            Ok(charge) => Held::new(Wait::Tokens, caller, data, charge),
            Err(error) => return self.finish_call(id, Err(&error)),
        };
        self.calls.set_state(id, CallState::Held(held), self.now, Some(self.identity.limits.call_timeout));
        if self.tokens.add_waiting(id) {
            self.effects.push(Effect::ReadTokens);
        }
    }

    pub(super) fn tokens_read(&mut self, list: Option<TokenList>) {
        if let Some(list) = list {
            self.tokens.replace(list);
            self.dismiss_revoked();
        }
        for id in self.tokens.take_waiting() {
            if let Some(held) = self.calls.release(id, |wait| matches!(wait, Wait::Tokens)) {
                self.start_call(id, &held.caller, &held.data);
            }
        }
    }

    fn dismiss_revoked(&mut self) {
        let revoked =
            self.clients.iter().filter(|(_, client)| !client.is_dismissed()).filter_map(|(id, client)| {
                Some((id, self.tokens.check_valid(client.caller().access()?).err()?))
            });
        for (id, error) in revoked.collect::<Vec<_>>() {
            self.expel(id, ("revoked", error));
        }
    }
}

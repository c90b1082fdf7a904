//! Whether a network caller may make a call.

use hotplate_protocol::{Caller, Error};

use super::Origin;
use super::directory::out_of_bounds;
use super::host_commands::grant_for;
use crate::state::State;

impl State {
    /// A token's list of commands binds only its own calls, since it cannot know what a plugin calls in turn. Its
    /// grants and directories bind those too.
    pub(super) fn authorize(&mut self, id: u64, caller: &Caller) -> Result<(), Error> {
        let Some((access, call)) = caller.access().and_then(|access| Some((access, self.calls.0.get(&id)?)))
        else {
            return Ok(());
        };
        match call.origin {
            Origin::Client { client, .. } => {
                self.clients.permit_of(client).map_or(Ok(()), |permit| permit.check_command(&call.command))?
            }
            // The caller may have been stored long ago, or by another host.
            Origin::Plugin { .. } => self.tokens.refresh(),
            Origin::Hook { .. } => return Ok(()),
        }
        self.tokens.check_valid(access)?;
        if !caller.may_enter(caller.directory()) {
            return Err(out_of_bounds(caller, caller.directory_str()));
        }
        let grant = self
            .plugins
            .route(&call.command)
            .map_or_else(|| grant_for(&call.command), |route| route.grant.as_deref());
        grant.map_or(Ok(()), |grant| caller.require(grant, format_args!("`{}`", call.command)))
    }
}

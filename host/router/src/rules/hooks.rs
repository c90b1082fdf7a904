//! Hooks: putting a call to the plugins that the configuration names, before it is routed.

use std::sync::Arc;

use hotplate_protocol::link::{Attempt, Ruling, locator_command};
use hotplate_protocol::{Caller, Error, ErrorCode, decode};
use serde_json::value::RawValue;

use super::host_commands::skips_hooks;
use super::router::{Deferred, Router};
use crate::base::{CallId, ClientId, PluginRequest, to_json};
use crate::tables::calls::{Held, Origin, Wait};
use crate::tables::hooks::{Hook, MOST_REWRITES};

impl Router {
    /// Takes the call if it must wait for hooks, or for calls that came before it on its connection.
    pub(super) fn screen(&mut self, id: CallId, caller: &Caller, data: &[u8]) -> Result<bool, Error> {
        let call = self.hooks.are_in_use().then(|| self.calls.get(id)).flatten();
        let Some(call) = call.filter(|call| !skips_hooks(&call.command)) else { return Ok(false) };
        let client = call.origin.client();
        if self.next_hook(id).is_none() && client.is_none_or(|client| !self.hooks.has_calls_of(client)) {
            return Ok(false);
        }
        let charge = self.hooks.budget().admit(
            data.len(),
            self.limits().plugin_queue,
            "too many calls are waiting for hooks",
        )?;
        self.calls.hold(id, Held::new(Wait::Hooks, caller, data, charge));
        self.hooks.begin(id, client);
        self.ask_next_hook(id);
        Ok(true)
    }

    fn next_hook(&self, id: CallId) -> Option<Arc<Hook>> {
        let call = self.calls.get(id)?;
        let maker = self.maker_of(&call.origin);
        // A hook would otherwise wait for itself.
        let is_its_own = |hook: &Hook| {
            maker.is_some_and(|maker| **maker == hook.settings.plugin)
                || self.calls.chain(id).skip(1).any(|command| *command == *hook.command)
        };
        self.hooks.next(id, &call.command, is_its_own)
    }

    fn ask_next_hook(&mut self, id: CallId) {
        let Some((call, held)) = self.calls.get(id).and_then(|call| Some((call, call.held()?))) else {
            return;
        };
        let Some(hook) = self.next_hook(id) else {
            return match call.origin.client() {
                Some(client) => self.defer(Deferred::ReleaseScreened(client)),
                None => self.release_from_hooks(id),
            };
        };
        let data: &RawValue = serde_json::from_slice(&held.data).unwrap_or(RawValue::NULL);
        // A hook works for the host, so it is not confined with the call that it checks.
        let caller = held.caller.with_sandbox(hotplate_protocol::SandboxMode::Off);
        let attempt = to_json(&Attempt::new(&*call.command, data));
        let absence =
            self.routes.get(&hook.command).is_none().then(|| self.why_no_hook(&hook.settings.plugin));
        let hook_call = self.open_call(Origin::Hook(id), hook.command.clone(), Some(id));
        self.hooks.asked(id, hook, hook_call);
        let asked = absence.map_or_else(|| self.route_call(hook_call, &caller, &attempt, false), Err);
        asked.unwrap_or_else(|error| self.finish_call(hook_call, Err(&error)));
    }

    pub(super) fn why_no_hook(&self, name: &str) -> Error {
        let problem = match self.plugins.get(name).map(|plugin| (plugin.manifest(), &plugin.info().error)) {
            Some((Some(_), _)) => format!("the plugin `{name}` has no hook"),
            Some((None, Some(error))) => error.clone(),
            _ => format!("there is no plugin `{name}`, or it is turned off"),
        };
        Error::new(ErrorCode::Unavailable, problem)
    }

    pub(super) fn hook_answered(&mut self, id: CallId, outcome: Result<&[u8], &Error>) {
        let Some((hook, call)) = self.hooks.pending(id).zip(self.calls.get(id)) else { return };
        let (plugin, command) = (hook.settings.plugin.clone(), call.command.clone());
        let no_ruling = |cause: &dyn std::fmt::Display| {
            let problem =
                format!("`{command}` was refused, because the hook `{plugin}` could not check it: {cause}");
            Error::new(ErrorCode::Unavailable, problem)
        };
        let refusal = match outcome.map_err(Error::clone).and_then(decode::<Ruling<Box<RawValue>>>) {
            Ok(Ruling::Allow) => {
                self.hooks.allowed(id);
                return self.ask_next_hook(id);
            }
            Ok(Ruling::Rewrite(attempt)) if self.hooks.rewritten(id) => {
                self.calls.rewrite(id, attempt.command.into(), attempt.data.get().as_bytes());
                return self.ask_next_hook(id);
            }
            Ok(Ruling::Deny(reason)) => Error::new(
                ErrorCode::Forbidden,
                format_args!("the hook `{plugin}` denies `{command}`: {reason}"),
            ),
            Ok(_) => no_ruling(&format_args!("hooks have rewritten it {MOST_REWRITES} times")),
            Err(error) => no_ruling(&error),
        };
        self.finish_call(id, Err(&refusal));
    }

    /// Says where a call would act. That is its caller's directory, unless the command's plugin has a locator for it.
    pub(super) fn locate(
        &mut self,
        asker: PluginRequest,
        command: &str,
        caller: &Caller,
        data: &[u8],
    ) -> Result<(), Error> {
        let Some(locator) = self.routes.get(&locator_command(command)).map(|route| route.command.clone())
        else {
            self.answer(asker, Ok(&to_json(&caller.directory_str())));
            return Ok(());
        };
        let call = self.open_call(Origin::plugin(asker), locator, None);
        self.route_call(call, caller, data, false)
            .unwrap_or_else(|error| self.finish_call(call, Err(&error)));
        Ok(())
    }

    /// Lets a connection's calls go, up to the first that is still with a hook. None may overtake a `Subscribe` whose
    /// directory is being resolved, or its events would be missed.
    pub(super) fn release_screened(&mut self, client: ClientId) {
        while let Some(first) = self.hooks.first_cleared(client).filter(|_| !self.is_subscribing(client)) {
            self.release_from_hooks(first);
        }
    }

    fn release_from_hooks(&mut self, id: CallId) {
        self.hooks.end(id);
        if let Some(held) = self.calls.release(id, |wait| matches!(wait, Wait::Hooks)) {
            self.resume_call(id, &held);
        }
    }

    /// Tidies up after a call that got its outcome while it was with the hooks.
    pub(super) fn screening_ended(&mut self, id: CallId, client: Option<ClientId>) {
        if let Some(hook_call) = self.hooks.end(id) {
            self.abort_call(hook_call, &Error::new(ErrorCode::Cancelled, "the call has ended"));
        }
        self.deferred.extend(client.map(Deferred::ReleaseScreened));
    }
}

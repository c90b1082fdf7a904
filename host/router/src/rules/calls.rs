//! Every call, whoever made it, is opened here, sent to its owner, and given one outcome.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::link::{Kind, WINDOW};
use hotplate_protocol::{Caller, Error, ErrorCode};

use super::host_commands::is_host_command;
use super::router::{Deferred, Router};
use crate::base::{CallId, ENTRY_COST, GenerationId, IPC_TARGET};
use crate::boundary::peer::CallStage;
use crate::tables::calls::{CallState, Held, Origin, Wait};
use crate::tables::generations::Generation;
use crate::tables::plugins::not_running;

impl Router {
    /// Records a call. It must then be started, held or finished.
    pub(super) fn open_call(&mut self, origin: Origin, command: Arc<str>, parent: Option<CallId>) -> CallId {
        let id = self.ids.next();
        if let Origin::Plugin { request, .. } = origin
            && let Some(generation) = self.generations.get_mut(request.generation)
        {
            generation.made_call(request.id, id);
        }
        if let Origin::Peer { peer, id: its_id, .. } = origin
            && let Some(peer) = self.peers.get_mut(peer)
        {
            peer.made_call(its_id, id);
        }
        self.calls.open(id, origin, command, parent, self.now);
        id
    }

    /// The plugin that has made a call on its own account.
    pub(super) fn maker_of<'a>(&'a self, origin: &'a Origin) -> Option<&'a Arc<str>> {
        match origin {
            Origin::Plugin { request, is_relayed: false } => {
                self.generations.get(request.generation).map(Generation::plugin)
            }
            Origin::Peer { maker, .. } => maker.as_ref(),
            _ => None,
        }
    }

    /// Checks a call, and then puts it to its hooks or routes it.
    pub(super) fn start_call(&mut self, id: CallId, caller: &Caller, data: &[u8]) {
        if self.pass_to_head(id, CallStage::New, caller, data) || self.hold_for_migration(id, caller, data) {
            return;
        }
        self.consider_for_audit(id, caller, data);
        let allowed = self.authorize(id, caller).and_then(|()| self.check_not_draining(id, caller));
        let started = allowed.and_then(|()| match self.screen(id, caller, data)? {
            true => Ok(()),
            false => self.route_call(id, caller, data, false),
        });
        started.unwrap_or_else(|error| self.finish_call(id, Err(&error)));
    }

    /// Routes a call that has waited. A hook may have rewritten it meanwhile, or a reload changed what it needs.
    pub(super) fn resume_call(&mut self, id: CallId, held: &Held) {
        self.consider_for_audit(id, &held.caller, &held.data);
        let was_queued = matches!(held.wait, Wait::Plugin(_));
        let routed = self
            .authorize(id, &held.caller)
            .and_then(|()| self.route_call(id, &held.caller, &held.data, was_queued));
        routed.unwrap_or_else(|error| self.finish_call(id, Err(&error)));
    }

    /// A call that `was_queued` is the oldest, and so need not wait behind the others.
    pub(super) fn route_call(
        &mut self,
        id: CallId,
        caller: &Caller,
        data: &[u8],
        was_queued: bool,
    ) -> Result<(), Error> {
        if self.pass_to_head(id, CallStage::Checked, caller, data) {
            return Ok(());
        }
        let Some(call) = self.calls.get(id) else { return Ok(()) };
        if call.parent.is_some() {
            self.check_depth(id)?;
        }
        let Some(route) = self.routes.get(&call.command) else {
            return self.run_host_command(id, caller, data);
        };
        if route.is_internal
            && call.origin.is_from_outside()
            && !call.origin.permit().is_some_and(|permit| permit.is_for_webhooks())
        {
            let problem = format!("`{}` is internal: only plugins may call it", route.command);
            return Err(Error::new(ErrorCode::Forbidden, problem));
        }
        let plugin = self.plugins.get_mut(&route.plugin).ok_or_else(|| not_running(&route.plugin, None))?;
        let taker = if route.is_vacant() { None } else { plugin.taker_of_calls()? };
        let taker = taker.filter(|_| was_queued || !plugin.has_queue());
        let taker = taker.and_then(|id| Some((id, self.generations.get_mut(id)?)));
        let limit = self.identity.limits.plugin_queue;
        let state = match taker.filter(|(_, generation)| generation.has_credit_for_calls()) {
            Some((_, server)) if !caller.sandbox().is_off() && !server.keeps_to_sandbox() => {
                let problem = format!(
                    "`{}` cannot run in a sandbox, because its plugin is a script, whose processes are not confined; pass --sandbox off, \
                     or run its program as a runner in plugins.process.runners",
                    route.command
                );
                return Err(Error::new(ErrorCode::Forbidden, problem));
            }
            Some((generation, server)) => {
                let bytes = data.len() + ENTRY_COST;
                // Refused and not queued, because the calls that it is serving may be waiting for this one.
                if !server.has_room_for(bytes, limit.max(4 * WINDOW)) {
                    let problem = format!(
                        "too many calls are unfinished in the plugin `{}` (limits.plugin_queue)",
                        route.plugin
                    );
                    return Err(Error::new(ErrorCode::Overloaded, problem));
                }
                let overlaps = route.overlaps && call.origin.client().is_some();
                server.send_call(id, &route.command, caller, overlaps, data);
                server.begin_serving(bytes);
                CallState::Serving { generation, bytes }
            }
            None => {
                let charge = plugin.budget().admit(
                    data.len(),
                    limit,
                    format_args!("too many calls are waiting for the plugin `{}`", route.plugin),
                )?;
                let wait = if route.is_vacant() {
                    Wait::NewOwner
                } else {
                    plugin.enqueue(id);
                    Wait::Plugin(route.plugin.clone())
                };
                CallState::Held(Held::new(wait, caller, data, charge))
            }
        };
        let is_audited_start = call.audited.is_some() && matches!(state, CallState::Serving { .. });
        self.calls.set_state(id, state, self.now, route.timeout);
        if is_audited_start {
            self.audit_start(id);
        }
        Ok(())
    }

    fn check_depth(&self, id: CallId) -> Result<(), Error> {
        let limit = self.limits().call_depth.get();
        // The outermost call is not nested in anything.
        if self.calls.chain(id).count() <= limit + 1 {
            return Ok(());
        }
        let mut chain: Vec<&str> = self.calls.chain(id).collect();
        let cycle = chain.iter().skip(1).position(|command| Some(command) == chain.first());
        chain.truncate(cycle.map_or(chain.len(), |length| length + 2));
        chain.reverse();
        Err(Error::new(
            ErrorCode::Failed,
            format_args!("calls nest more than {limit} deep (limits.call_depth): {}", chain.join(" -> ")),
        ))
    }

    /// Routes a plugin's waiting calls again, oldest first, for as long as they would be sent or refused.
    pub(super) fn drain_queue(&mut self, name: &str) {
        while let Some(plugin) = self.plugins.get_mut(name)
            && plugin.taker_of_calls().map_or(true, |taker| {
                taker.and_then(|id| self.generations.get(id)).is_some_and(Generation::has_credit_for_calls)
            })
            && let Some(id) = plugin.dequeue_oldest()
        {
            if let Some(held) = self.calls.release(id, |wait| matches!(wait, Wait::Plugin(_))) {
                self.resume_call(id, &held);
            }
        }
    }

    /// Notes that `generation` now owes an outcome to mail or a question.
    pub(super) fn assign_call(&mut self, id: CallId, generation: GenerationId) {
        if let Some(server) = self.generations.get_mut(generation)
            && self.calls.set_state(id, CallState::Serving { generation, bytes: 0 }, self.now, None)
        {
            server.begin_serving(0);
        }
    }

    /// Gives a call its outcome. Later ones for the same call are ignored.
    pub(super) fn finish_call(&mut self, id: CallId, outcome: Result<&[u8], &Error>) {
        let Some(mut call) = self.calls.close(id) else { return };
        self.audit_end(&mut call, outcome);
        let exists = || self.routes.get(&call.command).is_some() || is_host_command(&call.command);
        self.tallies.count(&call.command, outcome.is_ok(), self.now - call.opened, exists);
        match &call.origin {
            Origin::Client { client, request, .. } => {
                if let Err(error) = outcome {
                    tracing::debug!(target: IPC_TARGET, command = &*call.command, code = %error.code, "failed");
                }
                self.clients.reply(*client, request.as_ref(), outcome);
                if self.clients.end_call(*client, id) {
                    self.defer(Deferred::AdvanceClient(*client));
                }
            }
            Origin::Plugin { request, .. } => self.answer(*request, outcome),
            Origin::Hook(screened) => self.hook_answered(*screened, outcome),
            Origin::Peer { peer, id, .. } => {
                self.peers.get_mut(*peer).map_or((), |peer| peer.answer(*id, outcome))
            }
            Origin::Host => {}
        }
        match call.state {
            CallState::Serving { generation, bytes } => self.end_serving(generation, bytes),
            CallState::Held(held) => match &held.wait {
                Wait::Plugin(plugin) => self.plugins.get_mut(plugin).map_or((), |plugin| plugin.dequeue(id)),
                Wait::Hooks => self.screening_ended(id, call.origin.client()),
                Wait::Tokens => self.tokens.remove_waiting(id),
                Wait::Arrival(_)
                | Wait::Directory(_)
                | Wait::Turn
                | Wait::Schemas
                | Wait::NewOwner
                | Wait::JobOwner
                | Wait::Migration => {}
            },
            CallState::Trial => self.trial_ended(id),
            CallState::Watching(job) => self.jobs.get_mut(&job).map_or((), |job| job.run_mut().unwatch(id)),
            CallState::Host | CallState::Forwarded(..) => {}
        }
    }

    pub(super) fn end_serving(&mut self, generation: GenerationId, bytes: usize) {
        if let Some(server) = self.generations.get_mut(generation) {
            server.end_serving(bytes);
            if server.has_drained() {
                self.close_if_drained(generation);
            }
        }
    }

    /// Fails a call, and tells its handler to stop.
    pub(super) fn abort_call(&mut self, id: CallId, error: &Error) {
        if let Some(server) = self.calls.get(id).and_then(|call| self.generations.get_mut(call.server()?)) {
            server.cancel_call(id);
        }
        if let Some(peer) = self.calls.get(id).and_then(|call| self.peers.get_mut(call.forwarded_to()?)) {
            peer.outbox().signal(Kind::Cancel, id);
        }
        self.finish_call(id, Err(error));
    }

    pub(super) fn time_out_call(&mut self, id: CallId, allowed: Duration) {
        let Some(call) = self.calls.get(id) else { return };
        let allowed = humantime::format_duration(allowed);
        let problem = match call.held().map(|held| &held.wait) {
            Some(Wait::Directory(lookup)) => {
                format!(
                    "the file system did not answer for {:.1024} in {allowed} (limits.call_timeout)",
                    lookup.path
                )
            }
            Some(Wait::Plugin(plugin))
                if self.plugins.get(plugin).is_some_and(|plugin| plugin.taker() == Ok(None)) =>
            {
                format!(
                    "`{}` did not run in {allowed}, because the plugin `{plugin}` was still starting",
                    call.command
                )
            }
            Some(Wait::NewOwner) => {
                format!("`{}` did not run in {allowed}: a reload has just dropped that command", call.command)
            }
            Some(Wait::Tokens) => format!("the tokens could not be read in {allowed} (limits.call_timeout)"),
            _ => format!(
                "`{}` did not finish in {allowed}; its plugin can declare longer with `Command::timeout` or \
                 `Command::no_timeout`, a script with an option of the command, and limits.call_timeout is the default",
                call.command
            ),
        };
        self.abort_call(id, &Error::new(ErrorCode::Timeout, problem));
    }
}

//! The router: every call, whoever made it, is opened here, sent to its owner, and given one outcome.

mod authority;
mod calls;
mod directory;
mod hooks;
mod host_commands;
mod streams;
mod tally;

use std::sync::Arc;
use std::time::Instant;

use calls::{Call, Place};
pub use calls::{Calls, ENTRY_COST, Held, Origin, kept_name};
pub use directory::{enter, resolve_directory};
pub use hooks::Hooks;
pub use host_commands::{HOST_EVENTS, is_for_connections, is_host_command};
use hotplate_protocol::link::{self, Kind, WINDOW};
use hotplate_protocol::{Caller, Error, ErrorCode, did_you_mean};
pub use tally::Tallies;

use crate::plugins::Route;
use crate::state::State;

impl State {
    /// Records a call. It must then be started, held or finished.
    pub fn open_call(&mut self, origin: Origin, command: &str, parent: Option<u64>) -> u64 {
        let command =
            self.plugins.route(command).map_or_else(|| kept_name(command), |route| route.command.clone());
        self.open_named_call(origin, command, parent)
    }

    pub fn open_named_call(&mut self, origin: Origin, command: Arc<str>, parent: Option<u64>) -> u64 {
        let (id, opened) = (self.next_id(), self.now());
        if self.calls.is_empty() {
            self.busy.notify_one();
        }
        if let Origin::Plugin { generation, id: own_id } = origin
            && let Some(generation) = self.plugins.generations.get_mut(&generation)
        {
            generation.calls_made.insert(own_id, id);
        }
        self.calls.0.insert(
            id,
            Call {
                origin,
                command,
                parent,
                is_relayed: false,
                place: Place::Host,
                opened,
                has_waited: false,
                deadline: None,
                progress_owed: 0,
            },
        );
        id
    }

    pub fn hold_call(&mut self, id: u64, caller: Caller, data: &[u8]) {
        if let Some(call) = self.calls.0.get_mut(&id) {
            call.has_waited = true;
            call.place = Place::Lane(Held { caller, data: data.to_vec() });
        }
    }

    pub fn start_call(&mut self, id: u64, caller: &Caller, data: &[u8]) {
        match self.authorize(id, caller).and_then(|()| self.screen(id, caller, data)) {
            Ok(true) => {}
            Ok(false) => {
                self.route_call(id, caller, data).unwrap_or_else(|error| self.finish_call(id, Err(&error)))
            }
            Err(error) => self.finish_call(id, Err(&error)),
        }
    }

    /// Sends on a call that has waited. A hook may have rewritten it meanwhile, or a reload changed what it needs.
    fn dispatch_call(&mut self, id: u64, caller: &Caller, data: &[u8]) {
        if let Err(error) = self.authorize(id, caller).and_then(|()| self.route_call(id, caller, data)) {
            self.finish_call(id, Err(&error));
        }
    }

    fn route_call(&mut self, id: u64, caller: &Caller, data: &[u8]) -> Result<(), Error> {
        let Some(mut call) = self.calls.0.get_mut(&id) else { return Ok(()) };
        if call.parent.is_some() {
            self.check_depth(id)?;
            let Some(checked) = self.calls.0.get_mut(&id) else { return Ok(()) };
            call = checked;
        }
        let Some(route) = self.plugins.route(&call.command).cloned() else {
            let (command, origin) = (call.command.clone(), call.origin.clone());
            return self.run_host_command(id, &command, &origin, caller, data);
        };
        if route.internal && (call.is_relayed || matches!(call.origin, Origin::Client { .. })) {
            return Err(Error::new(
                ErrorCode::Forbidden,
                format_args!("`{}` is internal: only plugins may call it", route.command),
            ));
        }
        if call.deadline.is_none() {
            let start = if call.has_waited { Instant::now() } else { call.opened };
            call.deadline = route.timeout.and_then(|timeout| Some((start.checked_add(timeout)?, timeout)));
        }
        self.send_or_queue(id, &route, caller, data)
    }

    fn check_depth(&self, id: u64) -> Result<(), Error> {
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

    fn send_or_queue(&mut self, id: u64, route: &Route, caller: &Caller, data: &[u8]) -> Result<(), Error> {
        let queue_limit = self.limits().plugin_queue;
        let (slot, current) = self.plugins.reach(&route.plugin)?;
        if let Some(generation) =
            current.filter(|generation| slot.queue.is_empty() && generation.calls_unacknowledged < WINDOW)
        {
            generation.send_call(id, &route.command, caller, data);
            let generation = generation.id;
            self.assign_call(id, generation);
        } else if slot.queued.used() >= queue_limit {
            let problem =
                format!("too many calls are waiting for the plugin `{}` (limits.plugin_queue)", route.plugin);
            return Err(Error::new(ErrorCode::Overloaded, problem));
        } else if let Some(call) = self.calls.0.get_mut(&id) {
            let held = Held { caller: caller.clone(), data: data.to_vec() };
            call.place = Place::Queue { held, _charge: slot.queued.charge(data.len() + ENTRY_COST) };
            slot.queue.insert(id);
        }
        Ok(())
    }

    /// Routes a plugin's waiting calls again, oldest first, for as long as they need not wait.
    pub fn drain_queue(&mut self, plugin: &str) {
        let Some(slot) = self.plugins.slots.get_mut(plugin) else { return };
        // Set aside, so that a call is not made to wait behind the ones that came after it.
        let mut queue = std::mem::take(&mut slot.queue);
        while !self.plugins.must_wait(plugin)
            && let Some(id) = queue.pop_first()
        {
            if let Some(held) = self.calls.take_held(id) {
                self.dispatch_call(id, &held.caller, &held.data);
            }
        }
        if let Some(slot) = self.plugins.slots.get_mut(plugin) {
            std::mem::swap(&mut slot.queue, &mut queue);
            slot.queue.extend(queue);
        }
    }

    /// Notes that `generation` now owes this call its outcome.
    pub fn assign_call(&mut self, id: u64, generation: u64) {
        if let (Some(call), Some(server)) =
            (self.calls.0.get_mut(&id), self.plugins.generations.get_mut(&generation))
        {
            call.place = Place::Serving(generation);
            server.calls_serving += 1;
        }
    }

    /// Gives a call its outcome. Later ones for the same call are ignored.
    pub fn finish_call(&mut self, id: u64, outcome: Result<&[u8], &Error>) {
        let Some(call) = self.calls.0.remove(&id) else { return };
        let exists = || self.plugins.route(&call.command).is_some() || is_host_command(&call.command);
        self.tallies.count(&call.command, outcome.is_ok(), self.now() - call.opened, exists);
        let mut held_in_lane = 0;
        match &call.place {
            Place::Serving(generation) => self.call_served(*generation),
            Place::Lane(held) => held_in_lane = held.data.len(),
            Place::Queue { .. } => {
                self.plugins.slots.values_mut().for_each(|slot| _ = slot.queue.remove(&id))
            }
            Place::Trial => self.trial_ended(id),
            Place::Host | Place::Hooks(_) => {}
        }
        let client = call.origin.client();
        match call.origin {
            Origin::Client { client, request } => {
                if let Err(error) = outcome {
                    tracing::debug!(target: crate::IPC_TARGET, command = &*call.command, code = %error.code, "failed");
                }
                self.reply(client, request.as_ref(), outcome);
                self.client_call_ended(client, id, held_in_lane);
            }
            Origin::Plugin { generation, id } => {
                if let Some(generation) = self.plugins.generations.get_mut(&generation) {
                    generation.calls_made.remove(&id);
                    generation.outbox.push(|out| link::write_outcome(out, id, outcome));
                }
            }
            Origin::Hook { call } => self.hook_answered(call, outcome),
        }
        if let Place::Hooks(screening) = &call.place {
            self.screening_ended(screening, client);
        }
    }

    /// Fails a call, and tells its handler to stop.
    pub fn abort_call(&mut self, id: u64, error: &Error) {
        if let Some(Call { place: Place::Serving(generation), .. }) = self.calls.0.get(&id)
            && let Some(generation) = self.plugins.generations.get_mut(generation)
        {
            generation.outbox.signal(Kind::Cancel, id);
            // A handler that spins cannot be cancelled, and would otherwise go unwatched from here on.
            generation.ping();
        }
        self.finish_call(id, Err(error));
    }

    pub fn expire_calls(&mut self, now: Instant) {
        let overdue = self.calls.0.iter().filter_map(|(&id, call)| {
            let (_, allowed) = call.deadline.filter(|(deadline, _)| *deadline <= now)?;
            Some((id, call.command.clone(), humantime::format_duration(allowed)))
        });
        for (id, command, allowed) in overdue.collect::<Vec<_>>() {
            let problem = format!(
                "`{command}` did not finish in {allowed}; its plugin can declare longer with `Command::timeout` or \
                 `Command::no_timeout`, and limits.call_timeout is the default"
            );
            self.abort_call(id, &Error::new(ErrorCode::Timeout, problem));
        }
    }

    fn unknown_command(&self, command: &str) -> Error {
        let known = self.plugins.routes().filter(|route| !route.internal).map(|route| &*route.command);
        let mut problem = format!(
            "there is no command `{command}`{}",
            did_you_mean(command, known.chain(host_commands::NAMES))
        );
        for (plugin, error) in self.plugins.never_loaded() {
            problem.push_str(&format!(" (the plugin `{plugin}` is not loaded: {error})"));
        }
        Error::new(ErrorCode::UnknownCommand, problem)
    }
}

//! Hooks: putting a call to the plugins that the configuration names, before it is routed.

use std::collections::VecDeque;

use hotplate_protocol::host::{Authenticate, CancelRequest, GetStatus, ListPlugins, ReloadPlugin, Shutdown};
use hotplate_protocol::link::{Attempt, Ruling, hook_command};
use hotplate_protocol::{Caller, Command, Error, ErrorCode};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::{ENTRY_COST, Held, Origin, Place};
use crate::budget::{Budget, Charge};
use crate::config;
use crate::glob::Glob;
use crate::state::{State, to_json};

/// What it takes to find and repair a hook that is down.
const EXEMPT: [&str; 6] = [
    Authenticate::NAME,
    CancelRequest::NAME,
    GetStatus::NAME,
    ListPlugins::NAME,
    ReloadPlugin::NAME,
    Shutdown::NAME,
];
/// Two hooks could otherwise undo each other's work for ever.
const MOST_REWRITES: u8 = 8;

struct Hook {
    plugin: String,
    /// The call that reaches it.
    command: String,
    globs: Vec<Glob>,
}

/// They come from the configuration and not from manifests, so they hold even if their plugin never loads.
pub struct Hooks {
    in_order: Vec<Hook>,
    /// Each connection's calls, oldest first. Hooks work on them all at once, but they leave in this order.
    gates: FxHashMap<u64, VecDeque<u64>>,
    held: Budget,
}

impl Hooks {
    pub fn new(entries: &[config::Hook]) -> Self {
        let hook = |entry: &config::Hook| Hook {
            plugin: entry.plugin.clone(),
            command: hook_command(&entry.plugin),
            globs: entry.commands.iter().map(|glob| Glob::new(glob)).collect(),
        };
        Self {
            in_order: entries.iter().map(hook).collect(),
            gates: FxHashMap::default(),
            held: Budget::default(),
        }
    }
}

/// A call that is with the hooks, or behind one that is.
pub(super) struct Screening {
    held: Held,
    /// The hooks, by their place in the order, that have passed it as it now stands.
    passed: Vec<usize>,
    rewrites: u8,
    /// The hook that has it, and the call to that hook. `None` once all have passed it.
    pending: Option<(usize, u64)>,
    charge: Charge,
}

impl State {
    /// Takes the call if it must wait for hooks, or for calls that came before it on its connection.
    pub(super) fn screen(&mut self, id: u64, caller: &Caller, data: &[u8]) -> Result<bool, Error> {
        if self.hooks.in_order.is_empty() {
            return Ok(false);
        }
        let Some(call) = self.calls.0.get(&id).filter(|call| !EXEMPT.contains(&&*call.command)) else {
            return Ok(false);
        };
        let client = call.origin.client();
        if self.next_hook(id, &[]).is_none()
            && client.is_none_or(|client| !self.hooks.gates.contains_key(&client))
        {
            return Ok(false);
        }
        if self.hooks.held.used() >= self.limits().plugin_queue {
            return Err(Error::new(
                ErrorCode::Overloaded,
                "too many calls are waiting for hooks (limits.plugin_queue)",
            ));
        }
        if let Some(client) = client {
            self.hooks.gates.entry(client).or_default().push_back(id);
        }
        let (held, charge) = (
            Held { caller: caller.clone(), data: data.to_vec() },
            self.hooks.held.charge(data.len() + ENTRY_COST),
        );
        if let Some(call) = self.calls.0.get_mut(&id) {
            call.has_waited = true;
            call.place = Place::Hooks(Box::new(Screening {
                held,
                passed: Vec::new(),
                rewrites: 0,
                pending: None,
                charge,
            }));
        }
        self.ask_next_hook(id);
        Ok(true)
    }

    fn next_hook(&self, id: u64, passed: &[usize]) -> Option<usize> {
        let call = self.calls.0.get(&id)?;
        let maker = match call.origin {
            Origin::Plugin { generation, .. } if !call.is_relayed => {
                self.plugins.generations.get(&generation).map(|generation| &*generation.plugin)
            }
            _ => None,
        };
        // A hook would otherwise wait for itself.
        let is_its_own = |hook: &Hook| {
            maker == Some(&hook.plugin) || self.calls.chain(id).skip(1).any(|command| command == hook.command)
        };
        let applies =
            |hook: &Hook| hook.globs.iter().any(|glob| glob.matches(&call.command)) && !is_its_own(hook);
        self.hooks
            .in_order
            .iter()
            .enumerate()
            .find(|(place, hook)| !passed.contains(place) && applies(hook))
            .map(|(place, _)| place)
    }

    fn screening(&mut self, id: u64) -> Option<&mut Screening> {
        match &mut self.calls.0.get_mut(&id)?.place {
            Place::Hooks(screening) => Some(screening),
            _ => None,
        }
    }

    fn ask_next_hook(&mut self, id: u64) {
        let Some(call) = self.calls.0.get(&id) else { return };
        let Place::Hooks(screening) = &call.place else { return };
        let Some(place) = self.next_hook(id, &screening.passed) else {
            return match call.origin.client() {
                Some(client) => self.open_gate(client),
                None => self.release(id),
            };
        };
        let data: &RawValue = serde_json::from_slice(&screening.held.data).unwrap_or(RawValue::NULL);
        let (attempt, caller) = (to_json(&Attempt::new(&*call.command, data)), screening.held.caller.clone());
        let command = self.hooks.in_order[place].command.clone();
        let question = self.open_call(Origin::Hook { call: id }, &command, Some(id));
        if let Some(screening) = self.screening(id) {
            screening.pending = Some((place, question));
        }
        if self.plugins.route(&command).is_some() {
            self.dispatch_call(question, &caller, &attempt);
        } else {
            let problem = self.plugins.why_no_hook(&self.hooks.in_order[place].plugin);
            self.finish_call(question, Err(&Error::new(ErrorCode::Unavailable, problem)));
        }
    }

    pub(super) fn hook_answered(&mut self, id: u64, outcome: Result<&[u8], &Error>) {
        let Some((place, _)) = self.screening(id).and_then(|screening| screening.pending.take()) else {
            return;
        };
        match self.apply_ruling(id, place, outcome) {
            Ok(()) => self.ask_next_hook(id),
            Err(error) => self.finish_call(id, Err(&error)),
        }
    }

    fn apply_ruling(&mut self, id: u64, place: usize, outcome: Result<&[u8], &Error>) -> Result<(), Error> {
        let Some(call) = self.calls.0.get_mut(&id) else { return Ok(()) };
        let Place::Hooks(screening) = &mut call.place else { return Ok(()) };
        let (plugin, command) = (&self.hooks.in_order[place].plugin, &call.command);
        let ruling =
            outcome.map_err(Error::clone).and_then(hotplate_protocol::decode::<Ruling<Box<RawValue>>>);
        let no_ruling = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorCode::Unavailable,
                format_args!(
                    "`{command}` was refused, because the hook `{plugin}` could not check it: {cause}"
                ),
            )
        };
        match ruling.map_err(|error| no_ruling(&error))? {
            Ruling::Allow => screening.passed.push(place),
            Ruling::Deny(reason) => {
                return Err(Error::new(
                    ErrorCode::Forbidden,
                    format_args!("the hook `{plugin}` denies `{command}`: {reason}"),
                ));
            }
            Ruling::Rewrite(attempt) if screening.rewrites < MOST_REWRITES => {
                (call.command, screening.held.data) = (attempt.command.into(), attempt.data.get().into());
                (screening.passed, screening.rewrites) = (vec![place], screening.rewrites + 1);
                screening.charge.set(screening.held.data.len() + ENTRY_COST);
            }
            _ => return Err(no_ruling(&format_args!("hooks have rewritten it {MOST_REWRITES} times"))),
        }
        Ok(())
    }

    /// Lets a connection's calls go, up to the first that is still with a hook.
    fn open_gate(&mut self, client: u64) {
        while let Some(&first) = self.hooks.gates.get(&client).and_then(VecDeque::front) {
            if self.screening(first).is_some_and(|screening| screening.pending.is_some()) {
                return;
            }
            if self
                .hooks
                .gates
                .get_mut(&client)
                .is_some_and(|gate| gate.pop_front().is_some() && gate.is_empty())
            {
                self.hooks.gates.remove(&client);
            }
            self.release(first);
        }
    }

    fn release(&mut self, id: u64) {
        if let Some(call) = self.calls.0.get_mut(&id).filter(|call| matches!(call.place, Place::Hooks(_)))
            && let Place::Hooks(screening) = std::mem::replace(&mut call.place, Place::Host)
        {
            self.dispatch_call(id, &screening.held.caller, &screening.held.data);
        }
    }

    /// Tidies up after a call that got its outcome without ever being routed.
    pub(super) fn screening_ended(&mut self, screening: &Screening, client: Option<u64>) {
        if let Some((_, question)) = screening.pending {
            self.abort_call(question, &Error::new(ErrorCode::Cancelled, "the call has ended"));
        }
        if let Some(client) = client {
            self.open_gate(client);
        }
    }
}

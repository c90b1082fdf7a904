//! The configured hooks, and how far each call has got through them.

use std::collections::VecDeque;
use std::sync::Arc;

use hotplate_protocol::link::hook_command;
use rustc_hash::FxHashMap;

use crate::base::{Budget, CallId, ClientId, Glob};
use crate::boundary::HookSettings;

/// Two hooks could otherwise undo each other's work for ever.
pub const MOST_REWRITES: u8 = 8;

pub struct Hook {
    pub plugin: String,
    /// The call that reaches it.
    pub command: Arc<str>,
    globs: Vec<Glob>,
}

#[derive(Default)]
struct Screening {
    client: Option<ClientId>,
    /// The hooks, by index, that have passed it as it now stands.
    passed: Vec<usize>,
    rewrites: u8,
    /// The hook that has it, and the call to that hook. `None` once all have passed it.
    pending: Option<(usize, CallId)>,
}

/// They come from the configuration and not from manifests, so they hold even if their plugin never loads.
pub struct Hooks {
    in_order: Vec<Hook>,
    screenings: FxHashMap<CallId, Screening>,
    /// Each connection's calls, oldest first. Hooks work on them all at once, but they leave in this order.
    lines: FxHashMap<ClientId, VecDeque<CallId>>,
    held: Budget,
}

impl Hooks {
    pub fn new(entries: &[HookSettings]) -> Self {
        let hook = |entry: &HookSettings| Hook {
            plugin: entry.plugin.clone(),
            command: hook_command(&entry.plugin).into(),
            globs: entry.commands.iter().map(|glob| Glob::new(glob)).collect(),
        };
        Self {
            in_order: entries.iter().map(hook).collect(),
            screenings: FxHashMap::default(),
            lines: FxHashMap::default(),
            held: Budget::default(),
        }
    }

    pub fn are_configured(&self) -> bool {
        !self.in_order.is_empty()
    }

    pub fn entries(&self) -> usize {
        self.screenings.len() + self.lines.len()
    }

    /// For the data of the calls that wait here.
    pub fn budget(&self) -> &Budget {
        &self.held
    }

    pub fn has_calls_of(&self, client: ClientId) -> bool {
        self.lines.contains_key(&client)
    }

    /// The first hook for `command` that has not passed this call, with its index.
    pub fn next(&self, id: CallId, command: &str, skips: impl Fn(&Hook) -> bool) -> Option<(usize, &Hook)> {
        let passed = self.screenings.get(&id).map_or(&[][..], |screening| &screening.passed);
        self.in_order.iter().enumerate().find(|(index, hook)| {
            !passed.contains(index) && hook.globs.iter().any(|glob| glob.matches(command)) && !skips(hook)
        })
    }

    pub fn begin(&mut self, id: CallId, client: Option<ClientId>) {
        self.screenings.insert(id, Screening { client, ..Screening::default() });
        client.into_iter().for_each(|client| self.lines.entry(client).or_default().push_back(id));
    }

    pub fn asked(&mut self, id: CallId, index: usize, hook_call: CallId) {
        self.screenings.entry(id).and_modify(|screening| screening.pending = Some((index, hook_call)));
    }

    /// The hook that the call is with.
    pub fn pending(&self, id: CallId) -> Option<&Hook> {
        self.in_order.get(self.screenings.get(&id)?.pending?.0)
    }

    pub fn allowed(&mut self, id: CallId) {
        if let Some(screening) = self.screenings.get_mut(&id) {
            screening.passed.extend(screening.pending.take().map(|(index, _)| index));
        }
    }

    /// The other hooks must see it again. Returns false if it has been rewritten too often.
    pub fn rewritten(&mut self, id: CallId) -> bool {
        let Some(screening) = self.screenings.get_mut(&id) else { return false };
        screening.passed.clear();
        screening.rewrites += 1;
        let is_allowed = screening.rewrites <= MOST_REWRITES;
        self.allowed(id);
        is_allowed
    }

    /// A connection's oldest call, if no hook has it any more.
    pub fn first_cleared(&self, client: ClientId) -> Option<CallId> {
        let first = *self.lines.get(&client)?.front()?;
        self.pending(first).is_none().then_some(first)
    }

    /// Forgets a call. Returns the call to the hook that still has it.
    pub fn end(&mut self, id: CallId) -> Option<CallId> {
        let Screening { client, pending, .. } = self.screenings.remove(&id)?;
        if let Some(client) = client
            && let Some(line) = self.lines.get_mut(&client)
        {
            line.iter().position(|&call| call == id).map(|index| line.remove(index));
            if line.is_empty() {
                self.lines.remove(&client);
            }
        }
        pending.map(|(_, hook_call)| hook_call)
    }
}

#[test]
fn a_rewrite_goes_back_to_the_other_hooks_and_calls_leave_in_their_connections_order() {
    let entry = |plugin: &str| HookSettings { plugin: plugin.into(), commands: vec!["*".into()] };
    let (mut hooks, client) = (Hooks::new(&[entry("a"), entry("b")]), 9.into());
    let [first, second] = [1, 2].map(CallId::from);
    [first, second].into_iter().for_each(|id| hooks.begin(id, Some(client)));
    let mut order = Vec::new();
    while let Some((index, _)) = hooks.next(first, "Echo", |_| false) {
        hooks.asked(first, index, 7.into());
        assert_eq!(hooks.first_cleared(client), None);
        order.push(index);
        if order.len() == 2 { assert!(hooks.rewritten(first)) } else { hooks.allowed(first) }
    }
    assert_eq!((order, hooks.first_cleared(client)), (vec![0, 1, 0], Some(first)));
    hooks.asked(second, 0, 8.into());
    assert_eq!((hooks.end(first), hooks.end(second), hooks.entries()), (None, Some(8.into()), 0));
}

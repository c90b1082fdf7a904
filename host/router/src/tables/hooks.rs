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
    pub settings: HookSettings,
    /// The call that reaches it.
    pub command: Arc<str>,
    globs: Vec<Glob>,
}

#[derive(Default)]
struct Screening {
    client: Option<ClientId>,
    /// The hooks that have passed it as it now stands.
    passed: Vec<Arc<Hook>>,
    rewrites: u8,
    /// The hook that has it, and the call to that hook. `None` once all have passed it.
    pending: Option<(Arc<Hook>, CallId)>,
}

/// They come from the configuration and not from manifests, so they hold even if their plugin never loads.
#[derive(Default)]
pub struct Hooks {
    in_order: Vec<Arc<Hook>>,
    screenings: FxHashMap<CallId, Screening>,
    /// Each connection's calls, oldest first. Hooks work on them all at once, but they leave in this order.
    lines: FxHashMap<ClientId, VecDeque<CallId>>,
    held: Budget,
}

impl Hooks {
    /// A call that is on its way gets the answer of the hook that has it, and then goes to those of these that it has not passed.
    pub fn replace(&mut self, entries: &[HookSettings]) {
        let mut earlier = std::mem::take(&mut self.in_order);
        let hook = |entry: &HookSettings| match earlier.iter().position(|hook| hook.settings == *entry) {
            Some(unchanged) => earlier.remove(unchanged),
            None => Arc::new(Hook {
                settings: entry.clone(),
                command: hook_command(&entry.plugin).into(),
                globs: entry.commands.iter().map(|glob| Glob::new(glob)).collect(),
            }),
        };
        self.in_order = entries.iter().map(hook).collect();
    }

    /// After the last one has been removed, a call must still not overtake one that it has.
    pub fn are_in_use(&self) -> bool {
        !self.in_order.is_empty() || !self.screenings.is_empty()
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

    /// The first hook for `command` that has not passed this call.
    pub fn next(&self, id: CallId, command: &str, skips: impl Fn(&Hook) -> bool) -> Option<Arc<Hook>> {
        let passed = self.screenings.get(&id).map_or(&[][..], |screening| &screening.passed);
        let is_due = |hook: &&Arc<Hook>| {
            !passed.iter().any(|other| Arc::ptr_eq(hook, other))
                && hook.globs.iter().any(|glob| glob.matches(command))
                && !skips(hook)
        };
        self.in_order.iter().find(is_due).cloned()
    }

    pub fn begin(&mut self, id: CallId, client: Option<ClientId>) {
        self.screenings.insert(id, Screening { client, ..Screening::default() });
        client.into_iter().for_each(|client| self.lines.entry(client).or_default().push_back(id));
    }

    pub fn asked(&mut self, id: CallId, hook: Arc<Hook>, hook_call: CallId) {
        self.screenings.entry(id).and_modify(|screening| screening.pending = Some((hook, hook_call)));
    }

    /// The hook that the call is with.
    pub fn pending(&self, id: CallId) -> Option<&Hook> {
        Some(&self.screenings.get(&id)?.pending.as_ref()?.0)
    }

    pub fn allowed(&mut self, id: CallId) {
        if let Some(screening) = self.screenings.get_mut(&id) {
            screening.passed.extend(screening.pending.take().map(|(hook, _)| hook));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(plugins: &[&str]) -> Vec<HookSettings> {
        plugins
            .iter()
            .map(|&plugin| HookSettings { plugin: plugin.into(), commands: vec!["*".into()] })
            .collect()
    }

    /// The plugin of the next hook, which is given the call.
    fn ask(hooks: &mut Hooks, id: CallId) -> Option<String> {
        let hook = hooks.next(id, "Echo", |_| false)?;
        hooks.asked(id, hook.clone(), 7.into());
        Some(hook.settings.plugin.clone())
    }

    #[test]
    fn a_rewrite_goes_back_to_the_other_hooks_and_calls_leave_in_their_connections_order() {
        let (mut hooks, client) = (Hooks::default(), 9.into());
        hooks.replace(&entries(&["a", "b"]));
        let [first, second] = [1, 2].map(CallId::from);
        [first, second].into_iter().for_each(|id| hooks.begin(id, Some(client)));
        let mut order = String::new();
        while let Some(plugin) = ask(&mut hooks, first) {
            assert_eq!(hooks.first_cleared(client), None);
            order += &plugin;
            if order.len() == 2 { assert!(hooks.rewritten(first)) } else { hooks.allowed(first) }
        }
        assert_eq!((&*order, hooks.first_cleared(client)), ("aba", Some(first)));
        ask(&mut hooks, second);
        assert_eq!((hooks.end(first), hooks.end(second), hooks.entries()), (None, Some(7.into()), 0));
    }

    #[test]
    fn a_call_that_is_with_a_hook_while_they_change_passes_each_new_one_and_no_old_one_twice() {
        let (mut hooks, id) = (Hooks::default(), 1.into());
        hooks.replace(&entries(&["a", "b", "c"]));
        hooks.begin(id, None);
        ask(&mut hooks, id);
        hooks.allowed(id);
        ask(&mut hooks, id);
        hooks.replace(&entries(&["d", "a"]));
        assert_eq!(hooks.pending(id).unwrap().settings.plugin, "b");
        let rest = std::iter::from_fn(|| {
            hooks.allowed(id);
            ask(&mut hooks, id)
        });
        assert_eq!(Vec::from_iter(rest), ["d"]);
    }
}

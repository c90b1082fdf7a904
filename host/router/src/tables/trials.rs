//! Which `TryPlugin` call each plugin is being served for.

use std::collections::BTreeMap;

use crate::base::CallId;

struct Trial {
    call: CallId,
    /// Log lines that its client was too far behind to be sent.
    dropped: usize,
}

#[derive(Default)]
pub struct Trials(BTreeMap<String, Trial>);

impl Trials {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn call_for(&self, plugin: &str) -> Option<CallId> {
        Some(self.0.get(plugin)?.call)
    }

    /// Returns the call that this one replaces.
    pub fn begin(&mut self, plugin: &str, call: CallId) -> Option<CallId> {
        Some(self.0.insert(plugin.to_owned(), Trial { call, dropped: 0 })?.call)
    }

    /// Returns whether a plugin was being served for it.
    pub fn end(&mut self, call: CallId) -> bool {
        self.0.extract_if(.., |_, trial| trial.call == call).count() > 0
    }

    pub fn end_all(&mut self) -> Vec<CallId> {
        std::mem::take(&mut self.0).into_values().map(|trial| trial.call).collect()
    }

    pub fn drop_line(&mut self, plugin: &str) {
        self.0.get_mut(plugin).into_iter().for_each(|trial| trial.dropped += 1);
    }

    pub fn take_dropped(&mut self, plugin: &str) -> usize {
        self.0.get_mut(plugin).map_or(0, |trial| std::mem::take(&mut trial.dropped))
    }
}

#[test]
fn the_end_of_a_replaced_trial_leaves_its_successor() {
    let mut trials = Trials::default();
    assert_eq!([1, 2].map(|call| trials.begin("greet", call.into())), [None, Some(1.into())]);
    assert!(!trials.end(1.into()) && trials.call_for("greet") == Some(2.into()));
    assert!(trials.end(2.into()) && trials.len() == 0);
}

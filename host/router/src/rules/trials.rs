//! Libraries that a connection has loaded with `TryPlugin`, for as long as that call lasts.

use std::collections::BTreeSet;

use hotplate_protocol::host::TrialNews;
use hotplate_protocol::link::{Level, Log, Manifest};
use hotplate_protocol::{Error, ErrorCode};

use super::router::Router;
use crate::base::{CallId, ClientId, to_json, write_plugin_log};
use crate::boundary::Effect;
use crate::tables::calls::CallState;

impl Router {
    /// The `TryPlugin` call whose library is to be the best that `plugin` has.
    pub fn trial_of(&self, plugin: &str) -> Option<CallId> {
        self.trials.call_for(plugin)
    }

    fn is_trial(&self, call: CallId) -> bool {
        self.calls.get(call).is_some_and(|call| matches!(call.state, CallState::Trial))
    }

    fn client_of(&self, call: CallId) -> Option<ClientId> {
        self.calls.get(call)?.origin.client()
    }

    pub(super) fn begin_trial(&mut self, call: CallId, plugin: &str) {
        let Some(earlier) = self.is_trial(call).then(|| self.trials.begin(plugin, call)).flatten() else {
            return;
        };
        if self.client_of(earlier) == self.client_of(call) {
            self.finish_call(earlier, Ok(&to_json(&())));
        } else {
            let problem = format!("another client is now trying its own build of `{plugin}`");
            self.finish_call(earlier, Err(&Error::new(ErrorCode::Conflict, problem)));
        }
    }

    pub(super) fn trial_ended(&mut self, call: CallId) {
        if self.trials.end(call) {
            self.effects.push(Effect::Rescan);
        }
    }

    /// A trial has not failed just because its host has stopped.
    pub(super) fn complete_trials(&mut self) {
        self.trials.end_all().into_iter().for_each(|call| self.finish_call(call, Ok(&to_json(&()))));
    }

    /// Other calls outlast their connection, but nobody would be left to end a trial.
    pub(super) fn end_trials_of(&mut self, client: ClientId) {
        for call in self.clients.calls_of(client) {
            if self.is_trial(call) {
                self.finish_call(call, Err(&Error::new(ErrorCode::Cancelled, "the connection has closed")));
            }
        }
    }

    pub(super) fn tell_trial(&mut self, plugin: &str, news: impl FnOnce() -> TrialNews) {
        if let Some(call) = self.trials.call_for(plugin) {
            self.report_progress(call, &to_json(&news()));
        }
    }

    /// `before` is the manifest of the build that has been replaced.
    pub(super) fn tell_trial_of_load(&mut self, name: &str, before: Option<&Manifest>) {
        let Some(plugin) = self.trials.call_for(name).and(self.plugins.get(name)) else { return };
        let names = |manifest: Option<&Manifest>| -> BTreeSet<String> {
            manifest
                .into_iter()
                .flat_map(|manifest| &manifest.commands)
                .map(|info| info.name.clone())
                .collect()
        };
        let (info, before, after) =
            (plugin.info().clone(), names(before), names(plugin.manifest().map(|now| &**now)));
        self.tell_trial(name, || TrialNews::Loaded(info));
        if before != after {
            let [added, removed] = [&after - &before, &before - &after].map(Vec::from_iter);
            self.tell_trial(name, || TrialNews::Commands { plugin: name.to_owned(), added, removed });
        }
    }

    /// Writes a line that a plugin logged or printed to the host's log, and to its trial.
    pub(super) fn plugin_logged(&mut self, plugin: &str, Log { level, message }: Log) {
        write_plugin_log(plugin, level, &message);
        let Some(call) = self.trials.call_for(plugin) else { return };
        if self.client_of(call).is_some_and(|client| self.clients.is_behind(client)) {
            return self.trials.drop_line(plugin);
        }
        if let dropped @ 1.. = self.trials.take_dropped(plugin) {
            let message = format!("{dropped} log lines were dropped: they came faster than they were read");
            self.tell_trial(plugin, || TrialNews::Log {
                plugin: plugin.to_owned(),
                level: Level::Warn,
                message,
            });
        }
        self.tell_trial(plugin, || TrialNews::Log { plugin: plugin.to_owned(), level, message });
    }
}

//! Libraries that a connection has loaded with `TryPlugin`, for as long as that call lasts.

use std::sync::Arc;

use hotplate_protocol::host::TrialNews;
use hotplate_protocol::link::{Level, Log};
use hotplate_protocol::{Error, ErrorCode};

use super::LoadRequest;
use super::log::write_log;
use super::sources::Source;
use crate::state::{State, to_json};

pub struct Trial {
    call: u64,
    pub source: Source,
    /// Log lines that its client was too far behind to be sent.
    dropped: usize,
}

impl State {
    /// Makes `source` the best that `plugin` has, in place of any earlier trial.
    pub(super) fn begin_trial(&mut self, call: u64, plugin: &str, source: Source) {
        let earlier = self.plugins.trials.insert(plugin.into(), Trial { call, source, dropped: 0 });
        let Some(earlier) = earlier else { return };
        if self.calls.client_of(earlier.call) == self.calls.client_of(call) {
            self.finish_call(earlier.call, Ok(&to_json(&())));
        } else {
            let problem = format!("another client is now trying its own build of `{plugin}`");
            self.finish_call(earlier.call, Err(&Error::new(ErrorCode::Conflict, problem)));
        }
    }

    pub fn trial_ended(&mut self, call: u64) {
        let ended = self.plugins.trials.extract_if(|_, trial| trial.call == call).count();
        if ended > 0 {
            let _ = self.loads.send(LoadRequest::Rescan);
        }
    }

    /// A trial has not failed just because its host has stopped.
    pub(super) fn complete_trials(&mut self) {
        for trial in std::mem::take(&mut self.plugins.trials).into_values() {
            self.finish_call(trial.call, Ok(&to_json(&())));
        }
    }

    /// Other calls outlast their connection, but nobody would be left to end a trial.
    pub fn end_trials_of(&mut self, client: u64) {
        for call in self.calls_in_flight(client) {
            if self.calls.is_trial(call) {
                self.finish_call(call, Err(&Error::new(ErrorCode::Cancelled, "the connection has closed")));
            }
        }
    }

    pub(super) fn tell_trial(&mut self, plugin: &str, news: impl FnOnce() -> TrialNews) {
        if let Some(trial) = self.plugins.trials.get(plugin) {
            self.report_progress(trial.call, &to_json(&news()));
        }
    }

    /// Writes a line that a plugin logged or printed to the host's log, and to its trial.
    pub(super) fn plugin_logged(&mut self, plugin: &Arc<str>, Log { level, message }: Log) {
        write_log(plugin, level, &message);
        let Some(call) = self.plugins.trials.get(plugin).map(|trial| trial.call) else { return };
        let is_behind = self.calls.client_of(call).is_some_and(|client| self.is_behind(client));
        let Some(trial) = self.plugins.trials.get_mut(plugin) else { return };
        if is_behind {
            trial.dropped += 1;
            return;
        }
        if let dropped @ 1.. = std::mem::take(&mut trial.dropped) {
            let message = format!("{dropped} log lines were dropped: they came faster than they were read");
            self.tell_trial(plugin, || TrialNews::Log {
                plugin: plugin.to_string(),
                level: Level::Warn,
                message,
            });
        }
        self.tell_trial(plugin, || TrialNews::Log { plugin: plugin.to_string(), level, message });
    }
}

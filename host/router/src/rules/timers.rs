//! What the passing of time brings: time-outs, restarts, and the end of generations that are stuck.

use std::time::Duration;

use hotplate_protocol::{Error, ErrorCode};
use humantime::format_duration;

use super::router::{Deferred, HostPhase, Router};
use super::swap::HEALTHY_AGE;
use crate::base::{GenerationId, TICK, Time};
use crate::boundary::Effect;
use crate::tables::generations::{Generation, Stage};

/// How long a reload waits for a generation that does not report its start to fail, before it is answered.
const UNREPORTED_START: Duration = Duration::from_millis(500);

impl Router {
    /// Asks to be woken when something is next due. An idle host asks for nothing.
    pub(super) fn set_alarm(&mut self) {
        let next_tick = self.now + TICK;
        if self.alarm.is_none_or(|alarm| alarm > next_tick)
            && let Some(due) = self.next_due(next_tick)
            && self.alarm.is_none_or(|alarm| alarm > due)
        {
            self.alarm = Some(due);
            self.effects.push(Effect::WakeAt(due));
        }
    }

    fn next_due(&self, next_tick: Time) -> Option<Time> {
        if self.calls.len() > 0 || self.generations.iter().any(|(_, generation)| generation.needs_watching())
        {
            return Some(next_tick);
        }
        let restarts = self.supervisors.values().filter_map(|supervisor| supervisor.restart_at());
        restarts
            .chain(self.clients.next_cut())
            .chain(self.jobs.has_unreleased().then_some(self.next_release_retry))
            .min()
    }

    pub(super) fn tick(&mut self) {
        self.alarm = None;
        self.calls
            .overdue(self.now)
            .into_iter()
            .for_each(|(call, allowed)| self.time_out_call(call, allowed));
        self.clients.cut_dismissed(self.now);
        self.retry_releases();
        if self.phase != HostPhase::Booting {
            self.generations.select(Generation::needs_watching).into_iter().for_each(|id| self.watch(id));
        }
        for (plugin, supervisor) in &self.supervisors {
            if supervisor.restart_at().is_some_and(|due| due <= self.now) {
                self.deferred.push_back(Deferred::Supervise(plugin.clone()));
            }
        }
    }

    fn watch(&mut self, id: GenerationId) {
        let limit = self.limits().plugin_unresponsive;
        let Some(generation) = self.generations.get_mut(id) else { return };
        if generation.tick() > limit {
            let how =
                format!("kept its thread busy for {} (limits.plugin_unresponsive)", format_duration(limit));
            self.generation_died(id, &how);
        } else if generation.stage() != Stage::Draining
            || (generation.reports_start() && !generation.has_started())
        {
            self.watch_start(id);
        } else {
            self.watch_draining(id);
        }
    }

    /// Calls have time-outs and jobs may last, but a handler of an event must not keep its generation for ever.
    fn watch_draining(&mut self, id: GenerationId) {
        let limit = self.limits().call_timeout.max(self.limits().plugin_unresponsive);
        let Some(generation) = self.generations.get_mut(id) else { return };
        if generation.has_work() {
            generation.note_progress();
        } else if generation.stalled_for() > limit {
            let how = format!(
                "was still in a handler {} after it was replaced (limits.call_timeout)",
                format_duration(limit)
            );
            self.generation_died(id, &how);
        }
    }

    /// An `on_start` may take as long as it keeps working, unless a newer build is waiting behind it.
    fn watch_start(&mut self, id: GenerationId) {
        let limit = self.limits().plugin_start;
        let Some(generation) = self.generations.get_mut(id).filter(|generation| !generation.has_started())
        else {
            return;
        };
        let is_served = |call| self.calls.get(call).is_some_and(|call| call.server().is_some());
        if self.children.of(id).next().is_some() || generation.calls_made().any(is_served) {
            generation.note_progress();
        }
        let (plugin, age) = (generation.plugin().clone(), generation.age(self.now));
        if !generation.reports_start() && age >= HEALTHY_AGE {
            return self.start_succeeded(id);
        }
        let waited = format_duration(limit);
        let stalled = (generation.stalled_for() > limit)
            .then(|| format!("its on_start did nothing for {waited} (limits.plugin_start)"));
        // A plugin's first generation is sent calls before it has started, and they would wait in it for ever.
        if let (Stage::Draining, Some(cause)) = (generation.stage(), &stalled) {
            return self.start_failed(id, cause);
        }
        let Some(supervisor) =
            self.supervisors.get_mut(&plugin).filter(|supervisor| supervisor.is_attempting(id))
        else {
            return;
        };
        // A restart has nothing to give way to.
        let is_restart = supervisor.attempt().is_some_and(|attempt| attempt.is_restart);
        let outdated = || {
            format!(
                "it was still starting after {waited} (limits.plugin_start), and another load was waiting"
            )
        };
        let problem = stalled
            .filter(|_| !is_restart)
            .or((age > limit && supervisor.is_attempt_outdated()).then(outdated));
        match (generation.stage(), problem) {
            (Stage::Starting, Some(problem)) => {
                self.refuse_starting(id, &Error::new(ErrorCode::Failed, problem), false)
            }
            (_, problem) if problem.is_some() || (!generation.reports_start() && age >= UNREPORTED_START) => {
                supervisor.stop_waiting_for(id);
                self.defer(Deferred::Supervise(plugin));
            }
            _ => {}
        }
    }
}

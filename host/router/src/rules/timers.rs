//! What the passing of time brings: time-outs, restarts, and the end of generations that are stuck.

use std::time::Duration;

use hotplate_protocol::link::{Blocked, Level, Log};
use hotplate_protocol::{Error, ErrorCode};
use humantime::format_duration;

use super::router::{Deferred, HostPhase, Router};
use crate::base::{GenerationId, TICK, Time};
use crate::boundary::Effect;
use crate::tables::calls::Call;
use crate::tables::generations::{Generation, Stage};
use crate::tables::supervisor::Supervisor;

/// A handler that keeps using the host gets this many times the limit of one that does not.
const BUSY_HANDLER_FACTOR: u32 = 30;
const REMEDY: &str = "work that blocks belongs in `blocking_command`, or in tokio's `spawn_blocking`";

fn remedy_for(blocker: Option<&Blocked>) -> &str {
    blocker.and_then(|blocker| blocker.remedy.as_deref()).unwrap_or(REMEDY)
}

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
        if self.calls.len() > 0
            || self.generations.iter().any(|(_, generation)| generation.needs_watching())
            || self.routes.has_vacancies()
            || self.succession.needs_watching()
        {
            return Some(next_tick);
        }
        let restarts = self.supervisors.values().filter_map(|supervisor| supervisor.restart_at());
        restarts
            .chain(self.clients.next_cut())
            .chain(self.next_look_at_schedules())
            .chain(self.next_sleep_deadline())
            .chain(self.next_packing())
            .chain(self.jobs.has_unreleased().then_some(self.next_release_retry))
            .min()
    }

    pub(super) fn tick(&mut self) {
        self.alarm = None;
        for (call, allowed) in self.calls.overdue(self.now) {
            // A launch has a time limit of its own, and the call's time begins after it.
            if !self.calls.get(call).and_then(Call::server).is_some_and(|server| self.is_waking(server)) {
                self.time_out_call(call, allowed);
            }
        }
        self.clients.cut_dismissed(self.now);
        self.retry_releases();
        self.enforce_cancels();
        self.start_due_jobs();
        self.pack_ring();
        self.watch_restart();
        self.watch_drain();
        self.watch_retirement();
        if self.routes.has_vacancies() {
            self.end_vacancies();
        }
        if self.phase != HostPhase::Booting {
            self.generations.select(Generation::needs_watching).into_iter().for_each(|id| self.watch(id));
            self.put_idle_to_sleep();
        }
        for (plugin, supervisor) in &self.supervisors {
            if supervisor.restart_at().is_some_and(|due| due <= self.now) {
                self.deferred.push_back(Deferred::Supervise(plugin.clone()));
            }
        }
    }

    fn watch(&mut self, id: GenerationId) {
        let limit = self.limits().plugin_unresponsive;
        // Its launch has a time limit of its own.
        if self.is_waking(id) {
            return;
        }
        let Some(generation) = self.generations.get_mut(id) else { return };
        if generation.tick(self.plugins.get(generation.plugin()).is_some_and(|plugin| plugin.has_queue()))
            > limit
        {
            return self.generation_died(id, &self.how_it_is_stuck(id));
        }
        if !generation.has_started() {
            self.watch_start(id);
        } else if generation.stage() == Stage::Draining && generation.has_work() {
            generation.restart_wait();
            self.watch_old_code(id);
        } else if generation.stage() == Stage::Draining {
            // Calls have time-outs and jobs may last, but a handler of an event must not keep its generation for ever.
            let limit = self.limits().call_timeout.max(limit);
            if let Some(overrun) = self.overrun(id, limit, true) {
                self.generation_died(
                    id,
                    &format!("was replaced, and a handler of an event {overrun} (limits.call_timeout)"),
                );
            }
        }
    }

    pub(super) fn blocked(&mut self, id: GenerationId, blocker: Blocked) {
        let Some(generation) = self.generations.get_mut(id) else { return };
        let (handler, remedy) = (&blocker.handler, remedy_for(Some(&blocker)));
        let message =
            format!("{handler} is blocking the plugin's thread, so nothing else of it can run; {remedy}");
        let plugin = generation.plugin().clone();
        generation.blocked_by(blocker);
        self.plugin_logged(&plugin, Log { level: Level::Warn, message });
    }

    fn how_it_is_stuck(&self, id: GenerationId) -> String {
        let limit = format_duration(self.limits().plugin_unresponsive);
        let blocker = self.generations.get(id).and_then(Generation::blocker);
        let culprit = match (blocker, self.work_of(id)) {
            (Some(Blocked { handler, .. }), _) => format!(", in {handler}"),
            (None, work) if work.is_empty() => String::new(),
            (None, work) => format!(", while it had {}", work.join(", ")),
        };
        format!(
            "kept its thread busy for {limit} (limits.plugin_unresponsive){culprit}; {}",
            remedy_for(blocker)
        )
    }

    /// How the handler that a generation is in has taken too long, if it has. It is not idle while it waits for a child or
    /// for another plugin.
    fn overrun(&mut self, id: GenerationId, limit: Duration, minds_idleness: bool) -> Option<String> {
        let generation = self.generations.get_mut(id)?;
        let is_served = |call| self.calls.get(call).is_some_and(|call| call.server().is_some());
        if self.children.of(id).next().is_some() || generation.calls_made().any(is_served) {
            generation.note_activity();
        }
        let longest = limit * BUSY_HANDLER_FACTOR;
        if minds_idleness && generation.is_inactive_for(limit) {
            return Some(format!("did nothing for {}", format_duration(limit)));
        }
        generation.is_awaited_for(longest).then(|| format!("did not end in {}", format_duration(longest)))
    }

    fn watch_start(&mut self, id: GenerationId) {
        let limit = self.limits().plugin_start;
        let Some(generation) = self.generations.get(id) else { return };
        let (plugin, stage, age) =
            (generation.plugin().clone(), generation.stage(), generation.age(self.now));
        let supervisor = self.supervisors.get(&plugin).filter(|supervisor| supervisor.is_attempting(id));
        // A restart has nothing to give way to, so it may sit and wait for something outside.
        let is_restart = supervisor.and_then(Supervisor::attempt).is_some_and(|attempt| attempt.is_restart);
        let is_outdated = age > limit && supervisor.is_some_and(Supervisor::is_attempt_outdated);
        let outdated =
            || format!("had not ended in {}, and another load was waiting", format_duration(limit));
        let Some(overrun) = self.overrun(id, limit, !is_restart).or(is_outdated.then(outdated)) else {
            return;
        };
        let cause = format!("its on_start {overrun} (limits.plugin_start)");
        match stage {
            Stage::Starting => self.refuse_starting(id, &Error::new(ErrorCode::Failed, cause), false),
            // It replaced nothing, so it is left to go on.
            Stage::Current => {
                self.supervisors
                    .get_mut(&plugin)
                    .into_iter()
                    .for_each(|supervisor| supervisor.stop_waiting_for(id));
                self.defer(Deferred::Supervise(plugin));
            }
            // It has been replaced itself. Ending it fails the calls that it was sent, which would wait in it for ever.
            Stage::Draining => self.start_failed(id, &cause),
        }
    }
}

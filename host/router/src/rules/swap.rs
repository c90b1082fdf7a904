//! Changing which generation serves a plugin: by a load, an unload or a death.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{PLUGIN_FAILED, PLUGIN_LOADED, PLUGIN_UNLOADED, PluginInfo, TrialNews};
use hotplate_protocol::{Error, ErrorCode};

use super::router::{Deferred, Router};
use super::vacancies::RELATED_EDIT_DELAY;
use crate::base::GenerationId;
use crate::boundary::{Build, Effect};
use crate::tables::generations::{Generation, Stage};

/// A generation that lived this long, or answered a call, did not crash at its start.
const HEALTHY_AGE: Duration = Duration::from_secs(10);

impl Router {
    /// Makes a generation its plugin's current one, in one step.
    pub(super) fn take_over(&mut self, id: GenerationId, build: &Build) {
        let Some(plugin) = self.generations.get(id).map(|generation| generation.plugin().clone()) else {
            return;
        };
        if let Some(displaced) = self.displaced_by(build) {
            self.supervisors.get_mut(displaced).into_iter().for_each(|supervisor| supervisor.forget_chosen());
            self.unload(&displaced.into());
        }
        self.retire_current(&plugin);
        let vacancy = self.vacancy(RELATED_EDIT_DELAY);
        let Some((generation, supervisor)) =
            self.generations.get_mut(id).zip(self.supervisors.get_mut(&plugin))
        else {
            return;
        };
        let is_restart = supervisor.attempt().is_some_and(|attempt| attempt.is_restart);
        supervisor.took_over(generation.has_started());
        self.routes.replace(generation.manifest(), self.identity.limits.call_timeout, vacancy);
        let manifest = generation.manifest().clone();
        let entry = self.plugins.get_or_create(generation.info());
        let before = entry.manifest().cloned();
        let may_yet_fail = !generation.has_started();
        generation.take_over(entry.info().generation + 1);
        let error = supervisor.refusal_of_best().map(|refusal| refusal.message.clone());
        let info = PluginInfo { error, ..generation.info().clone() };
        entry.install(id, info.clone(), manifest.clone(), generation.first_seq());
        if generation.lacks_schemas() {
            entry.miss_schemas(id, build);
        }

        tracing::info!(plugin = &*plugin, generation = info.generation, source = info.source, "loaded");
        if !is_restart {
            self.audit_change(PLUGIN_LOADED, &[("name", &plugin), ("version", &info.version)]);
        }
        self.load_schedules(&plugin, &manifest);
        self.end_provisional_mail(&plugin, true);
        self.resume_waiting(&plugin);
        self.publish_own(PLUGIN_LOADED, &plugin, &info);
        if !may_yet_fail {
            self.tell_trial_of_load(&plugin, before.as_deref());
        }
        self.warn_of_unmatched(Some(&plugin));
        for old in self.generations.draining(&plugin) {
            self.generations.get_mut(old).into_iter().for_each(|old| old.mark_overtaken(self.now));
        }
        self.retry_conflicts();
        self.defer(Deferred::Supervise(plugin));
    }

    pub(super) fn retire_current(&mut self, plugin: &str) {
        if let Some((id, holds_events)) =
            self.plugins.get_mut(plugin).and_then(|plugin| plugin.take_current())
            && let Some(generation) = self.generations.get_mut(id)
        {
            generation.retire(holds_events);
            // One that is asleep has nothing to finish.
            self.close_if_drained(id);
        }
    }

    /// Sends on, or refuses, all that was waiting for a generation of `plugin`.
    pub(super) fn resume_waiting(&mut self, plugin: &Arc<str>) {
        self.report_losses(plugin);
        self.pump_feeds();
        self.start_waiting_jobs(plugin);
        self.defer(Deferred::DrainQueue(plugin.clone()));
    }

    /// Removes a plugin's commands and schedules. Its calls still finish, and its jobs get a grace.
    pub(super) fn unload(&mut self, name: &Arc<str>) {
        self.retire_current(name);
        self.routes.vacate(name, self.vacancy(Duration::ZERO));
        self.timetable.replace(name, &[], self.now);
        let Some(plugin) = self.plugins.get_mut(name) else { return };
        if plugin.unload() {
            let info = plugin.info().clone();
            tracing::info!(plugin = &**name, "unloaded");
            self.audit_change(PLUGIN_UNLOADED, &[("name", name)]);
            self.publish_own(PLUGIN_UNLOADED, name, &info);
        }
        self.note_removed_code(name);
        self.resume_waiting(name);
        self.retry_conflicts();
    }

    /// Records a failure of the plugin that `attempt` names. Whatever is serving it goes on.
    pub(super) fn report_failure(&mut self, attempt: &PluginInfo, problem: &str) {
        let plugin = self.plugins.get_or_create(attempt);
        plugin.record_failure(attempt, problem);
        let info = plugin.info().clone();
        tracing::error!(plugin = info.name, "{problem}");
        self.publish_own(PLUGIN_FAILED, &info.name, &info);
        self.tell_trial(&attempt.name, || TrialNews::Failed(info));
    }

    /// If a plugin is restarting, its calls are from now on refused instead of kept waiting.
    pub(super) fn give_up_waiting(&mut self, name: &Arc<str>) {
        self.plugins.get_mut(name).into_iter().for_each(|plugin| plugin.give_up_waiting());
        self.resume_waiting(name);
    }

    /// `how` completes "the plugin …".
    pub(super) fn generation_died(&mut self, id: GenerationId, how: &str) {
        self.generation_failed(id, ErrorCode::PluginCrashed, how);
    }

    /// Its calls fail with `code`, which is `PluginCrashed` unless it said itself that it cannot start.
    pub(super) fn generation_failed(&mut self, id: GenerationId, code: ErrorCode, how: &str) {
        let Some(generation) = self.generations.get(id) else { return };
        let (plugin, info) = (generation.plugin().clone(), generation.info().clone());
        let error = Error::new(code, format_args!("the plugin `{plugin}` {how}"));
        let is_crash = code == ErrorCode::PluginCrashed;
        let refusal = Error::new(
            ErrorCode::Failed,
            format_args!("it {how}{}", if is_crash { " while starting" } else { "" }),
        );
        match generation.stage() {
            Stage::Starting => self.refuse_starting(id, &refusal, !is_crash),
            Stage::Draining => {
                tracing::error!(plugin = &*plugin, generation = info.generation, "while draining, {error}");
                self.remove_generation(id, &error);
            }
            Stage::Current => {
                let will_be_back = self.supervisors.get_mut(&plugin).is_some_and(|supervisor| {
                    if generation.has_started() {
                        let was_healthy =
                            generation.has_answered() || generation.age(self.now) >= HEALTHY_AGE;
                        supervisor.schedule_restart(self.now, was_healthy);
                    } else {
                        supervisor.never_started(self.now, id, &refusal, !is_crash);
                    }
                    !supervisor.keeps_crashing() && (is_crash || supervisor.restarts_at_once())
                });
                let gives_up = !will_be_back || self.is_stopping();
                let entry = self.plugins.get_or_create(&info);
                entry.crashed();
                if gives_up {
                    entry.give_up_waiting();
                }
                self.report_failure(&info, &error.message);
                self.remove_generation(id, &error);
                self.resume_waiting(&plugin);
                self.defer(Deferred::Supervise(plugin));
            }
        }
    }

    pub(super) fn close_if_drained(&mut self, id: GenerationId) {
        if self.generations.get(id).is_some_and(Generation::has_drained) {
            self.remove_generation(id, &Error::new(ErrorCode::Unavailable, "the generation has retired"));
        }
    }

    /// Closes a generation's link, fails what it owed with `error`, and cancels what it had asked for.
    pub(super) fn remove_generation(&mut self, id: GenerationId, error: &Error) {
        let Some(mut generation) = self.generations.remove(id) else { return };
        self.effects.push(Effect::CloseLink(id));
        self.old_code_ended(&generation);
        if let Some(plugin) = self.plugins.get_mut(generation.plugin()) {
            plugin.add_losses(generation.take_losses());
            if generation.holds_events() {
                plugin.note_missed_events();
            }
        }
        // Newest first, so that ending one does not admit the next of its group.
        let children: Vec<_> = self.children.of(id).collect();
        children.into_iter().rev().for_each(|child| self.end_child(child));
        self.lose_jobs_of(id, error);
        self.report_losses(generation.plugin());
        generation.calls_made().for_each(|call| self.abort_call(call, error));
        if generation.has_work() {
            let owed = self.calls.select(|call| call.server() == Some(id));
            owed.into_iter().for_each(|call| self.finish_call(call, Err(error)));
        }
        if generation.stage() != Stage::Starting {
            self.retry_conflicts();
        }
    }
}

//! From an offer of builds to a generation that has started, or to the reason why there is none.
//!
//! A generation takes over only once its `on_start` has succeeded. A plugin's first that replaces nothing cannot wait for that,
//! since its commands must be known at once. It takes over at once, and gives way again if it fails. So does one in a private
//! host that nothing needs yet, which is not even told to start.

use std::sync::Arc;

use hotplate_protocol::host::{Isolation, PluginInfo, PluginState};
use hotplate_protocol::{Error, ErrorCode};

use super::manifests::check_manifest;
use super::router::{Deferred, Router, host_is_stopping};
use crate::base::{GenerationId, OfferId};
use crate::boundary::{Build, Effect, Handshake, Offer, Report};
use crate::tables::generations::{Generation, Stage};
use crate::tables::supervisor::Step;

impl Router {
    pub(super) fn receive_offer(&mut self, offer: Offer) {
        let plugin: Arc<str> = offer.plugin.as_str().into();
        self.supervisors.entry(plugin.clone()).or_default().offer(offer);
        self.defer(Deferred::Supervise(plugin));
    }

    /// Does what a plugin's supervisor has to do now.
    pub(super) fn supervise(&mut self, plugin: &Arc<str>) {
        if (self.is_stopping() || self.is_replaced())
            && self.supervisors.get(plugin).is_some_and(|supervisor| supervisor.attempt().is_none())
        {
            return self.abandon_supervisor(plugin);
        }
        while let Some(supervisor) = self.supervisors.get_mut(plugin) {
            match supervisor.next_step(self.now, || self.ids.next()) {
                Some(Step::Launch(generation, build)) => {
                    self.effects.push(Effect::Launch { generation, build: Box::new(build) })
                }
                Some(Step::Confirm(source)) => {
                    self.plugins.get_mut(plugin).map_or((), |plugin| plugin.confirm_source(source))
                }
                Some(Step::Report { offers, is_up_to_date, refusal, unload }) => {
                    let best = supervisor.best().map(|best| best.source.clone());
                    if unload {
                        self.unload(plugin);
                    }
                    if let (Some(source), Some(refusal), Some(entry)) =
                        (best, &refusal, self.plugins.get_mut(plugin))
                    {
                        entry.show_refusal(&source, &refusal.message);
                    }
                    self.note_removed_code(plugin);
                    self.report(plugin, offers, is_up_to_date, refusal);
                }
                None if supervisor.is_empty() => _ = self.supervisors.remove(plugin),
                None => return,
            }
        }
    }

    pub(super) fn abandon_supervisor(&mut self, plugin: &str) {
        let offers = self.supervisors.remove(plugin).map(|supervisor| supervisor.into_offers());
        self.report(plugin, offers.unwrap_or_default(), false, Some(host_is_stopping()));
    }

    fn report(&mut self, plugin: &str, offers: Vec<OfferId>, is_up_to_date: bool, refusal: Option<Error>) {
        let report = Report {
            is_up_to_date,
            refusal,
            info: self.plugins.get(plugin).map(|plugin| self.as_shown(plugin.info().clone())),
        };
        self.effects
            .extend(offers.into_iter().map(|offer| Effect::Reported(offer, Box::new(report.clone()))));
    }

    /// The plugin and the build that `generation` is an attempt at, while its supervisor is waiting for it.
    pub(super) fn attempt_of(&self, generation: GenerationId) -> Option<(Arc<str>, Build)> {
        let (plugin, supervisor) =
            self.supervisors.iter().find(|(_, supervisor)| supervisor.is_attempting(generation))?;
        Some((plugin.clone(), supervisor.attempt()?.build.clone()))
    }

    pub(super) fn launched(
        &mut self,
        id: GenerationId,
        isolation: Isolation,
        outcome: Result<Box<Handshake>, Error>,
    ) {
        let Some((plugin, build)) = self.attempt_of(id) else {
            return self.effects.push(Effect::CloseLink(id));
        };
        let info = PluginInfo {
            name: plugin.to_string(),
            isolation,
            source: build.source.clone(),
            ..PluginInfo::default()
        };
        let accepted = outcome.and_then(|mut handshake| {
            handshake.manifest.name = plugin.to_string();
            check_manifest(&handshake.manifest)?;
            if let Some(supervisor) = self.supervisors.get_mut(&plugin) {
                supervisor.attempt_launched(Arc::new(handshake.manifest.clone()));
            }
            let has_partners = !self.partners_at_launch(&build, &handshake.manifest)?.is_empty();
            if self.is_stopping() { Err(host_is_stopping()) } else { Ok((*handshake, has_partners)) }
        });
        let (handshake, has_partners) = match accepted {
            Ok(accepted) => accepted,
            Err(cause) => {
                self.effects.push(Effect::CloseLink(id));
                return self.attempt_failed(&info, &cause, false);
            }
        };
        let info = PluginInfo {
            version: handshake.manifest.version.clone(),
            pid: handshake.pid,
            asleep: handshake.is_asleep,
            ..info
        };
        let replaces_something = self.is_loaded(&plugin) || self.displaced_by(&build).is_some();
        let starts_now = !self.identity.private || self.is_needed(&plugin, &build);
        let must_start_first = starts_now && !handshake.is_asleep && replaces_something;
        let mut generation = Generation::new(info.clone(), handshake, &build, self.now, self.ring.latest());
        // An edit of a plugin that is in use must not bring back the wait of a first call.
        if !info.asleep && self.has_been_used(&plugin) {
            generation.keep_worker_once_used();
        }
        if !starts_now {
            generation.defer_start();
        }
        self.generations.insert(id, generation);
        if !info.asleep {
            self.tell_of_skipped_time(id);
        }
        if must_start_first || has_partners {
            // One that is new is not listed until it is known how it has fared.
            self.plugins
                .get_or_create(&PluginInfo { state: PluginState::Unloaded, ..info })
                .set_starting(Some(id));
            // Another plugin's build may be waiting to learn what this one is.
            self.defer(Deferred::Supervise(plugin));
        } else {
            self.take_over(id, &build);
        }
    }

    /// Whether someone has asked for this build, or is using what it replaces.
    fn is_needed(&self, plugin: &str, build: &Build) -> bool {
        let is_in_use = |name: &str| {
            let current = self.current_generation(name).and_then(|id| self.generations.get(id));
            current.is_some_and(|current| !current.is_dormant())
                || self.plugins.get(name).is_some_and(|plugin| plugin.has_queue())
        };
        self.supervisors.get(plugin).is_some_and(|supervisor| supervisor.is_forced())
            || is_in_use(plugin)
            || self.displaced_by(build).is_some_and(is_in_use)
    }

    /// The other plugin that `build` takes the file of, if that is still served from there.
    pub(super) fn displaced_by<'a>(&self, build: &'a Build) -> Option<&'a str> {
        let is_from_there =
            |name: &&str| self.plugins.get(name).is_some_and(|plugin| plugin.info().source == build.source);
        build.displaces.as_deref().filter(is_from_there)
    }

    pub(super) fn check_room_to_drain(&self, plugin: &str) -> Result<(), Error> {
        let draining = self.generations.draining(plugin).len();
        if self.current_generation(plugin).is_some() && draining >= self.limits().draining_generations.get() {
            let problem = format!(
                "{draining} earlier generations are still finishing their work (limits.draining_generations)"
            );
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        Ok(())
    }

    pub(super) fn start_succeeded(&mut self, id: GenerationId) {
        let Some(generation) = self.generations.get_mut(id).filter(|generation| !generation.has_started())
        else {
            return;
        };
        generation.mark_started();
        let plugin = generation.plugin().clone();
        match generation.stage() {
            Stage::Starting => self.take_over_with_partners(id),
            Stage::Current => {
                self.tell_trial_of_load(&plugin, None);
                self.supervisors.get_mut(&plugin).into_iter().for_each(|supervisor| supervisor.started(id));
                self.defer(Deferred::Supervise(plugin));
            }
            Stage::Draining => {}
        }
    }

    /// One that sleeps starts again each time that it wakes.
    pub(super) fn start_failed(&mut self, id: GenerationId, cause: &str) {
        if self
            .generations
            .get(id)
            .is_some_and(|generation| !generation.has_started() || generation.starts_on_waking())
        {
            self.generation_failed(id, ErrorCode::Unavailable, &format!("failed to start: {cause}"));
        }
    }

    /// Ends a generation that has not taken over. What waited for it goes to the one that was serving.
    pub(super) fn refuse_starting(&mut self, id: GenerationId, cause: &Error, is_final: bool) {
        let Some(info) = self.generations.get(id).map(|generation| generation.info().clone()) else { return };
        self.plugins.get_or_create(&info).set_starting(None);
        self.remove_generation(id, &Error::new(ErrorCode::Unavailable, cause));
        self.end_provisional_mail(&info.name, false);
        self.attempt_failed(&PluginInfo { pid: None, ..info.clone() }, cause, is_final);
        self.resume_waiting(&info.name.as_str().into());
    }

    /// `is_final`: the plugin itself said that it cannot start, so calls should not wait for it to be tried again.
    fn attempt_failed(&mut self, info: &PluginInfo, cause: &Error, is_final: bool) {
        let plugin: Arc<str> = info.name.as_str().into();
        let Some(supervisor) = self.supervisors.get_mut(&plugin) else { return };
        let Some(attempt) = supervisor.attempt() else { return };
        let (error, is_restart) = (attempt.build.refusal(cause), attempt.is_restart);
        let is_news = supervisor.attempt_failed(self.now, error.clone());
        let gives_up = is_restart && (is_final || supervisor.keeps_crashing());
        if is_news {
            self.report_failure(info, &error.message);
        }
        if gives_up {
            self.give_up_waiting(&plugin);
        }
        self.defer(Deferred::Supervise(plugin));
    }

    /// Called whenever a command, or room for a draining generation, may have been freed.
    pub(super) fn retry_conflicts(&mut self) {
        for (plugin, supervisor) in &mut self.supervisors {
            if supervisor.conflicts_may_have_passed() {
                self.deferred.push_back(Deferred::Supervise(plugin.clone()));
            }
        }
    }
}

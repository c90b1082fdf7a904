//! Ending the worker of an idle generation, and starting another for its next message.
//!
//! A generation that is asleep is still the current one. Other rules put messages in its outbox as ever, and that wakes it.

use std::sync::Arc;

use hotplate_protocol::host::PLUGIN_LOADED;
use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode};

use super::manifests::{check_manifest, is_as_guarded};
use super::router::Router;
use super::vacancies::RELATED_EDIT_DELAY;
use crate::base::{GenerationId, Time, to_json};
use crate::boundary::{Effect, Handshake};
use crate::tables::generations::{Generation, Stage};
use crate::tables::sleep::Sleep;

impl Router {
    fn sleep_deadline(&self, generation: &Generation) -> Option<Time> {
        Some(generation.sleep()?.last_heard().filter(|_| !self.is_stopping())? + self.limits().plugin_idle)
    }

    /// One for each generation that is yet to fall asleep.
    pub(super) fn sleep_deadlines(&self) -> impl Iterator<Item = Time> {
        self.generations.iter().filter_map(|(_, generation)| self.sleep_deadline(generation))
    }

    pub(super) fn next_sleep_deadline(&self) -> Option<Time> {
        self.sleep_deadlines().min()
    }

    /// Whether a plugin's current generation has been given any work.
    pub(super) fn has_been_used(&self, plugin: &str) -> bool {
        self.plugins.get(plugin).is_some_and(|plugin| {
            let current = plugin.current().and_then(|id| self.generations.get(id));
            plugin.has_had_events() || current.is_some_and(Generation::was_used)
        })
    }

    pub(super) fn put_idle_to_sleep(&mut self) {
        let is_due =
            |generation: &Generation| self.sleep_deadline(generation).is_some_and(|due| due <= self.now);
        for id in self.generations.select(is_due) {
            let has_children = self.children.of(id).next().is_some();
            let was_used =
                self.generations.get(id).is_some_and(|it| it.was_used() || self.has_been_used(it.plugin()));
            let Some(generation) = self.generations.get_mut(id) else { continue };
            if was_used && generation.keep_worker_once_used() {
                continue;
            }
            let plugin = self.plugins.get_mut(generation.plugin());
            match plugin.filter(|_| generation.is_at_rest() && !has_children) {
                Some(plugin) => {
                    plugin.fell_asleep();
                    generation.fall_asleep(plugin.feed().is_some_and(|feed| feed.write_off()));
                    self.effects.push(Effect::Sleep(id));
                    self.pump_feeds();
                }
                // It is looked at again after as long.
                None => _ = generation.hear(self.now),
            }
        }
    }

    pub fn is_waking(&self, id: GenerationId) -> bool {
        self.generations.get(id).and_then(Generation::sleep).is_some_and(Sleep::is_waking)
    }

    pub(super) fn woke(&mut self, id: GenerationId, outcome: Result<Box<Handshake>, Error>) {
        let pid = match outcome.and_then(|handshake| self.accept_waking(id, *handshake)) {
            Ok(pid) => pid,
            Err(cause) => {
                let how = format!("could not be woken: {}", cause.message);
                return self.generation_failed(id, ErrorCode::Unavailable, &how);
            }
        };
        let Some(generation) = self.generations.get_mut(id) else { return };
        generation.woke(pid, self.now);
        generation.keep_worker_once_used();
        let plugin = self.plugins.get_mut(generation.plugin());
        plugin.filter(|plugin| plugin.current() == Some(id)).into_iter().for_each(|plugin| plugin.woke(pid));
        self.calls.restart_timeouts(id, self.now);
        self.tell_of_skipped_time(id);
        self.effects.push(Effect::WriteToLink(id));
    }

    /// Returns the new worker's process. What a script declares may depend on more than its code, and so may have changed.
    fn accept_waking(&mut self, id: GenerationId, handshake: Handshake) -> Result<Option<u32>, Error> {
        let Handshake { mut manifest, pid, lacks_schemas, .. } = handshake;
        let Some(generation) = self.generations.get(id) else { return Ok(pid) };
        manifest.name = generation.plugin().to_string();
        if lacks_schemas || generation.lacks_schemas() || to_json(&manifest) == to_json(generation.manifest())
        {
            return Ok(pid);
        }
        check_manifest(&manifest)?;
        // The calls that are waiting in its outbox were let in by the earlier manifest.
        if !is_as_guarded(&manifest, generation.manifest())
            || !self.routes.conflicts(&manifest, None).is_empty()
        {
            let problem = "it no longer declares what it did, and is loaded afresh; try again";
            return Err(Error::new(ErrorCode::Failed, problem));
        }
        if generation.stage() == Stage::Current {
            self.adopt_manifest(id, Arc::new(manifest));
        }
        Ok(pid)
    }

    fn adopt_manifest(&mut self, id: GenerationId, manifest: Arc<Manifest>) {
        let vacancy = self.vacancy(RELATED_EDIT_DELAY);
        let Some(generation) = self.generations.get_mut(id) else { return };
        let Some(entry) = self.plugins.get_mut(generation.plugin()) else { return };
        generation.set_manifest(manifest.clone());
        entry.redeclare(manifest.clone(), self.ring.latest());
        let (plugin, info) = (generation.plugin().clone(), entry.info().clone());
        self.routes.replace(&manifest, self.identity.limits.call_timeout, vacancy);
        self.load_schedules(&plugin, &manifest);
        self.publish_own(PLUGIN_LOADED, &plugin, &info);
        self.retry_conflicts();
    }
}

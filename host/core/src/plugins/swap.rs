//! Changing which generation serves a plugin: by a load, an unload or a death.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{
    CommandInfo, PLUGIN_FAILED, PLUGIN_LOADED, PLUGIN_UNLOADED, PluginInfo, PluginState, TrialNews,
};
use hotplate_protocol::link::{self, Kind, Manifest};
use hotplate_protocol::{Error, ErrorCode};
use tokio_util::sync::CancellationToken;

use super::generation::Loss;
use super::{Generation, Plugins, Route, Slot};
use crate::bus::{Feed, Filter};
use crate::router::{HOST_EVENTS, is_host_command};
use crate::state::State;

/// Past this, handling that lost job is taken to be what crashes the plugin, and it is not offered again.
const MOST_DEATHS_OVER_A_LOSS: u8 = 5;

impl Plugins {
    /// The slot of `info`'s plugin, which starts out as `info` if it is new.
    fn slot(&mut self, info: &PluginInfo) -> &mut Slot {
        self.slots.entry(info.name.as_str().into()).or_insert_with(|| Slot {
            info: info.clone(),
            manifest: None,
            current: None,
            queue: BTreeSet::new(),
            queued: Default::default(),
            feed: None,
            losses: Vec::new(),
            missed_events: false,
            has_answered: false,
        })
    }
}

/// Refuses a manifest that contradicts itself or the host.
pub(super) fn check_manifest(manifest: &Manifest) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    let command_problem = manifest.commands.iter().find_map(|command| match &*command.name {
        name if is_host_command(name) => Some(format!("the command `{name}` belongs to the host")),
        name if !seen.insert(name) => Some(format!("it declares the command `{name}` twice")),
        name => misnamed(name, "a command"),
    });
    let event_problem = manifest.events.iter().find_map(|event| match &*event.name {
        name if HOST_EVENTS.contains(&name) => Some(format!("the event `{name}` belongs to the host")),
        name => misnamed(name, "an event"),
    });
    let problem = command_problem.or(event_problem);
    problem.map_or(Ok(()), |problem| Err(Error::new(ErrorCode::Failed, problem)))
}

fn misnamed(name: &str, what: &str) -> Option<String> {
    let is_bad = !(1..=128).contains(&name.len())
        || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/');
    is_bad.then(|| format!("{name:?} cannot name {what}: use 1 to 128 characters, with no space or slash"))
}

impl State {
    /// Makes a generation that has shaken hands the current one, or changes nothing. `displaced` is a
    /// plugin whose library this one has overwritten.
    pub(super) fn activate(
        &mut self,
        mut info: PluginInfo,
        manifest: Manifest,
        displaced: Option<&str>,
        closed: CancellationToken,
    ) -> Result<u64, Error> {
        let plugin: Arc<str> = info.name.as_str().into();
        let displaced = displaced
            .filter(|name| self.plugins.slots.get(*name).is_some_and(|slot| slot.info.source == info.source));
        self.check_room_for(&manifest, displaced)?;
        let filter = Filter::new(Some(&manifest.subscriptions), None, None)?;
        if let Some(displaced) = displaced {
            self.unload(displaced);
        }
        self.retire_current(&plugin);
        self.replace_routes(&plugin, Some(&manifest));

        let (id, latest, manifest) = (self.next_id(), self.ring.latest(), Arc::new(manifest));
        let slot = self.plugins.slot(&info);
        (info.generation, info.state) = (slot.info.generation + 1, PluginState::Active);
        let mut generation = Generation::new(id, info.clone(), manifest.clone(), closed);
        generation.outbox.signal(Kind::Activate, 0);
        let cursor = slot.feed.take().map_or(latest, |feed| feed.cursor);
        slot.feed =
            (!manifest.subscriptions.is_empty()).then_some(Feed { filter, cursor, unacknowledged: 0 });
        if std::mem::take(&mut slot.missed_events) {
            generation.outbox.signal(Kind::Gap, 0);
        }
        (slot.info, slot.manifest, slot.current) = (info.clone(), Some(manifest), Some(id));
        slot.has_answered = false;
        self.plugins.generations.insert(id, generation);

        tracing::info!(plugin = &*plugin, generation = info.generation, source = info.source, "loaded");
        self.publish_own(PLUGIN_LOADED, &plugin, &info);
        self.tell_trial(&plugin, || TrialNews::Loaded(info));
        self.report_lost_jobs(&plugin);
        self.resume_waiting(&plugin);
        Ok(id)
    }

    fn check_room_for(&self, manifest: &Manifest, displaced: Option<&str>) -> Result<(), Error> {
        let conflict = |problem| Err(Error::new(ErrorCode::Conflict, problem));
        let mut routes = manifest.commands.iter().filter_map(|command| self.plugins.route(&command.name));
        if let Some(route) =
            routes.find(|route| *route.plugin != manifest.name && Some(&*route.plugin) != displaced)
        {
            return conflict(format!(
                "the command `{}` belongs to the plugin `{}`",
                route.command, route.plugin
            ));
        }
        let draining = self.plugins.draining().iter().filter(|info| info.name == manifest.name).count();
        let would_add_one =
            self.plugins.slots.get(&*manifest.name).is_some_and(|slot| slot.current.is_some());
        if would_add_one && draining >= self.limits().draining_generations.get() {
            return conflict(format!(
                "{draining} earlier generations are still finishing their work (limits.draining_generations)"
            ));
        }
        Ok(())
    }

    fn replace_routes(&mut self, plugin: &Arc<str>, manifest: Option<&Manifest>) {
        let default_timeout = self.limits().call_timeout;
        self.plugins.routes.retain(|_, route| route.plugin != *plugin);
        let hook = manifest.filter(|manifest| manifest.hook).map(|_| CommandInfo {
            name: link::hook_command(plugin),
            internal: true,
            ..CommandInfo::default()
        });
        for command in manifest.into_iter().flat_map(|manifest| &manifest.commands).chain(&hook) {
            let timeout = Some(command.timeout_ms.map_or(default_timeout, Duration::from_millis))
                .filter(|timeout| !timeout.is_zero());
            let (name, plugin): (Arc<str>, _) = (command.name.as_str().into(), plugin.clone());
            let route = Route {
                command: name.clone(),
                plugin,
                timeout,
                grant: command.grant.clone(),
                internal: command.internal,
                ordered: command.ordered,
            };
            self.plugins.routes.insert(name, Arc::new(route));
        }
        self.plugins.changed.send_replace(());
    }

    fn retire_current(&mut self, plugin: &str) {
        let current = self.plugins.slots.get_mut(plugin).and_then(|slot| slot.current.take());
        if let Some(generation) = current.and_then(|id| self.plugins.generations.get_mut(&id)) {
            generation.info.state = PluginState::Draining;
            generation.wind_down(Kind::Retire);
            self.busy.notify_one();
        }
    }

    fn resume_waiting(&mut self, plugin: &str) {
        self.launch_waiting_jobs(plugin);
        self.drain_queue(plugin);
    }

    /// Removes a plugin's commands. What it is running still finishes.
    pub(super) fn unload(&mut self, plugin: &str) {
        self.retire_current(plugin);
        self.replace_routes(&plugin.into(), None);
        let Some(slot) = self.plugins.slots.get_mut(plugin) else { return };
        (slot.info.state, slot.info.pid, slot.info.error, slot.feed) =
            (PluginState::Unloaded, None, None, None);
        if slot.manifest.take().is_some() {
            let info = slot.info.clone();
            tracing::info!(plugin, "unloaded");
            self.publish_own(PLUGIN_UNLOADED, plugin, &info);
        }
        self.resume_waiting(plugin);
    }

    /// Records a failure of the plugin that `attempt` names. Whatever is serving it goes on.
    pub(super) fn report_failure(&mut self, attempt: &PluginInfo, problem: &str) {
        let slot = self.plugins.slot(attempt);
        if slot.manifest.is_none() {
            slot.info = PluginInfo {
                generation: slot.info.generation,
                state: PluginState::Failed,
                ..attempt.clone()
            };
        }
        slot.info.error = Some(problem.to_owned());
        let info = slot.info.clone();
        tracing::error!(plugin = info.name, "{problem}");
        self.publish_own(PLUGIN_FAILED, &info.name, &info);
        self.tell_trial(&attempt.name, || TrialNews::Failed(info));
    }

    /// Notes that the code that is serving is, again, what `source` holds.
    pub(super) fn confirm_source(&mut self, plugin: &str, source: String) {
        if let Some(slot) = self.plugins.slots.get_mut(plugin).filter(|slot| slot.current.is_some()) {
            (slot.info.source, slot.info.error) = (source, None);
        }
    }

    /// Shows a restarting plugin as failed, so that its calls are refused instead of kept waiting.
    pub(super) fn give_up_waiting(&mut self, plugin: &str) {
        if let Some(slot) =
            self.plugins.slots.get_mut(plugin).filter(|slot| slot.info.state == PluginState::Restarting)
        {
            slot.info.state = PluginState::Failed;
            self.resume_waiting(plugin);
        }
    }

    /// `how` completes "the plugin …".
    pub(super) fn generation_died(&mut self, id: u64, how: &str) {
        let Some(generation) = self.plugins.generations.get(&id) else { return };
        let (plugin, info) = (generation.plugin.clone(), generation.info.clone());
        let crash = Error::new(ErrorCode::PluginCrashed, format_args!("the plugin `{plugin}` {how}"));
        let slot = self.plugins.slot(&info);
        if slot.current.take_if(|current| *current == id).is_some() {
            (slot.info.state, slot.info.pid) = (PluginState::Restarting, None);
            slot.missed_events |= slot.feed.as_ref().is_some_and(|feed| feed.unacknowledged > 0);
            self.report_failure(&info, &crash.message);
        } else {
            tracing::error!(plugin = &*plugin, generation = info.generation, "while draining, {crash}");
        }
        self.remove_generation(id, &crash);
        if self.stop.is_cancelled() {
            self.give_up_waiting(&plugin);
        }
    }

    /// Closes a generation's link, fails what it owed with `error`, and cancels what it had asked for.
    pub(super) fn remove_generation(&mut self, id: u64, error: &Error) {
        let Some(mut generation) = self.plugins.generations.remove(&id) else { return };
        if let Some(first) = generation.losses.front_mut() {
            first.deaths += 1;
        }
        generation.losses.retain(|loss| loss.deaths < MOST_DEATHS_OVER_A_LOSS);
        let lost =
            generation.jobs.into_values().map(|job| Loss { job: self.lose_job(job, error), deaths: 0 });
        generation.losses.extend(lost);
        self.plugins.slot(&generation.info).losses.extend(generation.losses);
        self.report_lost_jobs(&generation.plugin);
        generation.calls_made.into_values().for_each(|call| self.abort_call(call, error));
        if generation.calls_serving > 0 {
            self.calls.served_by(id).into_iter().for_each(|call| self.finish_call(call, Err(error)));
        }
        self.plugins.changed.send_replace(());
    }

    fn report_lost_jobs(&mut self, plugin: &str) {
        if let Ok((slot, Some(current))) = self.plugins.reach(plugin) {
            for loss in slot.losses.drain(..) {
                current.outbox.push(|out| link::write(out, Kind::JobLost, 0, &loss.job, b""));
                current.losses.push_back(loss);
            }
        }
    }

    /// Sends each plugin the events that it subscribes to, as far as its credit goes.
    pub fn pump_feeds(&mut self) {
        for slot in self.plugins.slots.values_mut() {
            if let (Some(feed), Some(current)) =
                (&mut slot.feed, slot.current.and_then(|id| self.plugins.generations.get_mut(&id)))
            {
                feed.pump(&self.ring, 0, &mut current.outbox);
            }
        }
        for generation in self.plugins.generations.values_mut() {
            generation
                .feeds
                .iter_mut()
                .for_each(|(&id, feed)| feed.pump(&self.ring, id, &mut generation.outbox));
        }
    }
}

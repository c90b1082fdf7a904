//! A restart, as the new host sees it. It starts its plugins beside the running host, whose memory and jobs they use, and then
//! takes its place.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{PLUGIN_LOADED, PLUGIN_UNLOADED, PluginInfo, PluginState};
use hotplate_protocol::restart::HostProcess;

use super::router::Router;
use crate::base::{ClientId, PeerId};
use crate::boundary::peer::{Handover, MovedClient, Request};
use crate::boundary::{Arrival, Effect, RestartStep};
use crate::tables::calls::Sequel;
use crate::tables::memory::Memory;

impl Router {
    pub(super) fn join(&mut self, head: PeerId) {
        self.succession.join(head);
        self.notify(head, &Request::Follow(None), b"");
        self.ask_peer(head, &Request::Flush, Sequel::CaughtUp);
    }

    /// Whether a new host has its predecessor's events. A plugin that subscribed before would take those for news.
    pub fn has_caught_up(&self) -> bool {
        self.succession.joining().is_none_or(|joining| joining.has_caught_up)
    }

    /// Starts the plugins that are awake on the running host, so that no call waits for that afterwards.
    pub(super) fn wake_like(&mut self, running: &[PluginInfo]) {
        for plugin in running.iter().filter(|plugin| !plugin.asleep) {
            let current = self.current_generation(&plugin.name).and_then(|id| self.generations.get_mut(id));
            current.into_iter().for_each(|generation| generation.ping());
        }
    }

    /// Whether a new host's plugins have all started, or else why one has not. One that fails on the `running` host too is
    /// no reason to keep that.
    pub fn has_started_plugins(&self, running: &[PluginInfo]) -> Result<bool, String> {
        let was_failing = |name: &str| running.iter().any(|old| old.name == name && old.error.is_some());
        let was_serving =
            |name: &str| running.iter().any(|old| old.name == name && old.state == PluginState::Active);
        let is_attempting =
            |name: &str| self.supervisors.get(name).is_some_and(|supervisor| supervisor.attempt().is_some());
        let mut have_started = self
            .supervisors
            .keys()
            .all(|name| !is_attempting(name) || !was_serving(name) && was_failing(name));
        for plugin in self.plugins.iter() {
            let PluginInfo { name, error, state, .. } = plugin.info();
            match (error, plugin.current().and_then(|id| self.generations.get(id))) {
                (Some(error), _)
                    if !was_failing(name) || (was_serving(name) && *state != PluginState::Active) =>
                {
                    return Err(error.clone());
                }
                (Some(_), _) if !was_serving(name) => {}
                (_, Some(current))
                    if !current.has_started() && current.is_inactive_for(self.limits().plugin_start) =>
                {
                    return Err(format!(
                        "the on_start of the plugin `{name}` has not ended (limits.plugin_start)"
                    ));
                }
                (_, Some(current)) => have_started &= current.has_started() && !current.is_pinged(),
                _ => {}
            }
        }
        Ok(have_started)
    }

    pub(super) fn own_process(&self) -> HostProcess {
        HostProcess {
            host_id: self.identity.id.clone(),
            version: self.identity.version.to_owned(),
            pid: self.identity.pid,
        }
    }

    pub(super) fn offer_to_take_over(&mut self, withdrawn: Vec<String>) {
        if let Some(head) = self.succession.head() {
            self.notify(head, &Request::Ready { process: self.own_process(), withdrawn }, b"");
        }
    }

    pub(super) fn restore_memory(&mut self, plugin: Arc<str>, revision: u64, rows: &[u8]) {
        match serde_json::from_slice(rows) {
            Ok(rows) => {
                _ = self
                    .memories
                    .insert(plugin, Memory::restored(self.limits().plugin_memory, revision, rows))
            }
            Err(error) => tracing::error!(plugin = &*plugin, "its memory could not be taken over: {error}"),
        }
    }

    pub(super) fn take_over_line(
        &mut self,
        from: PeerId,
        Handover { hosts, plugins, schedules, cursors }: Handover,
    ) {
        if self.succession.joining().is_none() {
            return;
        }
        let postponed = self.succession.take_over();
        self.peers.set_cursors(cursors);
        for (report, jobs) in hosts {
            let host = self.link_to(&report.process.host_id);
            jobs.into_iter().for_each(|job| self.jobs.add_elsewhere(host, job, self.now));
            if let Some(peer) = self.peers.get_mut(host) {
                peer.set_report(Some(report));
                peer.set_following(host == from);
            }
            if host != from {
                self.notify(host, &Request::Lead, b"");
            }
        }
        for plugin in self.plugins.iter_mut() {
            let handled = plugins
                .iter()
                .find(|(old, _)| old.name == plugin.info().name)
                .and_then(|(_, cursor)| *cursor);
            plugin.feed().into_iter().for_each(|feed| feed.move_to(handled.unwrap_or(self.ring.latest())));
        }
        for (plugin, schedule, time_left) in schedules {
            self.timetable.resume(&plugin, &schedule, Duration::from_millis(time_left), self.now);
        }
        self.announce_plugins(plugins.into_iter().map(|(old, _)| old));
        for (posting, body, _) in postponed {
            let (call, job) = (self.ids.next(), posting.job.clone());
            if let Err(error) = self.deliver(call, posting, &body) {
                tracing::info!(plugin = &*job.plugin, "mail from its on_start was not delivered: {error}");
            }
        }
        // Neighbours that linked to this host while it was starting.
        Vec::from_iter(self.peers.iter().map(|(id, _)| id))
            .into_iter()
            .for_each(|id| self.follow_neighbour(id));
        self.pump_feeds();
        self.effects.push(Effect::Restart(RestartStep::TookOver));
    }

    /// To subscribers, a restart is a reload of every plugin.
    fn announce_plugins(&mut self, before: impl Iterator<Item = PluginInfo>) {
        for old in before.filter(|old| !self.is_loaded(&old.name)).collect::<Vec<_>>() {
            let gone = PluginInfo { state: PluginState::Unloaded, pid: None, ..old };
            self.publish_own(PLUGIN_UNLOADED, &gone.name, &gone);
        }
        for info in self.plugins.list().into_iter().filter(|info| info.state == PluginState::Active) {
            self.publish_own(PLUGIN_LOADED, &info.name, &info);
        }
    }

    /// It keeps its id, its grants and its place in the events.
    pub(super) fn adopt(&mut self, MovedClient { caller, pid, subscription }: MovedClient, unread: &[u8]) {
        let id: ClientId = self.ids.next();
        self.clients.insert(id, caller, Arrival::of_owner(pid));
        let overtaken = subscription.since.filter(|&since| !self.ring.reaches(since));
        if let Err(error) = self.subscribe_client(id, subscription) {
            self.end_input(id, Some(("bad_subscription", error)));
        }
        // Its replay then fails, and does not skip what has left the ring.
        overtaken.into_iter().for_each(|since| self.clients.stop_events_after(id, since));
        self.adopted.push((id, unread.to_vec()));
    }

    /// The clients that have come from a replaced host, in the order of their connections, each with what it had sent there.
    pub fn take_adopted(&mut self) -> Vec<(ClientId, Vec<u8>)> {
        std::mem::take(&mut self.adopted)
    }
}

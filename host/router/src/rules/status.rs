//! What the router says of itself.

use std::time::Duration;

use hotplate_protocol::host::{
    ClientInfo, Description, JobInfo, OldHost, Owned, PluginInfo, PluginState, Status,
};

use super::draining::host_is_draining;
use super::events::describe_own_events;
use super::host_commands::describe_all;
use super::router::{Router, host_is_stopping};
use crate::base::{GenerationId, millis};
use crate::boundary::{Concern, Occupancy, Tally};
use crate::tables::generations::{Generation, Stage};
use crate::tables::jobs::Job;
use crate::tables::plugins::Plugin;

/// A start that takes less is part of any load, and a script that has just begun one should not see it.
const SLOW_START: Duration = Duration::from_millis(500);

fn owned<T>(plugin: Option<&String>, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = Owned<T>> {
    items.into_iter().map(move |info| Owned { plugin: plugin.cloned(), info })
}

impl Router {
    pub fn describe(&self) -> Description {
        let mut all = Description {
            commands: owned(None, describe_all()).collect(),
            events: owned(None, describe_own_events()).collect(),
        };
        for manifest in self.plugins.iter().filter_map(|plugin| plugin.manifest()) {
            all.commands.extend(owned(Some(&manifest.name), manifest.commands.iter().cloned()));
            all.events.extend(owned(Some(&manifest.name), manifest.events.iter().cloned()));
        }
        all
    }

    pub fn status(&self) -> Status {
        let identity = &self.identity;
        let others = self.problems.iter().filter(|(concern, _)| **concern != Concern::Configuration);
        let old_hosts = self.peers.replaced().map(|(peer, report)| OldHost {
            process: report.process.clone(),
            jobs: self.list_jobs(|job| job.host() == Some(peer)),
            calls_in_flight: report.calls_in_flight,
            connections: report.clients.len(),
        });
        Status {
            host_id: identity.id.clone(),
            version: identity.version.to_owned(),
            pid: identity.pid,
            uptime_ms: millis(self.now.0),
            private: identity.private,
            workspace: identity.caller.directory_str().to_owned(),
            data_dir: identity.data_dir.clone(),
            config_problem: self.problem(Concern::Configuration).map(Into::into),
            problems: others.map(|(_, problem)| problem.clone()).chain(self.missing_hooks()).collect(),
            log_lines_dropped: self.log_lines_dropped,
            listeners: identity.listeners.clone(),
            clients: self.clients_of_line(),
            plugins: self.list_plugins(),
            draining: self.list_draining(),
            jobs: self.list_jobs(|_| true),
            calls_in_flight: self.calls.len(),
            children: self.children.len(),
            seq: self.ring.latest(),
            disconnects: self.clients.disconnects(),
            old_hosts: old_hosts.collect(),
            winding_down: self.succession.winding_down(),
        }
    }

    /// One that has just moved here may still be in its last host's report.
    fn clients_of_line(&self) -> Vec<ClientInfo> {
        let mut all: Vec<_> = self.peers.replaced().flat_map(|(_, report)| report.clients.clone()).collect();
        let own = self.clients.connected();
        all.retain(|client| own.iter().all(|known| known.client_id != client.client_id));
        all.extend(own);
        all
    }

    pub fn list_plugins(&self) -> Vec<PluginInfo> {
        let mut infos: Vec<_> = self.plugins.list().into_iter().map(|info| self.as_shown(info)).collect();
        for slow in self.slow_launches() {
            infos.retain(|info| info.name != slow.name);
            infos.insert(infos.partition_point(|info| info.name < slow.name), slow);
        }
        infos
    }

    /// Plugins that have nothing serving and are long in saying what they are, as while their packages are installed.
    fn slow_launches(&self) -> impl Iterator<Item = PluginInfo> {
        self.supervisors.iter().filter_map(|(plugin, supervisor)| {
            let attempt = supervisor.attempt().filter(|attempt| attempt.began + SLOW_START <= self.now)?;
            let is_unknown = !self.is_loaded(plugin) && self.generations.get(attempt.generation).is_none();
            (is_unknown && !attempt.is_restart).then(|| PluginInfo {
                name: plugin.to_string(),
                state: PluginState::Starting,
                source: attempt.build.source.clone(),
                ..PluginInfo::default()
            })
        })
    }

    /// A plugin is not called active while its calls are waiting for an `on_start`.
    pub(super) fn as_shown(&self, info: PluginInfo) -> PluginInfo {
        let holds_it_up = |(_, generation): (_, &Generation)| {
            (**generation.plugin() == *info.name && generation.stage() != Stage::Draining)
                && !generation.has_started()
                && generation.age(self.now) >= SLOW_START
        };
        let is_starting = info.state == PluginState::Active && self.generations.iter().any(holds_it_up);
        if is_starting { PluginInfo { state: PluginState::Starting, ..info } } else { info }
    }

    fn missing_hooks(&self) -> impl Iterator<Item = String> {
        let has_hook = |plugin: &str| {
            self.plugins.get(plugin).and_then(Plugin::manifest).is_some_and(|manifest| manifest.hook)
        };
        self.settings.hooks.iter().filter(move |hook| !has_hook(&hook.plugin)).map(|hook| {
            format!(
                "the commands that `{}` hooks are refused: {}",
                hook.plugin,
                self.why_no_hook(&hook.plugin)
            )
        })
    }

    /// Why some calls cannot be served now.
    pub fn ill_health(&self) -> Option<String> {
        if self.is_stopping() {
            return Some(host_is_stopping().message);
        }
        if self.succession.draining_since.is_some() {
            return Some(host_is_draining().message);
        }
        let unwell = self.list_plugins().into_iter().find(|info| info.state != PluginState::Active);
        let unwell =
            unwell.map(|info| format!("the plugin `{}` cannot serve; see `hotplate plugin list`", info.name));
        self.problem(Concern::Store).map(String::from).or(unwell).or_else(|| self.missing_hooks().next())
    }

    fn list_draining(&self) -> Vec<PluginInfo> {
        let draining =
            self.generations.iter().filter(|(_, generation)| generation.stage() == Stage::Draining);
        let mut infos: Vec<_> = draining.map(|(_, generation)| generation.info().clone()).collect();
        infos.sort_by(|a, b| (&a.name, a.generation).cmp(&(&b.name, b.generation)));
        infos
    }

    fn list_jobs(&self, is_wanted: impl Fn(&Job) -> bool) -> Vec<JobInfo> {
        let infos = self.jobs.iter().filter(|(_, job)| is_wanted(job)).map(|(name, job)| JobInfo {
            plugin: name.plugin.to_string(),
            kind: name.kind.clone(),
            key: name.key.clone(),
            generation: self.generation_number(job),
        });
        infos.collect()
    }

    /// It changes whenever memory may have been freed: with every client, call and event, once the ring is packed, and
    /// when a plugin falls asleep.
    pub fn activity(&self) -> (u64, u64, bool, usize) {
        (self.ids.issued(), self.ring.latest(), self.ring.is_worth_packing(), self.sleep_deadlines().count())
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&str, &Tally)> {
        self.tallies.iter()
    }

    pub fn is_loaded(&self, plugin: &str) -> bool {
        self.plugins.get(plugin).is_some_and(|plugin| plugin.manifest().is_some())
    }

    pub fn current_generation(&self, plugin: &str) -> Option<GenerationId> {
        self.plugins.get(plugin)?.current()
    }

    pub fn problem(&self, concern: Concern) -> Option<&str> {
        self.problems.get(&concern).map(String::as_str)
    }

    /// A problem is logged once, and shown for as long as it lasts.
    pub(super) fn set_problem(&mut self, concern: Concern, problem: Option<String>) {
        let Some(problem) = problem else { return drop(self.problems.remove(&concern)) };
        if self.problem(concern) != Some(&problem) {
            let one_line = problem.split_whitespace().collect::<Vec<_>>().join(" ");
            match concern {
                Concern::Configuration => tracing::warn!("configuration: {one_line}"),
                _ => tracing::error!("{one_line}"),
            }
        }
        self.problems.insert(concern, problem);
    }

    pub fn occupancy(&self) -> Occupancy {
        let queues = self.plugins.iter().map(|plugin| plugin.budget().used());
        let queues = queues
            .chain(self.generations.iter().map(|(_, generation)| generation.request_bytes()))
            .chain(self.jobs.iter().map(|(_, job)| job.unread_bytes()))
            .chain([self.hooks.budget(), &self.loads, &self.token_edits].map(|budget| budget.used()));
        let is_busy = |plugin: &&Plugin| plugin.has_queue() || plugin.is_starting();
        Occupancy {
            clients: self.clients.len(),
            calls: self.calls.len(),
            routes: self.routes.iter().count(),
            generations: self.generations.iter().count(),
            plugins: self.supervisors.len() + self.plugins.iter().filter(is_busy).count(),
            jobs: self.jobs.entries(),
            schedules: self.timetable.len(),
            children: self.children.len(),
            store_requests: self.store_requests.len(),
            others: self.hooks.entries() + self.tokens.waiting() + self.trials.len() + self.clients.indexed(),
            client_bytes: self.clients.buffered(),
            longest_queue_bytes: queues.max().unwrap_or(0),
        }
    }
}

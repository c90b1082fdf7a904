//! What the router says of itself.

use hotplate_protocol::host::{Description, JobInfo, Owned, PluginInfo, Status};

use super::events::describe_own_events;
use super::host_commands::describe_all;
use super::router::Router;
use crate::base::GenerationId;
use crate::boundary::{Concern, Occupancy, Tally};
use crate::tables::generations::Stage;
use crate::tables::jobs::Phase;
use crate::tables::plugins::Plugin;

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
        Status {
            host_id: identity.id.clone(),
            version: identity.version.to_owned(),
            pid: identity.pid,
            uptime_ms: self.now.0.as_millis().try_into().unwrap_or(u64::MAX),
            private: identity.private,
            workspace: identity.caller.directory_str().to_owned(),
            data_dir: identity.data_dir.clone(),
            config_problem: self.problem(Concern::Configuration).map(Into::into),
            problems: others.map(|(_, problem)| problem.clone()).collect(),
            log_lines_dropped: self.log_lines_dropped,
            listeners: identity.listeners.clone(),
            clients: self.clients.connected(),
            plugins: self.plugins.list(),
            draining: self.list_draining(),
            jobs: self.list_jobs(),
            calls_in_flight: self.calls.len(),
            children: self.children.len(),
            seq: self.ring.latest(),
            disconnects: self.clients.disconnects(),
        }
    }

    fn list_draining(&self) -> Vec<PluginInfo> {
        let draining =
            self.generations.iter().filter(|(_, generation)| generation.stage() == Stage::Draining);
        let mut infos: Vec<_> = draining.map(|(_, generation)| generation.info().clone()).collect();
        infos.sort_by(|a, b| (&a.name, a.generation).cmp(&(&b.name, b.generation)));
        infos
    }

    fn list_jobs(&self) -> Vec<JobInfo> {
        let number = |phase| match phase {
            Phase::Running { generation, .. } => Some(self.generations.get(generation)?.info().generation),
            _ => None,
        };
        let infos = self.jobs.iter().map(|(name, job)| JobInfo {
            plugin: name.plugin.to_string(),
            kind: name.kind.clone(),
            key: name.key.clone(),
            generation: number(job.phase()),
        });
        infos.collect()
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
            children: self.children.len(),
            store_requests: self.store_requests.len(),
            others: self.hooks.entries() + self.tokens.waiting() + self.trials.len() + self.clients.indexed(),
            client_bytes: self.clients.buffered(),
            longest_queue_bytes: queues.max().unwrap_or(0),
        }
    }
}

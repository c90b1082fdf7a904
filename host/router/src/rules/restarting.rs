//! A restart, as the running host sees it: from the request to the handover, or to the reason why there is none.

use std::path::PathBuf;

use hotplate_protocol::host::ReloadPlugin;
use hotplate_protocol::link::Schedule;
use hotplate_protocol::restart::HostProcess;
use hotplate_protocol::{Command, Error, ErrorCode};

use super::draining::host_is_draining;
use super::router::{Router, host_is_stopping};
use crate::base::{CallId, PeerId, millis, to_json};
use crate::boundary::peer::{self, Handover, Request, RunningJob};
use crate::boundary::{Effect, JobName, RestartNews, RestartStep};
use crate::tables::calls::{Origin, Sequel};
use crate::tables::succession::{Migration, Restart};

impl Router {
    pub(super) fn begin_restart(&mut self, call: CallId, executable: Option<PathBuf>) -> Result<(), Error> {
        if self.is_stopping() {
            return Err(host_is_stopping());
        } else if self.succession.draining_since.is_some() {
            return Err(host_is_draining());
        } else if self.succession.restart.is_some() || !self.succession.is_head() {
            return Err(Error::new(ErrorCode::Conflict, "the host is restarting already"));
        }
        self.succession.restart =
            Some(Restart { call, successor: None, migration: None, ready: None, is_abandoned: false });
        self.effects.push(Effect::Restart(RestartStep::Start(executable)));
        Ok(())
    }

    pub(super) fn restart_reported(&mut self, news: RestartNews<'_>) {
        match news {
            RestartNews::MustMigrate => self.await_migration(),
            RestartNews::Failed(cause) => self.restart_failed(&cause),
            RestartNews::Loaded(running) => self.wake_like(running),
            RestartNews::Ready(withdrawn) => self.offer_to_take_over(withdrawn),
            RestartNews::NoNewcomers => {
                self.succession
                    .retirement_mut()
                    .into_iter()
                    .for_each(|retirement| retirement.may_have_newcomers = false);
                self.watch_retirement();
            }
        }
    }

    pub(super) fn successor_is_ready(&mut self, from: PeerId, process: HostProcess, withdrawn: Vec<String>) {
        if let Some(restart) =
            self.succession.restart.as_mut().filter(|restart| restart.successor == Some(from))
        {
            restart.ready = Some((process, withdrawn));
            self.watch_restart();
        }
    }

    pub(super) fn watch_restart(&mut self) {
        let is_stopping = self.is_stopping();
        let Some(restart) = self.succession.restart.as_mut().filter(|restart| !restart.is_abandoned) else {
            return;
        };
        // After a migration this host could not go on.
        let is_wanted = self.calls.get(restart.call).is_some() || restart.migration == Some(Migration::Begun);
        if is_stopping || !is_wanted {
            restart.is_abandoned = true;
            self.effects.push(Effect::Restart(RestartStep::Abandon));
        // A call that is with the loader would not be answered afterwards.
        } else if restart.ready.is_some() && self.loads.used() == 0 {
            self.hand_over();
        } else {
            self.watch_migration();
        }
    }

    fn restart_failed(&mut self, cause: &Error) {
        let Some(Restart { call, successor, migration, .. }) = self.succession.restart.take() else { return };
        tracing::error!("the restart has failed: {cause}");
        successor.into_iter().for_each(|peer| self.lose_peer(peer));
        self.finish_call(call, Err(cause));
        if migration.is_none() || self.is_stopping() {
            return;
        }
        // They have been told to finish, which only a new generation undoes.
        for name in self.plugins.list().into_iter().map(|plugin| plugin.name) {
            let (call, caller) =
                (self.open_call(Origin::Host, ReloadPlugin::NAME.into(), None), self.identity.caller.clone());
            let asked = self.route_call(call, &caller, &to_json(&ReloadPlugin { name }), false);
            asked.unwrap_or_else(|error| self.finish_call(call, Err(&error)));
        }
        self.release_from_migration();
        self.pump_feeds();
    }

    fn jobs_on(&self, host: Option<PeerId>) -> Vec<RunningJob> {
        let jobs = self.jobs.iter().filter(|(_, job)| job.host() == host);
        jobs.map(|(name, job)| RunningJob {
            name: name.clone(),
            is_shared: job.is_shared(),
            starter: job.starter().cloned(),
            generation: self.generation_number(job),
            age_ms: millis(job.run().age(self.now)),
        })
        .collect()
    }

    fn handover(&mut self) -> Handover {
        let replaced = self.peers.replaced().map(|(peer, report)| (report.clone(), self.jobs_on(Some(peer))));
        let hosts = replaced.chain([(self.own_report(), self.jobs_on(None))]).collect();
        let loaded = self.plugins.iter_mut().filter(|plugin| plugin.manifest().is_some());
        let plugins =
            loaded.map(|plugin| (plugin.info().clone(), plugin.feed().map(|feed| feed.cursor()))).collect();
        let due = |(name, schedule, time_left, _): (&JobName, &Schedule, Option<_>, _)| {
            Some((name.plugin.clone(), schedule.clone(), millis(time_left?)))
        };
        let schedules = self.timetable.timed(self.now).filter_map(due).collect();
        Handover { hosts, plugins, schedules, cursors: self.peers.cursors().clone() }
    }

    /// Makes the new host the head, in one step.
    fn hand_over(&mut self) {
        let is_linked =
            |restart: &mut Restart| restart.successor.is_some_and(|peer| self.peers.get(peer).is_some());
        let Some(Restart { call, successor: Some(head), ready: Some((process, withdrawn)), .. }) =
            self.succession.restart.take_if(is_linked)
        else {
            return;
        };
        let handover = self.handover();
        let Some(link) = self.peers.get_mut(head) else { return };
        link.set_following(false);
        for (plugin, memory) in &self.memories {
            let (revision, rows) = memory.contents();
            link.request(
                peer::NOTICE,
                &Request::Memories { plugin: plugin.clone(), revision },
                &to_json(&rows),
            );
        }
        link.request(peer::NOTICE, &Request::Handover(handover), b"");
        tracing::info!(pid = process.pid, version = process.version, "a new host has taken over");
        self.effects.push(Effect::Restart(RestartStep::HandedOver));
        self.forward(call, head, &Request::Flush, b"", Sequel::Restarted(process));
        self.retire(head, withdrawn);
    }
}

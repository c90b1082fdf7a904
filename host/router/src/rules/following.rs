//! Jobs from outside: listing, following and cancelling them.

use hotplate_protocol::access::grant;
use hotplate_protocol::job::{FollowPluginJob, JobAddress, JobState, JobSummary};
use hotplate_protocol::link::{self, Kind, Message};
use hotplate_protocol::restart::RestartHost;
use hotplate_protocol::{Caller, Command, Error, ErrorCode};

use super::router::Router;
use crate::base::{CallId, GenerationId, JobId, check_payload, millis};
use crate::boundary::peer::Request;
use crate::boundary::{Audience, JobName};
use crate::tables::calls::{CallState, Origin};
use crate::tables::generations::Generation;
use crate::tables::job_run::{Force, Interest, Run};
use crate::tables::jobs::{Job, Phase};

fn is_within_reach(job: &Job, caller: &Caller) -> bool {
    job.starter().is_some_and(|starter| caller.may_enter(starter.caller.directory()))
}

fn grant_for(job: &Job, is_through_its_plugin: bool) -> Option<&str> {
    match &job.starter()?.audience {
        Audience::Private => (!is_through_its_plugin).then_some(grant::ADMIN),
        Audience::Holders(grant) => grant.as_deref(),
    }
}

impl Router {
    pub(super) fn summarise_jobs(&self, caller: &Caller) -> Vec<JobSummary> {
        let is_open = |(_, job): &(&JobName, &Job)| {
            is_within_reach(job, caller) && grant_for(job, false).is_none_or(|grant| caller.has_grant(grant))
        };
        self.jobs.iter().filter(is_open).map(|(name, job)| self.summarise(name, job, caller)).collect()
    }

    fn summarise(&self, name: &JobName, job: &Job, asker: &Caller) -> JobSummary {
        let directory = job.starter().map_or("", |starter| starter.caller.directory_str()).to_owned();
        let mut summary =
            JobSummary::new(name.plugin.to_string(), name.kind.clone(), name.key.clone(), directory);
        let starter = job.starter().and_then(|starter| starter.caller.client());
        summary.own = job.run().followers().chain(starter).any(|client| asker.client() == Some(client));
        let manifest = match job.phase() {
            Phase::Running { generation, .. } => self.generations.get(generation).map(Generation::manifest),
            _ => self.plugins.get(&name.plugin).and_then(|plugin| plugin.manifest()),
        };
        if let Some(generation) = self.generation_number(job) {
            let kind = manifest.and_then(|manifest| manifest.jobs.iter().find(|kind| kind.name == name.kind));
            summary.state = JobState::Running;
            summary.generation = Some(generation);
            summary.age_ms = millis(job.run().age(self.now));
            summary.progress = kind.and_then(|kind| kind.progress.clone());
        }
        if job.run().is_cancelled() {
            summary.state = JobState::Cancelling;
        }
        summary
    }

    /// `None` while the job is waiting to start.
    pub(super) fn generation_number(&self, job: &Job) -> Option<u64> {
        match job.phase() {
            Phase::Running { generation, .. } => Some(self.generations.get(generation)?.info().generation),
            Phase::Elsewhere { generation, .. } => generation,
            Phase::Claiming | Phase::Waiting => None,
        }
    }

    /// A job beyond the caller's directories does not exist for it.
    pub(super) fn job_at(
        &self,
        address: &JobAddress,
        origin: &Origin,
        caller: &Caller,
    ) -> Result<JobName, Error> {
        let JobAddress { kind, key, plugin } = address;
        let mut found = self.jobs.iter().filter(|(name, job)| {
            (name.kind == *kind && name.key == *key && is_within_reach(job, caller))
                && plugin.as_ref().is_none_or(|plugin| *name.plugin == *plugin)
        });
        let Some((name, job)) = found.next() else {
            return Err(Error::new(
                ErrorCode::NotFound,
                format_args!("{kind:.200} {key:.200} is not running"),
            )
            .with_reason(hotplate_protocol::reason::NOT_RUNNING));
        };
        if let Some((other, _)) = found.next() {
            let problem =
                format!("both `{}` and `{}` are running {name}; name the plugin", name.plugin, other.plugin);
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        let is_its_own = self.maker_of(origin).is_some_and(|maker| *maker == name.plugin);
        let grant = grant_for(job, is_its_own);
        grant.map_or(Ok(()), |grant| caller.require(grant, format_args!("the job {name}")))?;
        Ok(name.clone())
    }

    /// Makes a call last as long as the run of a job.
    pub(super) fn watch_job(&mut self, call: CallId, name: &JobName, interest: Interest) {
        let Some(job) = self.jobs.get_mut(name) else { return };
        job.run_mut().watch(call, interest);
        self.calls.set_state(call, CallState::Watching(Box::new(name.clone())), self.now, None);
        if interest != Interest::End {
            let recent: Vec<Vec<u8>> = job.run().recent().map(Into::into).collect();
            recent.iter().for_each(|value| self.tell_follower(call, value, 1));
        }
    }

    pub(super) fn job_progressed(&mut self, from: GenerationId, id: JobId, message: &Message<'_>) {
        let fits = check_payload(message.body, self.limits().frame).is_ok();
        let Some((job, generation)) = self.jobs.running(from, id).zip(self.generations.get_mut(from)) else {
            return;
        };
        if let Some(credit) = job.run_mut().consume(message.size()) {
            generation.outbox().push(|out| link::write(out, Kind::Credit, id.into(), &credit, b""));
        }
        if fits {
            job.run_mut().remember(message.body);
            let watchers = job.run().watchers().to_vec();
            for &(call, interest) in &watchers {
                if interest != Interest::End {
                    self.tell_follower(call, message.body, watchers.len());
                }
            }
        }
    }

    /// A client that falls as far behind is cut off, by the rule for all its output. Followers within a plugin share that
    /// allowance, since one client can have many of them.
    pub(super) fn tell_follower(&mut self, call: CallId, value: &[u8], followers: usize) {
        let Some(size) = self.pass_progress_on(call, value) else {
            self.report_progress(call, value);
            return;
        };
        if self.calls.owe_progress(call, size) > (self.limits().client_output / followers).max(link::WINDOW) {
            let problem =
                "the job goes on, but this call fell too far behind its progress (limits.client_output)";
            self.finish_call(call, Err(&Error::new(ErrorCode::Overloaded, problem)));
        }
    }

    pub(super) fn tell_watchers(&mut self, run: &Run, outcome: Result<&[u8], &Error>) {
        let fitting = outcome
            .map_err(Error::clone)
            .and_then(|result| check_payload(result, self.limits().frame).map(|()| result));
        for &(call, interest) in run.watchers() {
            let outcome = match interest {
                Interest::End => Ok(&b"null"[..]),
                Interest::ProgressAndCompletion if run.is_cancelled() && outcome.is_ok() => {
                    Err(Error::new(ErrorCode::Cancelled, "the job was cancelled"))
                }
                _ => fitting.clone(),
            };
            self.finish_after_events(call, outcome.map(<[u8]>::to_vec));
        }
    }

    /// Other calls outlast their connection, but these would do nothing more than wait, perhaps for ever.
    /// Nobody would learn how a restart has fared, so that is given up too.
    pub(super) fn end_watches(&mut self, own: &[CallId]) {
        if own.is_empty() {
            return;
        }
        let mut ended = Vec::new();
        for (id, call) in self.calls.iter() {
            let is_following = *call.command == *FollowPluginJob::NAME;
            let is_own = own.contains(&id)
                || (is_following && call.parent.is_some_and(|parent| own.contains(&parent)));
            match call.state {
                _ if !is_own => {}
                CallState::Forwarded(peer, _) if !is_following => ended.push((id, Some(peer))),
                CallState::Forwarded(..) | CallState::Watching(_) => ended.push((id, None)),
                CallState::Host if *call.command == *RestartHost::NAME => ended.push((id, None)),
                _ => {}
            }
        }
        ended.sort_unstable();
        for (call, peer) in ended {
            match peer {
                Some(peer) => self.notify(peer, &Request::Unwatch(call.into()), b""),
                None => self.abort_call(call, &Error::new(ErrorCode::Cancelled, "the connection has closed")),
            }
        }
    }

    pub(super) fn cancel_job(&mut self, name: &JobName) {
        if self.jobs.get_mut(name).is_some_and(|job| job.run_mut().cancel(self.now)) {
            self.signal_job(name, Kind::Cancel);
        }
    }

    /// Does nothing to a job that is not running.
    pub(super) fn signal_job(&mut self, name: &JobName, kind: Kind) {
        if let Some(Phase::Running { generation, id }) = self.jobs.get(name).map(Job::phase)
            && let Some(generation) = self.generations.get_mut(generation)
        {
            generation.outbox().signal(kind, id);
        }
    }

    /// Ends the jobs that have ignored a cancel.
    pub(super) fn enforce_cancels(&mut self) {
        let grace = self.limits().job_grace;
        for name in self.jobs.select(|_, job| job.run().is_cancelled()) {
            let Some(job) = self.jobs.get_mut(&name) else { continue };
            let Phase::Running { generation, .. } = job.phase() else { continue };
            match job.run_mut().take_force(self.now, grace) {
                Some(Force::Drop) => self.signal_job(&name, Kind::JobDrop),
                // What it does after a failure hangs as well.
                Some(Force::Kill) => self.generation_died(
                    generation,
                    &format!("was ended, because its job {name} ignored a cancel (limits.job_grace)"),
                ),
                None => {}
            }
        }
    }
}

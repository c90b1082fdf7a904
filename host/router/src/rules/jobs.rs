//! Jobs: where their mail goes, and which generation runs them.

use std::time::Duration;

use hotplate_protocol::link::{
    self, Delivery, JobFailure, JobHead, JobKind, JobOwner, Kind, LostJob, MailHead, Post,
};
use hotplate_protocol::{Error, ErrorCode};

use super::router::{HostPhase, Router};
use crate::base::{CallId, GenerationId, JobId, PluginRequest, to_json};
use crate::boundary::{JobName, StoreWork};
use crate::tables::calls::Origin;
use crate::tables::generations::Stage;
use crate::tables::job_run::Interest;
use crate::tables::jobs::{Audience, Letter, Phase, Sender};
use crate::tables::plugins::not_running;
use crate::tables::store_requests::StorePurpose;

/// Until a release succeeds, other hosts take the job to be running here.
const BETWEEN_RELEASES: Duration = Duration::from_secs(1);

/// The error for a sender whose job is not this host's to run.
fn why_not_here(name: &JobName, owner: Result<JobOwner, Error>) -> Error {
    match owner {
        Ok(JobOwner::OtherHost { address }) => {
            Error::new(ErrorCode::Conflict, format_args!("{name} is running on another host, at {address}"))
        }
        Ok(_) => Error::new(ErrorCode::NotFound, format_args!("{name} is not running"))
            .with_reason(hotplate_protocol::reason::NOT_RUNNING),
        Err(error) => error,
    }
}

impl Router {
    /// The full name of one of a generation's jobs, and its kind.
    fn job_name(
        &self,
        generation: GenerationId,
        (kind, key): (String, String),
    ) -> Result<(JobName, &JobKind), Error> {
        let declared = self.generations.get(generation).and_then(|generation| {
            Some((generation.plugin(), generation.manifest().jobs.iter().find(|job| job.name == kind)?))
        });
        let (plugin, job) = declared.ok_or_else(|| {
            Error::new(
                ErrorCode::Failed,
                format_args!("the job `{kind}` is not declared; add it with `Plugin::job`"),
            )
        })?;
        Ok((JobName { plugin: plugin.clone(), kind, key }, job))
    }

    /// A streaming job is open to whoever could have made the call that starts it. Any other was not written to be seen.
    fn audience_of(&self, kind: &JobKind, sender: GenerationId, parent: Option<u64>) -> Audience {
        let call = parent.and_then(|parent| self.calls.served(parent.into(), sender));
        let route = call.and_then(|call| self.routes.get(&call.command));
        let inherited = route.filter(|route| !route.is_internal && kind.progress.is_some());
        let grant = kind.grant.clone().map(Some).or_else(|| inherited.map(|route| route.grant.clone()));
        grant.map_or(Audience::Private, Audience::Holders)
    }

    pub(super) fn find_job(
        &mut self,
        asker: PluginRequest,
        kind_and_key: (String, String),
    ) -> Result<(), Error> {
        let (name, &JobKind { shared: is_shared, .. }) = self.job_name(asker.generation, kind_and_key)?;
        if self.jobs.get(&name).is_some_and(|job| job.phase() != Phase::Claiming) {
            self.answer(asker, Ok(&to_json(&JobOwner::ThisHost)));
        } else if is_shared {
            let charge = self.charge_request(asker, name.key.len())?;
            self.ask_store(StoreWork::FindOwner(name), StorePurpose::FindOwner(asker), Some(charge));
        } else {
            self.answer(asker, Ok(&to_json(&JobOwner::Nobody)));
        }
        Ok(())
    }

    /// With `follows`, the sender's call lasts as long as the run that it starts.
    pub(super) fn post(
        &mut self,
        sender: PluginRequest,
        post: Post,
        follows: bool,
        body: &[u8],
    ) -> Result<(), Error> {
        let Post { kind, key, delivery, answer: wants_answer, caller, parent } = post;
        let (name, kind) = self.job_name(sender.generation, (kind, key))?;
        let (is_shared, audience) = (kind.shared, self.audience_of(kind, sender.generation, parent));
        let is_new = match (self.jobs.get(&name), delivery) {
            (Some(_), Delivery::StartOnly) => {
                return Err(Error::new(ErrorCode::Conflict, format_args!("{name} is already running")));
            }
            (Some(job), _) if job.unread_bytes() >= self.limits().plugin_queue => {
                let problem = format!("{name} has too much unread mail (limits.plugin_queue)");
                return Err(Error::new(ErrorCode::Overloaded, problem));
            }
            (None, Delivery::DeliverOnly) if is_shared => {
                let charge = self.charge_request(sender, name.key.len())?;
                let call = self.open_call(Origin::plugin(sender), "mail".into(), None);
                self.ask_store(
                    StoreWork::FindOwner(name.clone()),
                    StorePurpose::Refuse(call, name),
                    Some(charge),
                );
                return Ok(());
            }
            (None, Delivery::DeliverOnly) => return Err(why_not_here(&name, Ok(JobOwner::Nobody))),
            (job, _) => job.is_none(),
        };
        let is_starting =
            self.generations.get(sender.generation).is_some_and(|sender| sender.stage() == Stage::Starting);
        let mut call = self.open_call(Origin::plugin(sender), "mail".into(), None);
        if follows {
            self.jobs.get_or_create(&name, is_shared);
            self.watch_job(call, &name, Interest::ProgressAndOutcome);
            call = self.ids.next();
        }
        let job = self.jobs.get_or_create(&name, is_shared);
        // An `on_start` that waits for an answer cannot have its mail held back until it has ended.
        if is_starting && wants_answer {
            job.confirm_letters();
        }
        job.add_letter(Letter {
            call,
            wants_answer,
            is_provisional: is_starting && !wants_answer,
            sender: Sender { caller, audience },
            body: body.to_vec(),
        });
        match job.phase() {
            Phase::Claiming if is_new => {
                self.ask_store(StoreWork::Claim(name.clone()), StorePurpose::Claim(name), None)
            }
            Phase::Claiming => {}
            _ if is_new => self.start_job(&name),
            _ => {
                self.send_mail(&name);
                if !wants_answer {
                    self.finish_call(call, Ok(b"null"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn refuse_mail(&mut self, call: CallId, name: &JobName, owner: Result<JobOwner, Error>) {
        self.finish_call(call, Err(&why_not_here(name, owner)));
    }

    pub(super) fn claimed(&mut self, name: &JobName, owner: Result<JobOwner, Error>) {
        match self.jobs.get_mut(name) {
            Some(job) if owner == Ok(JobOwner::ThisHost) => {
                job.claimed();
                self.start_job(name);
            }
            _ => self.end_job(name, &why_not_here(name, owner)),
        }
    }

    /// Sends a running job the mail that it has not had.
    fn send_mail(&mut self, name: &JobName) {
        if let Some(job) = self.jobs.get_mut(name)
            && let Phase::Running { generation, id } = job.phase()
            && let Some(generation) = self.generations.get_mut(generation)
        {
            job.send_letters(|letter| {
                let head = MailHead {
                    job: id.into(),
                    caller: letter.sender.caller.clone(),
                    answer: letter.wants_answer,
                };
                generation
                    .outbox()
                    .push(|out| link::write(out, Kind::Mail, letter.call.into(), &head, &letter.body));
            });
        }
    }

    /// Where a job of a plugin starts, or `None` if it must wait. A plugin that has been removed still finishes its mail,
    /// in the last generation that it had, until its grace is over.
    fn home_for_jobs(&self, name: &str) -> Result<Option<GenerationId>, Error> {
        let plugin = self.plugins.get(name).ok_or_else(|| not_running(name, None))?;
        if plugin.is_starting() {
            return Ok(None);
        }
        let last = plugin.manifest().is_none().then(|| self.generations.draining(name).pop()).flatten();
        let last = last.filter(|&last| !self.is_past_grace(last));
        last.map_or_else(|| plugin.taker(), |last| Ok(Some(last)))
    }

    /// Runs a job that holds its key and is not running, or ends it if it has no mail or no home.
    pub(super) fn start_job(&mut self, name: &JobName) {
        let is_called_off = self.is_stopping() || self.timetable.get(name).is_none();
        let job = self.jobs.get(name).filter(|job| !(job.is_scheduled() && is_called_off));
        let Some(first) = job.and_then(|job| job.unread().front()) else {
            return self.end_job(name, &not_running(&name.plugin, None));
        };
        let home = match self.home_for_jobs(&name.plugin) {
            Ok(home) => home.and_then(|home| Some((home, self.generations.get_mut(home)?))),
            Err(error) => return self.end_job(name, &error),
        };
        match home {
            Some((home, generation))
                if generation.manifest().jobs.iter().any(|kind| kind.name == name.kind) =>
            {
                let id: JobId = self.ids.next();
                let head = JobHead {
                    kind: name.kind.clone(),
                    key: name.key.clone(),
                    caller: first.sender.caller.clone(),
                };
                generation.outbox().push(|out| link::write(out, Kind::JobStart, id.into(), &head, b""));
                generation.begin_job();
                self.jobs.begin_run(name, home, id, self.now);
                self.send_mail(name);
                if self.jobs.get(name).is_some_and(|job| job.run().is_cancelled()) {
                    self.signal_job(name, Kind::Cancel);
                }
            }
            Some(_) => {
                let problem = format!("the plugin `{}` no longer has a job `{}`", name.plugin, name.kind);
                return self.end_job(name, &Error::new(ErrorCode::Unavailable, problem));
            }
            // Their mail is acknowledged all the same, since a sender may be the very `on_start` that the job waits for.
            None if self.plugins.get(&name.plugin).is_some_and(|plugin| plugin.is_starting()) => {}
            None => return,
        }
        let letters = self.jobs.get(name).into_iter().flat_map(|job| job.unread());
        let queued: Vec<_> =
            letters.filter(|letter| !letter.wants_answer).map(|letter| letter.call).collect();
        queued.into_iter().for_each(|call| self.finish_call(call, Ok(b"null")));
    }

    /// Delivers or discards the mail of a plugin's starting generation, now that it has or has not taken over.
    pub(super) fn end_provisional_mail(&mut self, plugin: &str, took_over: bool) {
        for name in self.jobs.select(|name, _| *name.plugin == *plugin) {
            match self.jobs.get_mut(&name) {
                Some(job) if took_over => job.confirm_letters(),
                Some(job) => job.discard_provisional_letters(),
                None => {}
            }
            self.send_mail(&name);
        }
    }

    /// Starts, or fails, the jobs that were waiting for a generation of `plugin`.
    pub(super) fn start_waiting_jobs(&mut self, plugin: &str) {
        let waiting = self.jobs.select(|name, job| *name.plugin == *plugin && job.phase() == Phase::Waiting);
        waiting.iter().for_each(|name| self.start_job(name));
    }

    pub(super) fn mail_read(&mut self, generation: GenerationId, id: JobId) {
        if let Some(letter) = self.jobs.running(generation, id).and_then(|job| job.read_letter()) {
            self.assign_call(letter.call, generation);
        }
    }

    pub(super) fn job_returned(
        &mut self,
        generation: GenerationId,
        id: JobId,
        outcome: Result<&[u8], JobFailure>,
    ) {
        let Some((name, run, forfeited)) = self.jobs.end_run(generation, id) else { return };
        self.generations.get_mut(generation).into_iter().for_each(|generation| generation.end_job());
        if let Err(JobFailure { error, lost: true }) = &outcome {
            self.report_lost(&name, error, 0);
        }
        self.note_scheduled_run(&name, &run, outcome.as_ref().err().map(|failure| &failure.error));
        self.start_job(&name);
        let outcome = outcome.map(|result| if result.is_empty() { b"null" } else { result });
        self.tell_watchers(&run, outcome.as_deref().map_err(|failure| &failure.error));
        if let Some(letter) = forfeited {
            let unread = Error::new(ErrorCode::Failed, format_args!("{name} ended without reading its mail"));
            self.finish_call(letter.call, Err(&outcome.err().map_or(unread, |failure| failure.error)));
        }
        self.close_if_drained(generation);
    }

    /// Ends the jobs of a generation that has gone.
    pub(super) fn lose_jobs_of(&mut self, gone: GenerationId, error: &Error) {
        self.jobs.running_in(gone).iter().for_each(|name| self.end_job(name, error));
    }

    /// Frees a key, and fails the senders that are still waiting. If the job was running, or had mail whose senders
    /// believe it queued, its plugin is told that it was lost.
    fn end_job(&mut self, name: &JobName, error: &Error) {
        let Some(job) = self.jobs.remove(name) else { return };
        if job.holds_shared_key() {
            self.release_key(name.clone());
        }
        if matches!(job.phase(), Phase::Running { .. }) {
            self.note_scheduled_run(name, job.run(), Some(error));
        }
        let is_lost = matches!(job.phase(), Phase::Running { .. })
            || job
                .unread()
                .iter()
                .any(|letter| !letter.wants_answer && self.calls.get(letter.call).is_none());
        if is_lost && job.phase() != Phase::Claiming && !job.is_scheduled() {
            self.report_lost(name, error, job.unread().len());
        }
        let cancelled = Error::new(ErrorCode::Cancelled, error);
        self.tell_watchers(job.run(), Err(if job.run().is_cancelled() { &cancelled } else { error }));
        job.unread().iter().for_each(|letter| self.finish_call(letter.call, Err(error)));
    }

    fn report_lost(&mut self, name: &JobName, error: &Error, unread: usize) {
        let loss = LostJob::new(name.kind.clone(), name.key.clone(), error.message.clone(), unread);
        if let Some(plugin) = self.plugins.get_mut(&name.plugin) {
            plugin.add_losses([(loss, 0)]);
        }
        self.report_losses(&name.plugin);
    }

    fn release_key(&mut self, name: JobName) {
        self.ask_store(StoreWork::Release(name.clone()), StorePurpose::Release(name), None);
    }

    pub(super) fn release_failed(&mut self, name: JobName) {
        // A host that has gone owns nothing, whatever the store shows.
        if self.phase != HostPhase::Closed {
            if !self.jobs.has_unreleased() {
                self.next_release_retry = self.now + BETWEEN_RELEASES;
            }
            self.jobs.release_failed(name);
        }
    }

    pub(super) fn retry_releases(&mut self) {
        if self.jobs.has_unreleased() && self.now >= self.next_release_retry {
            self.next_release_retry = self.now + BETWEEN_RELEASES;
            self.jobs.take_unreleased().into_iter().for_each(|name| self.release_key(name));
        }
    }
}

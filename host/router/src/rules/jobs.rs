//! Jobs: where their mail goes, and which generation runs them.

use std::time::Duration;

use hotplate_protocol::link::{
    self, Delivery, JobFailure, JobHead, JobKind, JobOwner, Kind, LostJob, MailHead, Post,
};
use hotplate_protocol::{Error, ErrorCode};

use super::router::{HostPhase, Router};
use crate::base::{CallId, Charge, GenerationId, JobId, PluginRequest, to_json};
use crate::boundary::peer::{MOVED, Request};
use crate::boundary::{Audience, JobName, Neighbour, Posting, Sender, StoreWork};
use crate::tables::calls::{Origin, Sequel};
use crate::tables::generations::Stage;
use crate::tables::job_run::Interest;
use crate::tables::jobs::{Job, Letter, Phase};
use crate::tables::plugins::not_running;
use crate::tables::store_requests::StorePurpose;

/// Until a release succeeds, other hosts take the job to be running here.
const BETWEEN_RELEASES: Duration = Duration::from_secs(1);

/// The error for a sender whose job is not this host's to run.
pub(super) fn why_not_here(name: &JobName, owner: Result<Option<&Neighbour>, &Error>) -> Error {
    match owner {
        Ok(Some(Neighbour { address, .. })) => {
            Error::new(ErrorCode::Conflict, format_args!("{name} is running on another host, at {address}"))
        }
        Ok(None) => Error::new(ErrorCode::NotFound, format_args!("{name} is not running"))
            .with_reason(hotplate_protocol::reason::NOT_RUNNING),
        Err(error) => error.clone(),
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
        let charge = self.charge_request(asker, name.key.len())?;
        let call = self.open_call(Origin::plugin(asker), "a job's owner".into(), None);
        self.find_owner(call, name, is_shared, Some(charge));
        Ok(())
    }

    pub(super) fn find_owner(&mut self, call: CallId, job: JobName, is_shared: bool, charge: Option<Charge>) {
        if self.jobs.get(&job).is_some_and(Job::is_owned) {
            self.finish_call(call, Ok(&to_json(&JobOwner::ThisHost)));
        } else if let Some(head) = self.succession.head() {
            self.forward(call, head, &Request::FindJob { job, is_shared }, b"", Sequel::Outcome);
        } else if is_shared {
            self.ask_store(StoreWork::FindOwner(job), StorePurpose::FindOwner(call), charge);
        } else {
            self.owner_found(call, Ok(None));
        }
    }

    pub(super) fn owner_found(&mut self, call: CallId, owner: Result<Option<Neighbour>, Error>) {
        let place = |Neighbour { address, .. }| JobOwner::OtherHost { address };
        self.finish_call(call, owner.map(|owner| to_json(&owner.map_or(JobOwner::Nobody, place))).as_deref());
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
        let call = self.open_call(Origin::plugin(sender), "mail".into(), None);
        let posting = Posting::new(name, is_shared, Sender { caller, audience });
        let delivered = self
            .check_start_while_draining(&posting, parent.map(CallId::from))
            .and_then(|()| self.deliver(call, Posting { delivery, wants_answer, follows, ..posting }, body));
        delivered.unwrap_or_else(|error| self.finish_call(call, Err(&error)));
        Ok(())
    }

    /// Gives mail to its job, wherever that is, and starts the job if it may. Nobody need be waiting under `call`.
    pub(super) fn deliver(&mut self, mut call: CallId, posting: Posting, body: &[u8]) -> Result<(), Error> {
        let name = posting.job.clone();
        let origin = self.calls.get(call).map(|call| &call.origin);
        let sender = if let Some(&Origin::Plugin { request, .. }) = origin { Some(request) } else { None };
        let is_new = match (self.jobs.get(&name), posting.delivery) {
            (Some(_), Delivery::StartOnly) => {
                return Err(Error::new(ErrorCode::Conflict, format_args!("{name} is already running")));
            }
            (Some(job), _) if posting.is_left_over && job.host().is_some() => false,
            (Some(job), _) if let Some(host) = job.host() => {
                return self.pass_mail_on(call, host, posting, body);
            }
            (Some(job), _) if job.unread_bytes() >= self.limits().plugin_queue => {
                let problem = format!("{name} has too much unread mail (limits.plugin_queue)");
                return Err(Error::new(ErrorCode::Overloaded, problem));
            }
            (Some(_), _) => false,
            (None, _)
                if let Some(head) = self.succession.head().filter(|_| !self.is_from_neighbour(call)) =>
            {
                return self.pass_mail_on(call, head, posting, body);
            }
            // The store also answers only once it has released the key, so a neighbour that then claims it gets it.
            (None, Delivery::DeliverOnly) if posting.is_shared => {
                let charge = sender.map(|sender| self.charge_request(sender, name.key.len())).transpose()?;
                self.ask_store(StoreWork::FindOwner(name.clone()), StorePurpose::Refuse(call, name), charge);
                return Ok(());
            }
            (None, Delivery::DeliverOnly) => return Err(why_not_here(&name, Ok(None))),
            (None, _) => self.check_store_is_own().map(|()| true)?,
        };
        let Posting { is_shared, wants_answer, follows, .. } = posting;
        let sender = sender.and_then(|sender| self.generations.get(sender.generation));
        let is_starting = sender.is_some_and(|sender| sender.stage() == Stage::Starting);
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
            sender: posting.sender,
            body: body.to_vec(),
        });
        match job.phase() {
            _ if is_new => self.claim_or_start(&name),
            Phase::Claiming => {}
            _ => {
                self.send_mail(&name);
                if !wants_answer {
                    self.finish_call(call, Ok(b"null"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn claim_or_start(&mut self, name: &JobName) {
        if self.jobs.get(name).is_some_and(|job| job.phase() == Phase::Claiming) {
            self.ask_store(StoreWork::Claim(name.clone()), StorePurpose::Claim(name.clone()), None);
        } else {
            self.start_job(name);
        }
    }

    pub(super) fn refuse_mail(
        &mut self,
        call: CallId,
        name: &JobName,
        owner: Result<Option<Neighbour>, Error>,
    ) {
        let refusal = why_not_here(name, owner.as_ref().map(Option::as_ref));
        let refusal = if self.is_from_neighbour(call) { refusal.with_reason(MOVED) } else { refusal };
        self.finish_call(call, Err(&refusal));
    }

    pub(super) fn claimed(&mut self, name: &JobName, owner: Result<Option<Neighbour>, Error>) {
        match (self.jobs.get_mut(name), &owner) {
            (Some(job), Ok(None)) => {
                job.claimed();
                return self.start_job(name);
            }
            (_, Ok(Some(neighbour))) => self.send_requests_to(neighbour, name),
            _ => {}
        }
        self.end_job(name, &why_not_here(name, owner.as_ref().map(Option::as_ref)));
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
        if let Some(head) = self.succession.replaced_by() {
            return self.return_job(head, name);
        }
        // It is for the next host, and would otherwise keep this one for ever.
        if job.is_some_and(Job::only_carries_on)
            && self.succession.winding_down().is_some()
            && !self.is_stopping()
        {
            return;
        }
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
    pub(super) fn end_job(&mut self, name: &JobName, error: &Error) {
        let Some(job) = self.jobs.remove(name) else { return };
        if job.holds_shared_key() {
            self.release_key(name.clone());
        }
        if let Some(head) = self.succession.replaced_by() {
            self.notify(head, &Request::JobEnded(name.clone()), b"");
        }
        if matches!(job.phase(), Phase::Running { .. }) {
            self.note_scheduled_run(name, job.run(), Some(error));
        }
        let is_lost = matches!(job.phase(), Phase::Running { .. } | Phase::Elsewhere { .. })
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
        self.note_loss(&name.plugin, loss);
    }

    pub(super) fn note_loss(&mut self, plugin: &str, loss: LostJob) {
        if let Some(plugin) = self.plugins.get_mut(plugin) {
            plugin.add_losses([(loss, 0)]);
        }
        self.report_losses(plugin);
    }

    fn release_key(&mut self, name: JobName) {
        self.ask_store(StoreWork::Release(name.clone()), StorePurpose::Release(name), None);
    }

    pub(super) fn release_failed(&mut self, name: JobName) {
        // A host that has gone owns nothing, whatever the store shows.
        if self.phase < HostPhase::Closed {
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

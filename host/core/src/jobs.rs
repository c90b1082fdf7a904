//! Jobs: keyed background work whose mail follows it from one generation of a plugin to the next.

use std::collections::VecDeque;
use std::sync::Arc;

use hotplate_protocol::host::JobInfo;
use hotplate_protocol::link::{self, Delivery, JobHead, JobOwner, Kind, LostJob, MailHead};
use hotplate_protocol::{Caller, Error, ErrorCode};
use rustc_hash::FxHashMap;

use crate::plugins::Generation;
use crate::router::ENTRY_COST;
use crate::state::State;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobName {
    pub plugin: Arc<str>,
    pub kind: String,
    pub key: String,
}

impl std::fmt::Display for JobName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.kind, self.key)
    }
}

pub struct Letter {
    /// The sender's call, which ends when the letter is queued or, with `answer`, answered.
    pub call: u64,
    pub answer: bool,
    pub caller: Caller,
    pub body: Vec<u8>,
}

impl Letter {
    fn push_to(&self, generation: &mut Generation, job: u64) {
        let head = MailHead { job, caller: self.caller.clone(), answer: self.answer };
        generation.outbox.push(|out| link::write(out, Kind::Mail, self.call, &head, &self.body));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Asking the store for a shared key.
    Claiming,
    /// Its plugin is restarting.
    Waiting,
    Running {
        generation: u64,
        id: u64,
        has_read: bool,
    },
}

struct Job {
    phase: Phase,
    shared: bool,
    /// Kept until read, because a job that ends leaves the rest to its successor.
    unread: VecDeque<Letter>,
    unread_bytes: usize,
}

impl Job {
    fn take_letter(&mut self) -> Option<Letter> {
        let letter = self.unread.pop_front()?;
        self.unread_bytes -= letter.body.len() + ENTRY_COST;
        Some(letter)
    }
}

#[derive(Default)]
pub struct Jobs(FxHashMap<JobName, Job>);

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The error for a sender whose shared job is not this host's to run.
fn refusal(name: &JobName, owner: &JobOwner) -> Error {
    match owner {
        JobOwner::OtherHost { address } => {
            Error::new(ErrorCode::Conflict, format_args!("{name} is running on another host, at {address}"))
        }
        _ => Error::new(ErrorCode::NotFound, format_args!("{name} is not running")),
    }
}

impl State {
    pub fn post(
        &mut self,
        name: JobName,
        shared: bool,
        delivery: Delivery,
        letter: Letter,
    ) -> Result<(), Error> {
        let limit = self.limits().plugin_queue;
        let starting = match (self.jobs.0.get(&name), delivery) {
            (Some(_), Delivery::StartOnly) => {
                return Err(Error::new(ErrorCode::Conflict, format_args!("{name} is already running")));
            }
            (Some(job), _) if job.unread_bytes >= limit => {
                return Err(Error::new(
                    ErrorCode::Overloaded,
                    format_args!("{name} has too much unread mail (limits.plugin_queue)"),
                ));
            }
            (None, Delivery::DeliverOnly) => {
                self.find_job(name.clone(), shared, move |state, owner| {
                    state.finish_call(
                        letter.call,
                        Err(&owner.map_or_else(|error| error, |owner| refusal(&name, &owner))),
                    );
                });
                return Ok(());
            }
            (job, _) => job.is_none(),
        };
        let fresh = Job {
            phase: if shared { Phase::Claiming } else { Phase::Waiting },
            shared,
            unread: VecDeque::new(),
            unread_bytes: 0,
        };
        let job = self.jobs.0.entry(name.clone()).or_insert(fresh);
        if let Phase::Running { generation, id, .. } = job.phase
            && let Some(generation) = self.plugins.generations.get_mut(&generation)
        {
            letter.push_to(generation, id);
        }
        let accepted = (!letter.answer && !starting && job.phase != Phase::Claiming).then_some(letter.call);
        job.unread_bytes += letter.body.len() + ENTRY_COST;
        job.unread.push_back(letter);
        match (accepted, starting) {
            (Some(call), _) => self.finish_call(call, Ok(b"null")),
            (None, true) if shared => {
                self.storage.claim(name.clone(), move |state, owner| state.claimed(&name, owner))
            }
            (None, true) => self.launch(&name),
            (None, false) => {}
        }
        Ok(())
    }

    fn claimed(&mut self, name: &JobName, owner: Result<JobOwner, Error>) {
        match owner {
            Ok(JobOwner::ThisHost) => self.launch(name),
            Ok(owner) => self.end_job(name, &refusal(name, &owner)),
            Err(error) => self.end_job(name, &error),
        }
    }

    /// Starts a job whose key is held, in its plugin's current generation.
    fn launch(&mut self, name: &JobName) {
        let id = self.next_id();
        let Some(job) = self.jobs.0.get_mut(name) else { return };
        job.phase = Phase::Waiting;
        match (self.plugins.home_for_jobs(&name.plugin), job.unread.front()) {
            (Ok(None), _) => {}
            (Ok(Some(generation)), Some(first))
                if generation.manifest.jobs.iter().any(|kind| kind.name == name.kind) =>
            {
                let head =
                    JobHead { kind: name.kind.clone(), key: name.key.clone(), caller: first.caller.clone() };
                generation.outbox.push(|out| link::write(out, Kind::JobStart, id, &head, b""));
                job.unread.iter().for_each(|letter| letter.push_to(generation, id));
                generation.jobs.insert(id, name.clone());
                job.phase = Phase::Running { generation: generation.id, id, has_read: false };
                self.busy.notify_one();
            }
            (Ok(_), _) => {
                let problem = format!("the plugin `{}` no longer has a job `{}`", name.plugin, name.kind);
                return self.end_job(name, &Error::new(ErrorCode::Unavailable, problem));
            }
            (Err(error), _) => return self.end_job(name, &error),
        }
        let queued: Vec<u64> =
            job.unread.iter().filter(|letter| !letter.answer).map(|letter| letter.call).collect();
        queued.into_iter().for_each(|call| self.finish_call(call, Ok(b"null")));
    }

    /// Starts, or fails, the jobs that were waiting for `plugin` to restart.
    pub fn launch_waiting_jobs(&mut self, plugin: &str) {
        let waiting =
            self.jobs.0.iter().filter(|(name, job)| *name.plugin == *plugin && job.phase == Phase::Waiting);
        for name in waiting.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.launch(&name);
        }
    }

    /// Frees a key, and fails the senders of what was never read.
    fn end_job(&mut self, name: &JobName, error: &Error) {
        let Some(job) = self.jobs.0.remove(name) else { return };
        if job.shared && job.phase != Phase::Claiming {
            self.storage.release(name.clone());
        }
        if job.phase == Phase::Waiting {
            tracing::warn!(
                plugin = &*name.plugin,
                "{} messages to {name} were not delivered: {error}",
                job.unread.len()
            );
        }
        job.unread.into_iter().for_each(|letter| self.finish_call(letter.call, Err(error)));
    }

    pub fn mail_read(&mut self, generation: u64, id: u64) {
        let name = self.plugins.generations.get(&generation).and_then(|generation| generation.jobs.get(&id));
        let Some(job) = name.and_then(|name| self.jobs.0.get_mut(name)) else { return };
        job.phase = Phase::Running { generation, id, has_read: true };
        if let Some(letter) = job.take_letter() {
            self.assign_call(letter.call, generation);
        }
    }

    pub fn job_returned(&mut self, generation: u64, id: u64) {
        let Some(name) =
            self.plugins.generations.get_mut(&generation).and_then(|generation| generation.jobs.remove(&id))
        else {
            return;
        };
        let Some(job) = self.jobs.0.get_mut(&name) else { return };
        let unread = Error::new(ErrorCode::Failed, format_args!("{name} ended without reading its mail"));
        // Otherwise that mail would start one successor after another.
        let forfeited = if matches!(job.phase, Phase::Running { has_read: false, .. }) {
            job.take_letter()
        } else {
            None
        };
        if job.unread.is_empty() {
            self.end_job(&name, &unread);
        } else {
            self.launch(&name);
        }
        if let Some(letter) = forfeited {
            self.finish_call(letter.call, Err(&unread));
        }
        self.close_if_drained(generation);
    }

    /// Ends a job whose generation has died.
    pub fn lose_job(&mut self, name: JobName, error: &Error) -> LostJob {
        let unread = self.jobs.0.get(&name).map_or(0, |job| job.unread.len());
        self.end_job(&name, error);
        LostJob::new(name.kind, name.key, error.message.clone(), unread)
    }

    pub fn find_job(
        &mut self,
        name: JobName,
        shared: bool,
        then: impl FnOnce(&mut Self, Result<JobOwner, Error>) + Send + 'static,
    ) {
        match self.jobs.0.get(&name) {
            Some(job) if job.phase != Phase::Claiming => then(self, Ok(JobOwner::ThisHost)),
            _ if shared => self.storage.find_owner(name, then),
            _ => then(self, Ok(JobOwner::Nobody)),
        }
    }

    pub fn list_jobs(&self) -> Vec<JobInfo> {
        let sorted: std::collections::BTreeMap<_, _> = self.jobs.0.iter().collect();
        let number = |phase| match phase {
            Phase::Running { generation, .. } => {
                self.plugins.generations.get(&generation).map(|generation| generation.info.generation)
            }
            _ => None,
        };
        let info = |(name, job): (&JobName, &Job)| JobInfo {
            plugin: name.plugin.to_string(),
            kind: name.kind.clone(),
            key: name.key.clone(),
            generation: number(job.phase),
        };
        sorted.into_iter().map(info).collect()
    }
}

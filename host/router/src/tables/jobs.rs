//! Jobs: keyed background work, whose mail follows it from one generation of a plugin to the next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::job_run::Run;
use crate::base::{CallId, ENTRY_COST, GenerationId, JobId, PeerId, Time};
use crate::boundary::peer::RunningJob;
use crate::boundary::{JobName, Sender};

pub struct Letter {
    /// The sender's call, which ends when the letter is queued or, with `wants_answer`, answered. If nobody waits for
    /// either, no call has this id.
    pub call: CallId,
    pub wants_answer: bool,
    /// It is from a generation that has not taken over yet, and is delivered only if that does.
    pub is_provisional: bool,
    pub sender: Sender,
    pub body: Vec<u8>,
}

impl Letter {
    fn cost(&self) -> usize {
        self.body.len() + ENTRY_COST
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// Asking the store for a shared key.
    Claiming,
    /// For a generation to run in.
    #[default]
    Waiting,
    Running {
        generation: GenerationId,
        id: JobId,
    },
    /// On a host that this one has replaced, in that host's generation of this number.
    Elsewhere {
        host: PeerId,
        generation: Option<u64>,
    },
}

#[derive(Default)]
pub struct Job {
    phase: Phase,
    is_shared: bool,
    /// The host starts it, for a schedule.
    is_scheduled: bool,
    /// A run of it has ended.
    has_run: bool,
    /// Kept until read, because a job that ends leaves the rest to its successor.
    unread: VecDeque<Letter>,
    unread_bytes: usize,
    /// How many of `unread` the running job has been sent.
    sent: usize,
    has_read: bool,
    /// Of the running job.
    starter: Option<Sender>,
    /// The one that is running, or else the next.
    run: Run,
}

impl Job {
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_scheduled(&self) -> bool {
        self.is_scheduled
    }

    pub fn mark_scheduled(&mut self) {
        self.is_scheduled = true;
    }

    pub fn starter(&self) -> Option<&Sender> {
        self.starter.as_ref().or(self.unread.front().map(|letter| &letter.sender))
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn run_mut(&mut self) -> &mut Run {
        &mut self.run
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn holds_shared_key(&self) -> bool {
        self.is_shared && matches!(self.phase, Phase::Waiting | Phase::Running { .. })
    }

    /// Whether it is known to be this line's, which a key that is being claimed for the first time is not.
    pub fn is_owned(&self) -> bool {
        self.phase != Phase::Claiming || self.has_run
    }

    /// Whether its next run would only carry on from the last, with nobody waiting for it.
    pub fn only_carries_on(&self) -> bool {
        (self.phase == Phase::Waiting && self.has_run && self.run.watchers().is_empty())
            && self.unread.iter().all(|letter| !letter.wants_answer)
    }

    pub fn host(&self) -> Option<PeerId> {
        if let Phase::Elsewhere { host, .. } = self.phase { Some(host) } else { None }
    }

    /// Its run on a replaced host has ended.
    pub fn come_home(&mut self) {
        self.phase = if self.is_shared { Phase::Claiming } else { Phase::Waiting };
        (self.has_run, self.starter, self.run) = (true, None, Run::default());
    }

    /// Oldest first.
    pub fn unread(&self) -> &VecDeque<Letter> {
        &self.unread
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    /// A shared key has been won.
    pub fn claimed(&mut self) {
        self.phase = Phase::Waiting;
    }

    pub fn add_letter(&mut self, letter: Letter) {
        self.unread_bytes += letter.cost();
        self.unread.push_back(letter);
    }

    /// Takes the letters that are waited for, and leaves the rest.
    pub fn take_requests(&mut self) -> VecDeque<Letter> {
        let (requests, rest) =
            std::mem::take(&mut self.unread).into_iter().partition(|letter| letter.wants_answer);
        self.unread = rest;
        self.unread_bytes = self.unread.iter().map(Letter::cost).sum();
        requests
    }

    /// Hands the running job each letter that it has not had, up to the first provisional one.
    pub fn send_letters(&mut self, mut send: impl FnMut(&Letter)) {
        while let Some(letter) = self.unread.get(self.sent).filter(|letter| !letter.is_provisional) {
            send(letter);
            self.sent += 1;
        }
    }

    /// Takes the oldest letter that the job has been sent.
    pub fn read_letter(&mut self) -> Option<Letter> {
        self.sent = self.sent.checked_sub(1)?;
        self.has_read = true;
        self.unread.pop_front().inspect(|letter| self.unread_bytes -= letter.cost())
    }

    pub fn confirm_letters(&mut self) {
        self.unread.iter_mut().for_each(|letter| letter.is_provisional = false);
    }

    pub fn discard_provisional_letters(&mut self) {
        self.unread.retain(|letter| !letter.is_provisional);
        self.unread_bytes = self.unread.iter().map(Letter::cost).sum();
    }
}

#[derive(Default)]
pub struct Jobs {
    by_name: BTreeMap<JobName, Job>,
    running: FxHashMap<JobId, JobName>,
    /// Shared keys that the store still shows as this host's, because releasing them failed.
    unreleased: BTreeSet<JobName>,
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn entries(&self) -> usize {
        self.by_name.len() + self.running.len() + self.unreleased.len()
    }

    pub fn get(&self, name: &JobName) -> Option<&Job> {
        self.by_name.get(name)
    }

    pub fn get_mut(&mut self, name: &JobName) -> Option<&mut Job> {
        self.by_name.get_mut(name)
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&JobName, &Job)> {
        self.by_name.iter()
    }

    pub fn select(&self, is_wanted: impl Fn(&JobName, &Job) -> bool) -> Vec<JobName> {
        self.iter().filter(|(name, job)| is_wanted(name, job)).map(|(name, _)| name.clone()).collect()
    }

    pub fn running_in(&self, home: GenerationId) -> Vec<JobName> {
        self.select(|_, job| matches!(job.phase, Phase::Running { generation, .. } if generation == home))
    }

    pub fn get_or_create(&mut self, name: &JobName, is_shared: bool) -> &mut Job {
        let phase = if is_shared { Phase::Claiming } else { Phase::Waiting };
        let fresh = || Job { phase, is_shared, ..Default::default() };
        self.by_name.entry(name.clone()).or_insert_with(fresh)
    }

    pub fn add_elsewhere(&mut self, host: PeerId, job: RunningJob, now: Time) {
        let RunningJob { name, is_shared, starter, generation, age_ms } = job;
        let (phase, run) =
            (Phase::Elsewhere { host, generation }, Run::of_age(Duration::from_millis(age_ms), now));
        self.by_name.insert(name, Job { phase, is_shared, starter, run, ..Default::default() });
    }

    pub fn begin_run(&mut self, name: &JobName, generation: GenerationId, id: JobId, now: Time) {
        if let Some(job) = self.by_name.get_mut(name) {
            (job.phase, job.sent, job.has_read) = (Phase::Running { generation, id }, 0, false);
            job.starter = job.starter().cloned();
            job.run.begin(now);
            self.running.insert(id, name.clone());
        }
    }

    /// The job that `generation` is running as `id`.
    pub fn running(&mut self, generation: GenerationId, id: JobId) -> Option<&mut Job> {
        self.by_name
            .get_mut(self.running.get(&id)?)
            .filter(|job| job.phase == Phase::Running { generation, id })
    }

    /// The job keeps its key and its mail. If it read nothing it forfeits the letter that started it, which would
    /// otherwise start one successor after another.
    pub fn end_run(&mut self, generation: GenerationId, id: JobId) -> Option<(JobName, Run, Option<Letter>)> {
        let job = self.running(generation, id)?;
        let forfeited = if job.has_read { None } else { job.read_letter() };
        (job.phase, job.sent, job.starter, job.has_run) = (Phase::Waiting, 0, None, true);
        let run = std::mem::take(&mut job.run);
        Some((self.running.remove(&id)?, run, forfeited))
    }

    pub fn remove(&mut self, name: &JobName) -> Option<Job> {
        let job = self.by_name.remove(name)?;
        if let Phase::Running { id, .. } = job.phase {
            self.running.remove(&id);
        }
        Some(job)
    }

    pub fn release_failed(&mut self, name: JobName) {
        self.unreleased.insert(name);
    }

    pub fn has_unreleased(&self) -> bool {
        !self.unreleased.is_empty()
    }

    /// The keys to release again. One that a job holds once more is that job's to release, and one that is being
    /// claimed must wait for how that ends.
    pub fn take_unreleased(&mut self) -> Vec<JobName> {
        self.unreleased.retain(|name| !self.by_name.get(name).is_some_and(Job::holds_shared_key));
        self.unreleased.extract_if(.., |name| !self.by_name.contains_key(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use hotplate_protocol::Caller;

    use super::*;
    use crate::boundary::Audience;

    fn name(key: &str) -> JobName {
        JobName { plugin: "ci".into(), kind: "build".into(), key: key.into() }
    }

    fn letter(call: u64, is_provisional: bool) -> Letter {
        let sender = Sender { caller: Caller::new(None, "/".into(), false), audience: Audience::Private };
        Letter { call: call.into(), wants_answer: false, is_provisional, sender, body: Vec::new() }
    }

    fn sent(job: &mut Job) -> Vec<u64> {
        let mut calls = Vec::new();
        job.send_letters(|letter| calls.push(letter.call.into()));
        calls
    }

    #[test]
    fn mail_keeps_its_order_behind_a_provisional_letter_and_across_runs() {
        let (mut jobs, name, generation) = (Jobs::default(), name("a"), 1.into());
        (1..=3).for_each(|call| jobs.get_or_create(&name, false).add_letter(letter(call, call == 2)));
        jobs.begin_run(&name, generation, 7.into(), Time::default());
        assert!(jobs.running(2.into(), 7.into()).is_none());
        assert_eq!(sent(jobs.running(generation, 7.into()).unwrap()), [1]);
        let (_, _, forfeited) = jobs.end_run(generation, 7.into()).unwrap();
        assert_eq!(forfeited.unwrap().call, 1.into());
        jobs.begin_run(&name, generation, 8.into(), Time::default());
        let job = jobs.get_mut(&name).unwrap();
        job.discard_provisional_letters();
        assert_eq!((sent(job), job.unread_bytes()), (vec![3], ENTRY_COST));
    }

    #[test]
    fn a_failed_release_is_repeated_only_while_no_job_has_the_key() {
        let mut jobs = Jobs::default();
        ["free", "claiming", "held"].into_iter().for_each(|key| jobs.release_failed(name(key)));
        jobs.get_or_create(&name("claiming"), true);
        jobs.get_or_create(&name("held"), true).claimed();
        assert_eq!(jobs.take_unreleased(), [name("free")]);
        ["claiming", "held"].into_iter().for_each(|key| _ = jobs.remove(&name(key)));
        assert_eq!(jobs.take_unreleased(), [name("claiming")]);
    }
}

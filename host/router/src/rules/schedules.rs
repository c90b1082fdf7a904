//! Starting the jobs of `Plugin::every` and `Plugin::cron`. A key has one job, so runs never overlap.
//!
//! In the store, under a name that no plugin can have, `turn/PLUGIN/NAME` says when a host last took a run of a schedule
//! that is shared or catches up, and `last/PLUGIN/NAME` how the last run ended.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::link::{Batch, Kind, Manifest, Page, Scan, When, Write};
use hotplate_protocol::schedule::{Advanced, RunOutcome, RunPluginSchedule, ScheduleInfo, ScheduledRun};
use hotplate_protocol::{Error, ErrorCode, decode, did_you_mean, json};
use serde::{Deserialize, Serialize};

use super::router::{HostPhase, Router};
use crate::base::{CallId, GenerationId, Occasion, Time, millis, to_json};
use crate::boundary::peer::Request;
use crate::boundary::{Audience, JobName, Operation, Posting, Sender, StoreWork, Turn};
use crate::tables::job_run::{Interest, Run};
use crate::tables::jobs::Letter;
use crate::tables::store_requests::StorePurpose;

/// The wall clock may jump, as when the machine wakes, and nothing says so.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const LONGEST_ERROR: usize = 1000;
const LAST: &str = "last/";

#[derive(Serialize, Deserialize)]
struct StoredRun {
    format: u32,
    #[serde(flatten)]
    run: ScheduledRun,
}

fn key_of(prefix: &str, name: &JobName) -> String {
    format!("{prefix}{}/{}", name.plugin, name.key)
}

impl Router {
    /// A host that lasts for one command line keeps none, or it would double the runs of the host that stays.
    fn keeps_schedules(&self) -> bool {
        (self.phase == HostPhase::Serving && !self.identity.private)
            && (self.succession.is_head()
                && self.succession.draining_since.is_none()
                && !self.succession.is_frozen())
    }

    pub(super) fn next_look_at_schedules(&self) -> Option<Time> {
        let time = self.timetable.until_next(self.now).filter(|_| self.keeps_schedules())?;
        Some(self.now + time.min(LONGEST_SLEEP))
    }

    /// For a plugin that has just taken over.
    pub(super) fn load_schedules(&mut self, plugin: &Arc<str>, manifest: &Manifest) {
        self.timetable.replace(plugin, &manifest.schedules, self.now);
        self.timetable.note_commands(|watcher, glob| {
            let mut fresh =
                self.routes.iter().filter(|route| route.plugin == *plugin || *watcher == **plugin);
            fresh.any(|route| !route.is_vacant() && glob.matches(&route.command))
        });
    }

    pub(super) fn skip_ahead(&mut self, time: Duration) {
        self.timetable.skip(time);
        let awake =
            self.generations.select(|generation| !generation.sleep().is_some_and(|it| it.is_asleep()));
        awake.into_iter().for_each(|id| self.tell_of_skipped_time(id));
        self.start_due_jobs();
    }

    pub(super) fn tell_of_skipped_time(&mut self, id: GenerationId) {
        let skipped = millis(self.timetable.skipped());
        if let Some(generation) = self.generations.get_mut(id).filter(|_| skipped > 0) {
            generation.outbox().signal(Kind::Clock, skipped);
        }
    }

    fn has_scheduled_work(&self) -> bool {
        self.jobs.iter().any(|(_, job)| job.is_scheduled()) || self.store_requests.has_turns()
    }

    /// Moves a test's clock on by `time`, or to the next scheduled run. It stands still while one is under way.
    pub fn advance_clock(&mut self, now: Time, time: Duration) -> Advanced {
        self.now = now;
        let step = match self.timetable.until_next(self.now) {
            _ if self.has_scheduled_work() => Duration::ZERO,
            // Rounded up, since the answer counts whole milliseconds.
            next => next.map_or(time, |next| Duration::from_millis(millis(next) + 1).min(time)),
        };
        self.skip_ahead(step);
        Advanced { left_ms: millis(time - step), finished: step == time && !self.has_scheduled_work() }
    }

    fn ask_schedules_store(&mut self, operation: Operation, purpose: StorePurpose) {
        self.ask_store(StoreWork::Keys { plugin: "/schedules".into(), operation }, purpose, None);
    }

    pub(super) fn start_due_jobs(&mut self) {
        if !self.keeps_schedules() {
            return;
        }
        for (name, occasion) in self.timetable.take_due(self.now) {
            if !self.timetable.get(&name).is_some_and(|schedule| schedule.shared || schedule.catch_up) {
                self.start_when_free(&name, None);
                continue;
            }
            let now = self.timetable.wall_clock(self.now);
            let since = match occasion {
                Occasion::Due(since) | Occasion::MaybeMissed(since) => since,
                Occasion::Changed => now,
            };
            let take =
                Operation::TakeTurn { key: key_of("turn/", &name), since: millis(since), now: millis(now) };
            self.ask_schedules_store(take, StorePurpose::Turn(name, occasion));
        }
    }

    pub(super) fn turn_answered(
        &mut self,
        name: &JobName,
        occasion: Occasion,
        reply: Result<Vec<u8>, Error>,
    ) {
        let Some(schedule) = self.timetable.get(name) else { return };
        let turn = reply.and_then(|reply| decode::<Turn>(&reply));
        let runs = match (occasion, turn) {
            (Occasion::Due(_), _) if !schedule.shared => true,
            (_, Err(error)) => {
                tracing::error!(
                    plugin = &*name.plugin,
                    "the schedule `{}` may have missed a run: {error}",
                    name.key
                );
                false
            }
            (Occasion::Due(_), Ok(turn)) => turn != Turn::AlreadyTaken,
            (Occasion::MaybeMissed(_), Ok(turn)) => turn == Turn::Taken,
            (Occasion::Changed, _) => false,
        };
        if runs {
            self.start_when_free(name, None);
        }
    }

    /// A run that falls due during another waits for it, but only one does.
    fn start_when_free(&mut self, name: &JobName, watcher: Option<CallId>) {
        let is_new = self.jobs.get(name).is_none();
        let is_shared = self.timetable.get(name).is_some_and(|schedule| schedule.shared);
        let sender = Sender { caller: self.identity.caller.clone(), audience: Audience::Private };
        // This host had taken the turn when it was replaced.
        if let Some(head) = self.succession.replaced_by().filter(|_| is_new) {
            return self.notify(head, &Request::Post(Posting::new(name.clone(), is_shared, sender)), b"null");
        }
        let job = self.jobs.get_or_create(name, is_shared);
        job.mark_scheduled();
        if job.unread().is_empty() {
            let (call, body) = (self.ids.next(), b"null".to_vec());
            job.add_letter(Letter { call, wants_answer: false, is_provisional: false, sender, body });
        }
        if let Some(call) = watcher {
            self.watch_job(call, name, Interest::ProgressAndOutcome);
        }
        if is_new {
            self.claim_or_start(name);
        }
    }

    /// Does nothing for a job that is not a schedule's.
    pub(super) fn note_scheduled_run(&mut self, name: &JobName, run: &Run, error: Option<&Error>) {
        let Some(schedule) = self.timetable.get(name) else { return };
        // A period may be far too short for a write at each run, and starts again with the host anyway.
        let is_stored = schedule.shared || matches!(schedule.when, When::Cron(_));
        let ended = self.timetable.wall_clock(self.now);
        let run = ScheduledRun {
            started_at: millis(ended.saturating_sub(run.age(self.now))),
            ended_at: millis(ended),
            outcome: match error {
                None => RunOutcome::Completed,
                Some(_) if run.is_cancelled() => RunOutcome::Cancelled,
                Some(_) if self.is_stopping() => RunOutcome::Interrupted,
                Some(_) => RunOutcome::Failed,
            },
            error: error.map(|error| format!("{:.LONGEST_ERROR$}", error.message)),
        };
        self.timetable.note_run(name, run.clone());
        // Its words are the plugin's, and may hold a secret.
        let run = ScheduledRun { error: None, ..run };
        if is_stored && let Ok(value) = json::to_raw(&StoredRun { format: 1, run }) {
            let batch = Batch { writes: vec![Write::Put(key_of(LAST, name), value)], ..Batch::default() };
            self.ask_schedules_store(Operation::Commit(to_json(&batch)), StorePurpose::Nothing);
        }
    }

    pub(super) fn list_schedules(&mut self, call: CallId) {
        let scan = Operation::Scan(Scan { prefix: LAST.into(), ..Scan::default() });
        self.ask_schedules_store(scan, StorePurpose::ListSchedules(call));
    }

    pub(super) fn last_runs_read(&mut self, call: CallId, reply: Result<Vec<u8>, Error>) {
        let listed = reply.and_then(|reply| decode::<Page<StoredRun>>(&reply)).map(|page| {
            let now = self.timetable.wall_clock(self.now);
            let infos = self.timetable.timed(self.now).map(|(name, schedule, time_left, own_run)| {
                let key = key_of(LAST, name);
                let stored = page.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value.run);
                ScheduleInfo {
                    plugin: name.plugin.to_string(),
                    schedule: schedule.clone(),
                    next_at: time_left.map(|left| millis(now + left)),
                    running: self.jobs.get(name).is_some(),
                    last: stored.into_iter().chain(own_run).max_by_key(|run| run.ended_at).cloned(),
                }
            });
            to_json(&infos.collect::<Vec<_>>())
        });
        self.finish_call(call, listed.as_deref());
    }

    pub(super) fn run_schedule(&mut self, call: CallId, wanted: &RunPluginSchedule) -> Result<(), Error> {
        let mut names: Vec<_> = self.timetable.timed(self.now).map(|(name, ..)| name.clone()).collect();
        names.retain(|name| wanted.plugin.as_ref().is_none_or(|plugin| *name.plugin == *plugin));
        let conflict = |problem: String| Err(Error::new(ErrorCode::Conflict, problem));
        match names.iter().filter(|name| name.key == wanted.name).collect::<Vec<_>>()[..] {
            [] => {
                let hint = did_you_mean(&wanted.name, names.iter().map(|name| &*name.key));
                Err(Error::new(
                    ErrorCode::NotFound,
                    format_args!("there is no schedule `{:.200}`{hint}", wanted.name),
                ))
            }
            [name] if self.jobs.get(name).is_some() => {
                conflict(format!("the schedule `{}` is running", name.key))
            }
            [name] => {
                self.start_when_free(name, Some(call));
                Ok(())
            }
            [one, other, ..] => conflict(format!(
                "both `{}` and `{}` have a schedule `{}`; name the plugin",
                one.plugin, other.plugin, one.key
            )),
        }
    }
}

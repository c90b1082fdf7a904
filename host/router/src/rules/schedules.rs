//! Starting the jobs of `Plugin::every` and `Plugin::cron`. A key has one job, so runs never overlap.

use std::time::Duration;

use super::router::{HostPhase, Router};
use crate::base::Time;
use crate::boundary::JobName;
use crate::tables::jobs::{Audience, Letter, Sender};

/// The wall clock may jump, as when the machine wakes, and nothing says so.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

impl Router {
    /// A host that lasts for one command line keeps none, or it would double the runs of the host that stays.
    fn keeps_schedules(&self) -> bool {
        self.phase == HostPhase::Serving && !self.identity.private
    }

    pub fn until_next_scheduled(&self, now: Time) -> Option<Duration> {
        self.timetable.until_next(now).filter(|_| self.keeps_schedules())
    }

    pub fn has_scheduled_jobs(&self) -> bool {
        self.jobs.iter().any(|(_, job)| job.is_scheduled())
    }

    pub(super) fn next_look_at_schedules(&self) -> Option<Time> {
        self.until_next_scheduled(self.now).map(|time| self.now + time.min(LONGEST_SLEEP))
    }

    pub(super) fn skip_ahead(&mut self, time: Duration) {
        self.timetable.skip(time);
        self.start_due_jobs();
    }

    pub(super) fn start_due_jobs(&mut self) {
        if self.keeps_schedules() {
            self.timetable.take_due(self.now).iter().for_each(|name| self.start_when_free(name));
        }
    }

    /// A run that falls due during another waits for it, but only one does.
    fn start_when_free(&mut self, name: &JobName) {
        let is_new = self.jobs.get(name).is_none();
        let job = self.jobs.get_or_create(name, false);
        job.mark_scheduled();
        if job.unread().is_empty() {
            let sender = Sender { caller: self.identity.caller.clone(), audience: Audience::Private };
            let (call, body) = (self.ids.next(), b"null".to_vec());
            job.add_letter(Letter { call, wants_answer: false, is_provisional: false, sender, body });
        }
        if is_new {
            self.start_job(name);
        }
    }
}

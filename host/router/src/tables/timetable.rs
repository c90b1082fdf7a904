//! When each plugin's schedules are next due. They belong to the plugin, so a reload moves none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::link::{SCHEDULED, Schedule, When};
use hotplate_protocol::schedule::ScheduledRun;

use crate::base::{Cron, Glob, Occasion, TICK, Time, millis};
use crate::boundary::JobName;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);
/// Less than the second that two times of a cron pattern are at least apart.
const CLOCK_SKEW: Duration = Duration::from_millis(900);

fn cron_of(schedule: &Schedule) -> Option<Result<Cron, String>> {
    let When::Cron(pattern) = &schedule.when else { return None };
    Some(Cron::new(pattern, schedule.tz.as_deref()))
}

/// Why a schedule cannot be kept.
pub fn problem_with(schedule: &Schedule) -> Option<String> {
    match schedule.when {
        When::EveryMs(period) => (!(TICK..=LONGEST_PERIOD).contains(&Duration::from_millis(period)))
            .then(|| format!("its period must be from {} ms to a year", TICK.as_millis())),
        _ => cron_of(schedule)?.err(),
    }
}

/// One moment, by the clock that periods follow and by the one that cron does.
#[derive(Clone, Copy)]
struct Moment {
    steady: Duration,
    wall: Duration,
}

struct Entry {
    schedule: Schedule,
    /// When it was last due, or else first declared.
    last: Moment,
    /// By its own clock.
    due: Option<Duration>,
    pending: Option<Occasion>,
    last_run: Option<ScheduledRun>,
}

impl Entry {
    fn count_from(&mut self, last: Moment) {
        self.last = last;
        self.due = match self.schedule.when {
            When::EveryMs(period) => Some(last.steady + Duration::from_millis(period)),
            _ => cron_of(&self.schedule).and_then(|cron| cron.ok()?.next_after(last.wall)),
        };
    }

    fn time_left(&self, now: Moment) -> Option<Duration> {
        let clock = if matches!(self.schedule.when, When::Cron(_)) { now.wall } else { now.steady };
        Some(self.due?.saturating_sub(clock))
    }

    /// Times that have been missed count as one, and lateness does not add up.
    fn take_occasion(&mut self, now: Moment) -> Option<Occasion> {
        let Some(due) = self.due.filter(|_| self.time_left(now) == Some(Duration::ZERO)) else {
            return self.pending.take();
        };
        let (late, since) = match self.schedule.when {
            // A host's own runs come a little early or late, and one must not be taken to serve for the next.
            When::EveryMs(period) => (
                Duration::from_millis(millis(now.steady - due) % period.max(1)),
                now.wall.saturating_sub(Duration::from_millis(period / 10 * 9)),
            ),
            _ => (Duration::ZERO, due),
        };
        self.count_from(Moment { steady: now.steady - late, ..now });
        self.pending = None;
        Some(Occasion::Due(since))
    }
}

#[derive(Default)]
pub struct Timetable {
    /// By the job that each starts.
    entries: BTreeMap<JobName, Entry>,
    /// What the wall clock showed when the host's time was zero.
    wall_at_start: Duration,
    skipped: Duration,
    is_frozen: bool,
}

impl Timetable {
    /// In one that `is_frozen`, time passes only when it is skipped.
    pub fn new(is_frozen: bool) -> Self {
        Self { is_frozen, ..Self::default() }
    }

    fn moment(&self, now: Time) -> Moment {
        let steady = if self.is_frozen { self.skipped } else { now.0 + self.skipped };
        Moment { steady, wall: self.wall_at_start + steady }
    }

    /// The time since 1970.
    pub fn wall_clock(&self, now: Time) -> Duration {
        self.moment(now).wall
    }

    pub fn set_wall_clock(&mut self, now: Time, since_1970: Duration) {
        if !self.is_frozen || self.wall_at_start.is_zero() {
            self.wall_at_start = since_1970.saturating_sub(now.0);
        }
    }

    pub fn skip(&mut self, time: Duration) {
        self.skipped += time;
    }

    pub fn skipped(&self) -> Duration {
        self.skipped
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, name: &JobName) -> Option<&Schedule> {
        Some(&self.entries.get(name)?.schedule)
    }

    /// Those that go by a clock, each with the time left until its next run, and its last run on this host.
    pub fn timed(
        &self,
        now: Time,
    ) -> impl Iterator<Item = (&JobName, &Schedule, Option<Duration>, Option<&ScheduledRun>)> {
        let now = self.moment(now);
        let timed = self.entries.iter().filter(|(_, entry)| entry.schedule.is_timed());
        timed.map(move |(name, entry)| (name, &entry.schedule, entry.time_left(now), entry.last_run.as_ref()))
    }

    pub fn note_run(&mut self, name: &JobName, run: ScheduledRun) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.last_run = Some(run);
        }
    }

    /// Gives a plugin exactly these schedules. A changed period counts from the last run, and a changed pattern from now.
    pub fn replace(&mut self, plugin: &Arc<str>, schedules: &[Schedule], now: Time) {
        let now = self.moment(now);
        let mut earlier: BTreeMap<_, _> =
            self.entries.extract_if(.., |name, _| name.plugin == *plugin).collect();
        for schedule in schedules {
            let name = JobName { plugin: plugin.clone(), kind: SCHEDULED.into(), key: schedule.name.clone() };
            let entry = match earlier.remove(&name) {
                Some(entry) if entry.schedule == *schedule => entry,
                Some(mut entry) => {
                    entry.schedule = schedule.clone();
                    entry.pending = schedule.catch_up.then_some(Occasion::Changed);
                    entry.count_from(Moment { wall: now.wall, ..entry.last });
                    entry
                }
                None => {
                    let cron = cron_of(schedule).filter(|_| schedule.catch_up).and_then(Result::ok);
                    let pending =
                        cron.and_then(|cron| cron.latest_until(now.wall)).map(Occasion::MaybeMissed);
                    let mut entry =
                        Entry { schedule: schedule.clone(), last: now, due: None, pending, last_run: None };
                    entry.count_from(now);
                    entry
                }
            };
            self.entries.insert(name, entry);
        }
    }

    /// Takes over when another host would next have run a schedule, if this one has it unchanged.
    pub fn resume(&mut self, plugin: &Arc<str>, schedule: &Schedule, time_left: Duration, now: Time) {
        let (now, key) = (self.moment(now), schedule.name.clone());
        let entry = self.entries.get_mut(&JobName { plugin: plugin.clone(), kind: SCHEDULED.into(), key });
        let Some(entry) = entry.filter(|entry| entry.schedule == *schedule) else { return };
        match schedule.when {
            When::EveryMs(_) => entry.due = Some(now.steady + time_left),
            // The clocks differ a little, and the pattern's own time is wanted.
            _ => entry.count_from(Moment { wall: (now.wall + time_left).saturating_sub(CLOCK_SKEW), ..now }),
        }
    }

    /// Makes due each schedule that waits for a command, if `has_loaded` holds for its plugin and its glob.
    pub fn note_commands(&mut self, has_loaded: impl Fn(&str, &Glob) -> bool) {
        for (name, entry) in &mut self.entries {
            if let When::CommandLoaded(glob) = &entry.schedule.when
                && has_loaded(&name.plugin, &Glob::new(glob))
            {
                entry.due = Some(Duration::ZERO);
            }
        }
    }

    pub fn until_next(&self, now: Time) -> Option<Duration> {
        let now = self.moment(now);
        let time_left = |entry: &Entry| entry.pending.map(|_| Duration::ZERO).or(entry.time_left(now));
        self.entries.values().filter_map(time_left).min()
    }

    pub fn take_due(&mut self, now: Time) -> Vec<(JobName, Occasion)> {
        let now = self.moment(now);
        let due = self.entries.iter_mut().filter_map(|(name, entry)| Some((name, entry.take_occasion(now)?)));
        due.map(|(name, occasion)| (name.clone(), occasion)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(Duration::from_secs(seconds))
    }

    fn declare(timetable: &mut Timetable, when: When, seconds: u64) {
        timetable.replace(&"ci".into(), &[Schedule::new("check", when)], at(seconds));
    }

    #[test]
    fn a_reload_moves_nothing_and_missed_times_count_as_one() {
        let mut timetable = Timetable::default();
        [0, 9].into_iter().for_each(|seconds| declare(&mut timetable, When::EveryMs(10_000), seconds));
        assert_eq!(
            [9, 10, 10, 47, 49, 50].map(|seconds| timetable.take_due(at(seconds)).len()),
            [0, 1, 0, 1, 0, 1]
        );
        declare(&mut timetable, When::EveryMs(60_000), 55);
        assert_eq!(timetable.until_next(at(55)), Some(at(55).0));
    }

    #[test]
    fn cron_follows_the_wall_clock_and_runs_once_if_that_is_set_back() {
        let (mut timetable, hour) = (Timetable::default(), 3600);
        timetable.set_wall_clock(at(0), at(hour).0);
        declare(&mut timetable, When::Cron("0 3 * * *".into()), 0);
        assert_eq!(timetable.until_next(at(0)), Some(at(2 * hour).0));
        let runs = [(1, 3 * hour), (2, 2 * hour), (3, 3 * hour), (4, 27 * hour)].map(|(seconds, wall)| {
            timetable.set_wall_clock(at(seconds), at(wall).0);
            timetable.take_due(at(seconds)).len()
        });
        assert_eq!(runs, [1, 0, 0, 1]);
    }

    #[test]
    fn what_could_never_run_is_refused() {
        let problem = |when| problem_with(&Schedule::new("check", when));
        let patterns =
            ["", "every day", "0 0 30 2 *", "61 * * * *", "*/0 * * * *"].map(|text| When::Cron(text.into()));
        assert!(
            patterns
                .iter()
                .chain(&[0, u64::MAX].map(When::EveryMs))
                .all(|when| problem(when.clone()).is_some())
        );
        assert_eq!(
            ["@daily", "*/5 9-17 * * mon-FRI"].map(|text| problem(When::Cron(text.into()))),
            [None, None]
        );
    }
}

//! When each plugin's schedules are next due. They belong to the plugin, so a reload moves none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use croner::Cron;
use hotplate_protocol::link::{SCHEDULED, Schedule, When};

use crate::base::{TICK, Time};
use crate::boundary::JobName;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// The first time after `wall` that `pattern` names. Both count from 1970.
fn next_of(pattern: &str, wall: Duration) -> Result<Duration, String> {
    let cron: Cron =
        pattern.parse().map_err(|error| format!("{pattern:.100?} is not a cron pattern: {error}"))?;
    let after = i64::try_from(wall.as_secs()).ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    let next = after.and_then(|after| cron.find_next_occurrence(&after, false).ok());
    let seconds = next.and_then(|next| u64::try_from(next.timestamp()).ok());
    seconds.map(Duration::from_secs).ok_or_else(|| format!("the cron pattern {pattern:.100?} names no time"))
}

/// Why a schedule cannot be kept.
pub fn problem_with(when: &When) -> Option<String> {
    match when {
        When::Cron(pattern) => next_of(pattern, Duration::ZERO).err(),
        When::EveryMs(millis) => (!(TICK..=LONGEST_PERIOD).contains(&Duration::from_millis(*millis)))
            .then(|| format!("its period must be from {} ms to a year", TICK.as_millis())),
    }
}

/// One moment, by the clock that periods follow and by the one that cron does.
#[derive(Clone, Copy)]
struct Moment {
    steady: Duration,
    wall: Duration,
}

struct Entry {
    when: When,
    /// When it was last due, or else first declared.
    last: Moment,
    /// By its own clock.
    due: Duration,
}

impl Entry {
    fn new(when: When, last: Moment) -> Self {
        let due = match &when {
            When::EveryMs(millis) => last.steady + Duration::from_millis(*millis),
            When::Cron(pattern) => next_of(pattern, last.wall).unwrap_or(Duration::MAX),
        };
        Self { when, last, due }
    }

    fn time_left(&self, now: Moment) -> Duration {
        self.due.saturating_sub(if matches!(self.when, When::Cron(_)) { now.wall } else { now.steady })
    }

    /// Times that have been missed count as one, and lateness does not add up.
    fn advance(&mut self, now: Moment) {
        let late = match self.when {
            When::EveryMs(millis) => (now.steady - self.due).as_millis().checked_rem(millis.into()),
            When::Cron(_) => None,
        };
        let late = Duration::from_millis(late.and_then(|late| late.try_into().ok()).unwrap_or(0));
        *self = Self::new(self.when.clone(), Moment { steady: now.steady - late, ..now });
    }
}

#[derive(Default)]
pub struct Timetable {
    /// By the job that each starts.
    entries: BTreeMap<JobName, Entry>,
    /// What the wall clock showed when the host's time was zero.
    wall_at_start: Duration,
    skipped: Duration,
}

impl Timetable {
    fn moment(&self, now: Time) -> Moment {
        let steady = now.0 + self.skipped;
        Moment { steady, wall: self.wall_at_start + steady }
    }

    pub fn set_wall_clock(&mut self, now: Time, since_1970: Duration) {
        self.wall_at_start = since_1970.saturating_sub(now.0);
    }

    pub fn skip(&mut self, time: Duration) {
        self.skipped += time;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has(&self, name: &JobName) -> bool {
        self.entries.contains_key(name)
    }

    /// Gives a plugin exactly these schedules. A changed period counts from the last run, and a changed pattern from now.
    pub fn replace(&mut self, plugin: &Arc<str>, schedules: &[Schedule], now: Time) {
        let now = self.moment(now);
        let mut earlier: BTreeMap<_, _> =
            self.entries.extract_if(.., |name, _| name.plugin == *plugin).collect();
        for Schedule { name, when } in schedules {
            let name = JobName { plugin: plugin.clone(), kind: SCHEDULED.into(), key: name.clone() };
            let entry = match earlier.remove(&name) {
                Some(entry) if entry.when == *when => entry,
                entry => Entry::new(
                    when.clone(),
                    Moment { wall: now.wall, ..entry.map_or(now, |entry| entry.last) },
                ),
            };
            self.entries.insert(name, entry);
        }
    }

    pub fn until_next(&self, now: Time) -> Option<Duration> {
        let now = self.moment(now);
        self.entries.values().map(|entry| entry.time_left(now)).min()
    }

    pub fn take_due(&mut self, now: Time) -> Vec<JobName> {
        let (now, mut due) = (self.moment(now), Vec::new());
        for (name, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.time_left(now).is_zero()) {
            entry.advance(now);
            due.push(name.clone());
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(Duration::from_secs(seconds))
    }

    fn declare(timetable: &mut Timetable, when: When, seconds: u64) {
        timetable.replace(&"ci".into(), &[Schedule { name: "check".into(), when }], at(seconds));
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
        let patterns =
            ["", "every day", "0 0 30 2 *", "61 * * * *", "*/0 * * * *"].map(|text| When::Cron(text.into()));
        assert!(
            patterns.iter().chain(&[0, u64::MAX].map(When::EveryMs)).all(|when| problem_with(when).is_some())
        );
        assert_eq!(
            ["@daily", "*/5 9-17 * * mon-FRI"].map(|text| problem_with(&When::Cron(text.into()))),
            [None, None]
        );
    }
}

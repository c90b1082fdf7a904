//! The times that a cron pattern names in a time zone. All count from 1970.

use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};

pub struct Cron {
    pattern: croner::Cron,
    zone: TimeZone,
}

fn since_1970(time: &ZonedDateTime) -> Option<Duration> {
    time.timestamp().as_second().try_into().ok().map(Duration::from_secs)
}

impl Cron {
    pub fn new(pattern: &str, zone: Option<&str>) -> Result<Self, String> {
        // Whoever writes `30 2,14 * * *` wants two runs a day, also on the days when the clocks change.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let parsed = parser
            .parse(pattern)
            .map_err(|error| format!("{pattern:.100?} is not a cron pattern: {error}"))?;
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| {
            let unknown = |_| format!("{name:.100?} is not a time zone; name one as in \"Europe/Berlin\"");
            TimeZoneDatabase::bundled().get(name).map_err(unknown)
        })?;
        let cron = Self { pattern: parsed, zone };
        cron.next_after(Duration::ZERO)
            .ok_or_else(|| format!("the cron pattern {pattern:.100?} names no time"))?;
        Ok(cron)
    }

    fn local(&self, time: Duration) -> Option<ZonedDateTime> {
        Some(
            Timestamp::from_second(time.as_secs().try_into().ok()?)
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }

    pub fn next_after(&self, time: Duration) -> Option<Duration> {
        since_1970(&self.pattern.find_next_occurrence(&self.local(time)?, false).ok()?)
    }

    pub fn latest_until(&self, time: Duration) -> Option<Duration> {
        since_1970(&self.pattern.find_previous_occurrence(&self.local(time)?, true).ok()?)
    }
}

#[test]
fn a_fixed_time_runs_once_on_the_days_when_the_clocks_change() {
    let runs = |pattern: &str, from: &str| {
        let cron = Cron::new(pattern, Some("europe/berlin")).unwrap();
        let start = Duration::from_secs(from.parse::<Timestamp>().unwrap().as_second() as u64);
        let times = std::iter::successors(cron.next_after(start), |&last| cron.next_after(last)).take(3);
        let shown = times.map(|time| {
            assert_eq!(cron.latest_until(time + Duration::from_secs(1)), Some(time));
            cron.local(time).unwrap().to_string()[8..25].replace(":00+", "+")
        });
        shown.collect::<Vec<_>>().join(" ")
    };
    let (spring, autumn) = ("2027-03-27T23:45Z", "2027-10-30T23:45Z");
    assert_eq!(runs("30 2 * * *", spring), "28T03:00+02:00 29T02:30+02:00 30T02:30+02:00");
    assert_eq!(runs("30 2,14 * * *", autumn), "31T02:30+02:00 31T14:30+01:00 01T02:30+01:00");
    assert_eq!(runs("30 * * * *", spring), "28T01:30+01:00 28T03:30+02:00 28T04:30+02:00");
    assert_eq!(runs("30 * * * *", autumn), "31T02:30+02:00 31T02:30+01:00 31T03:30+01:00");
}

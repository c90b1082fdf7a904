//! `schedule list` and `schedule run`.

use std::time::Duration;

use anyhow::Result;
use hotplate_client::schedule::{ListPluginSchedules, RunPluginSchedule, Schedule, ScheduleInfo, When};
use hotplate_subcommand::output::{or_dash, word};
use hotplate_subcommand::{Global, output};

use crate::args::ScheduleVerb;
use crate::session;

pub async fn run(global: &Global, verb: ScheduleVerb) -> Result<()> {
    let client = session::running_host(global).await?;
    if let ScheduleVerb::Run { name, plugin } = verb {
        let request = RunPluginSchedule { name, plugin: plugin.map(|name| name.replace('-', "_")) };
        client.call(&request).await?;
        output::note(format_args!("the schedule `{}` has run", request.name));
        return Ok(());
    }
    let schedules = client.call(&ListPluginSchedules {}).await?;
    if global.json {
        return output::json(&schedules);
    }
    if schedules.is_empty() {
        output::note("no plugin has a schedule");
        return Ok(());
    }
    Ok(output::headed_table(
        ["SCHEDULE", "PLUGIN", "WHEN", "NEXT", "LAST", "OUTCOME"],
        schedules.into_iter().map(row),
    )?)
}

fn row(ScheduleInfo { plugin, schedule, next_at, running, last }: ScheduleInfo) -> [String; 6] {
    let Schedule { name, when, tz, catch_up, shared } = schedule;
    let mut when = match when {
        When::EveryMs(period) => {
            format!("every {}", humantime::format_duration(Duration::from_millis(period)))
        }
        When::Cron(pattern) => format!("{pattern} {}", tz.as_deref().unwrap_or("UTC")),
        When::CommandLoaded(glob) => glob,
    };
    when.extend([catch_up.then_some(", catches up"), shared.then_some(", shared")].into_iter().flatten());
    let next = if running { Some("running now".to_owned()) } else { next_at.map(output::time) };
    let outcome = last.as_ref().map(|last| match &last.error {
        Some(error) => format!("{}: {error:.100}", word(&last.outcome)),
        None => word(&last.outcome),
    });
    [
        name,
        plugin,
        when,
        or_dash(next),
        or_dash(last.map(|last| output::time(last.started_at))),
        or_dash(outcome),
    ]
}

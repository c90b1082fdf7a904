//! `every` and `cron`.

use std::time::Duration;

use hotplate_sdk::prelude::*;
use hotplate_testing::Host;

const HOUR: Duration = Duration::from_secs(3600);

async fn tick(context: Context) -> Result<()> {
    context.publish("ran", context.state::<u8>()?).await
}

fn build(plugin: Plugin, number: u8) -> Plugin {
    plugin.state(number).event::<u8>("ran")
}

/// The builds in which runs have been made.
fn runs(host: &Host) -> Value {
    host.events().into_iter().filter(|event| event.name == "ran").map(|event| event.payload).collect()
}

#[test]
fn reloads_and_crashes_neither_double_nor_drop_a_run() -> Result<()> {
    let host = Host::start([])?;
    for number in 1..=8 {
        host.load_with("ci", move |plugin| {
            // One that is declared ahead of it does not take its place.
            let plugin = if number > 4 { plugin.every(100 * HOUR, async |_| Ok(())) } else { plugin };
            build(plugin, number).every(HOUR, tick)
        })?;
        if number == 5 {
            host.crash("ci")?;
        }
        host.advance(HOUR.mul_f64(0.4))?;
    }
    assert_eq!(runs(&host), json!([3, 5, 8]));
    host.load_with("ci", |plugin| build(plugin, 9))?;
    host.advance(5 * HOUR)?;
    assert_eq!(runs(&host), json!([]));
    Ok(())
}

#[test]
fn a_run_waits_for_the_one_before_even_in_old_code_and_is_in_the_newest() -> Result<()> {
    async fn slow(context: Context) -> Result<()> {
        let mut gates = context.subscribe(&["gate"]).await?;
        tick(context).await?;
        gates.next().await.map(drop)
    }
    let host = Host::start([])?;
    let load = |number| {
        host.load_with("ci", move |plugin| build(plugin, number).every(Duration::from_millis(50), slow))
    };
    load(1)?;
    assert_eq!(host.event("ran").payload, 1);
    load(2)?;
    // Long enough for several to fall due. Were it too short, the test would only prove less.
    std::thread::sleep(Duration::from_millis(300));
    load(3)?;
    assert_eq!(runs(&host), json!([]));
    assert_eq!(host.call("ListPluginJobs", ())?[0]["key"], "slow");
    host.publish("gate", None, ())?;
    assert_eq!(host.event("ran").payload, 3);
    Ok(())
}

#[test]
fn a_run_that_fails_stops_no_later_one_and_is_not_taken_for_a_job_of_the_plugins() -> Result<()> {
    let host = Host::start([])?;
    host.load_with("ci", |plugin| {
        let failing = async |context| tick(context).await.map(|()| panic!("no network"));
        build(plugin, 1)
            .every(HOUR, failing)
            .on_job_failed(async |context, _| context.publish("ran", &0).await)
    })?;
    host.advance(2 * HOUR)?;
    assert_eq!(runs(&host), json!([1, 1]));
    Ok(())
}

#[test]
fn cron_runs_at_the_times_that_it_names() -> Result<()> {
    let host = Host::start([])?;
    // Half a day from now, so that the time that the test itself takes cannot bring in a further run.
    let hour = (std::time::UNIX_EPOCH.elapsed()?.as_secs() / 3600 + 12) % 24;
    host.load_with("ci", move |plugin| build(plugin, 1).cron(&format!("30 {hour} * * MON-FRI"), tick))?;
    host.advance(14 * 24 * HOUR)?;
    assert_eq!(runs(&host), json!(vec![1; 10]));
    Ok(())
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused_by_name() -> Result<()> {
    let host = Host::start([])?;
    let problem = host.load_with("ci", |plugin| plugin.cron("every day", tick)).unwrap_err().to_string();
    assert!(problem.starts_with(r#"the schedule `tick`: "every day" is not a cron pattern"#), "{problem}");
    let problem = host.load_with("ci", |plugin| plugin.every(Duration::ZERO, tick)).unwrap_err();
    assert_eq!(problem.to_string(), "the schedule `tick`: its period must be from 50 ms to a year");
    Ok(())
}

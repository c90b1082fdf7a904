//! What a task costs.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hotplate_client::task::SendMessage;
use tokio::sync::Semaphore;

use crate::home::{Home, own_build};
use crate::samples::{median, rounds, shown, spread};
use crate::stage::{Stage, new_task};

pub const AT_ONCE: usize = 16;
const EACH: usize = 100;
const QUEUED: usize = 256;
const MESSAGE_BYTES: usize = 16_000;

/// From the command's start to its exit, in milliseconds: the median of five.
pub fn run_without_a_host(home: &Home) -> Result<f64> {
    let run = || {
        let (mut command, started) = (home.hotplate(&["run", "--runner", "shell", "true"])?, Instant::now());
        ensure!(command.output()?.status.success(), "`hotplate run` failed");
        Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    // This one makes the store.
    run()?;
    Ok(median((0..5).map(|_| run()).collect::<Result<_>>()?))
}

/// Each of its `AT_ONCE` senders waits for its answer, on a connection that it may share.
pub async fn tasks_per_second(build: &Path, connections: usize) -> Result<f64> {
    let stage = Stage::start(Home::with_build(build.to_owned())?).await?;
    let (mut endings, places, task) =
        (stage.endings().await?, Semaphore::new(AT_ONCE), new_task("shell", "true"));
    let clients = try_join_all((0..connections).map(|_| stage.deaf_client())).await?;
    let started = Instant::now();
    let start_some = async |sender: usize| {
        let client = &clients[sender % connections];
        for _ in 0..EACH {
            places.acquire().await?.forget();
            client.call(&task).await?;
        }
        anyhow::Ok(())
    };
    let free_places = async {
        for _ in 0..AT_ONCE * EACH {
            endings.next_completed().await?;
            places.add_permits(1);
        }
        Ok(())
    };
    tokio::try_join!(try_join_all((0..AT_ONCE).map(start_some)), free_places)?;
    Ok((AT_ONCE * EACH) as f64 / started.elapsed().as_secs_f64())
}

fn xargs_per_second() -> Result<f64> {
    let (mut xargs, started) = (Command::new("xargs"), Instant::now());
    let mut xargs =
        xargs.args([&format!("-P{AT_ONCE}"), "-n1", "/bin/sh", "-c"]).stdin(Stdio::piped()).spawn()?;
    xargs
        .stdin
        .take()
        .context("xargs has no input")?
        .write_all("true\n".repeat(AT_ONCE * EACH).as_bytes())?;
    ensure!(xargs.wait()?.success(), "xargs failed");
    Ok((AT_ONCE * EACH) as f64 / started.elapsed().as_secs_f64())
}

/// What the store writes to queue messages behind a turn and then run them, against their size.
pub async fn bytes_written_for_a_queue(build: &Path) -> Result<f64> {
    let stage = Stage::start(Home::with_build(build.to_owned())?).await?;
    let (mut endings, client) = (stage.endings().await?, stage.deaf_client().await?);
    let first = new_task("shell", "until [ -e go ]; do sleep 0.05; done");
    let task_id = Some(client.call(&first).await?.task_id);
    let before = stage.host.bytes_written_by("store");
    for number in 0..QUEUED {
        let words: String =
            (0..MESSAGE_BYTES).map(|index| format!(" word{}", (number + index * index) % 997)).collect();
        let text = Some(format!("{:.MESSAGE_BYTES$}", format!(":{words}")));
        client.call(&SendMessage { task_id: task_id.clone(), text, ..SendMessage::default() }).await?;
    }
    std::fs::write(stage.home.path("go"), "")?;
    for _ in 0..=QUEUED {
        endings.next_completed().await?;
    }
    Ok((stage.host.bytes_written_by("store") - before) as f64 / (QUEUED * MESSAGE_BYTES) as f64)
}

pub async fn measure() -> Result<()> {
    let (build, mut samples) = (own_build()?, Vec::new());
    for _ in 0..rounds()? {
        samples.push([
            tasks_per_second(&build, 1).await?,
            tasks_per_second(&build, AT_ONCE).await?,
            xargs_per_second()?,
        ]);
    }
    println!("| Connections | Tasks/s | xargs | Median ratio | Range |\n|---|---|---|---|---|");
    for (at, connections) in [1, AT_ONCE].into_iter().enumerate() {
        let middle = |at: usize| shown(median(samples.iter().map(|sample| sample[at]).collect()));
        let ratio = spread(samples.iter().map(|sample| sample[at] / sample[2]).collect());
        println!("| {connections} | {} | {} | {ratio} |", middle(at), middle(2));
    }
    let written = shown(bytes_written_for_a_queue(&build).await?);
    println!("\nQueueing and running {QUEUED} messages of 16 kB wrote {written} times their size.\n");
    Ok(())
}

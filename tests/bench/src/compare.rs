//! This build's figures beside an earlier one's. They take turns within each round, and at going first.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::home::{Home, own_build};
use crate::load::{self, text};
use crate::peers::{Peer, frame_in};
use crate::samples::{median, rounds, shown, spread};
use crate::speed::start_and_memory;
use crate::tasks;

const MEASURES: [&str; 7] = [
    "Round trip, µs",
    "Calls/s",
    "Deliveries/s",
    "Round trip with a `directory`, µs",
    "Calls/s with a `directory`",
    "Start, ms",
    "Private memory, MB",
];

fn one_round(peer: Peer, build: &Path) -> Result<[f64; 7]> {
    let home = Home::with_build(build.to_owned())?;
    let directory = home.path("").canonicalize()?;
    let (mut server, started) = peer.start_in(home)?;
    let (start, memory) = start_and_memory(&server, started)?;
    load::calls_per_second(&server)?;
    let (round_trip, calls) = (load::round_trip(&server)?, load::calls_per_second(&server)?);
    let deliveries = load::deliveries_per_second(&server)?;
    server.dialect.echo = frame_in(directory.to_str(), "Echo", json!({ "text": text() }));
    Ok([
        round_trip,
        calls,
        deliveries,
        load::round_trip(&server)?,
        load::calls_per_second(&server)?,
        start,
        memory,
    ])
}

async fn of_tasks(build: &Path) -> Result<[f64; 2]> {
    let home = Home::with_build(build.to_owned())?;
    Ok([tasks::run_without_a_host(&home)?, tasks::tasks_per_second(build, tasks::AT_ONCE).await?])
}

async fn print_rows<const N: usize>(
    measures: [&str; N],
    subject: &str,
    one_round: impl AsyncFn(&Path) -> Result<[f64; N]>,
) -> Result<()> {
    let earlier =
        std::env::var_os("BASELINE_BUILD").context("set BASELINE to the revision to compare with")?;
    let (earlier, own, mut pairs) = (PathBuf::from(earlier), own_build()?, Vec::new());
    for round in 0..rounds()? {
        let [first, second] = if round.is_multiple_of(2) { [&earlier, &own] } else { [&own, &earlier] };
        let (first, second) = (one_round(first).await?, one_round(second).await?);
        pairs.push(if round.is_multiple_of(2) { (first, second) } else { (second, first) });
    }
    for (index, measure) in measures.into_iter().enumerate() {
        let (before, after): (Vec<_>, Vec<_>) =
            pairs.iter().map(|(before, after)| (before[index], after[index])).unzip();
        let ratio = spread(before.iter().zip(&after).map(|(before, after)| after / before).collect());
        println!(
            "| {measure} | {subject} | {} | {} | {ratio} |",
            shown(median(before)),
            shown(median(after))
        );
    }
    Ok(())
}

pub async fn measure() -> Result<()> {
    println!("| Measure | Of | Before | After | Median ratio | Range |\n|---|---|---|---|---|---|");
    print_rows(["`hotplate run` with no host, ms", "Tasks/s"], "shell tasks", of_tasks).await?;
    for peer in [Peer::Worker, Peer::InProcess] {
        print_rows(MEASURES, peer.name(), async |build| one_round(peer, build)).await?;
    }
    println!();
    Ok(())
}

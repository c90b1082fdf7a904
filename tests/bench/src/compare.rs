//! This build's call path beside an earlier one's. They take turns within each round, and at going first.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::home::{Home, artifact};
use crate::load::{self, text};
use crate::peers::{Peer, frame_in};
use crate::samples::{median, rounds, shown, spread};
use crate::speed::start_and_memory;

const MEASURES: [&str; 7] = [
    "Round trip, µs",
    "Calls/s",
    "Deliveries/s",
    "Round trip with a `directory`, µs",
    "Calls/s with a `directory`",
    "Start, ms",
    "Idle memory, MB",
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

pub fn measure() -> Result<()> {
    let earlier =
        std::env::var_os("BASELINE_BUILD").context("set BASELINE to the revision to compare with")?;
    let (earlier, own) = (PathBuf::from(earlier), artifact("hotplate")?.with_file_name(""));
    println!("| Measure | Plugin | Before | After | Median ratio | Range |\n|---|---|---|---|---|---|");
    for peer in [Peer::Worker, Peer::InProcess] {
        let pair = |round: usize| -> Result<_> {
            let [first, second] = if round.is_multiple_of(2) { [&earlier, &own] } else { [&own, &earlier] };
            let (first, second) = (one_round(peer, first)?, one_round(peer, second)?);
            Ok(if round.is_multiple_of(2) { (first, second) } else { (second, first) })
        };
        let pairs = (0..rounds()?).map(pair).collect::<Result<Vec<_>>>()?;
        for (index, measure) in MEASURES.into_iter().enumerate() {
            let (before, after): (Vec<_>, Vec<_>) =
                pairs.iter().map(|(before, after)| (before[index], after[index])).unzip();
            let ratio = spread(before.iter().zip(&after).map(|(before, after)| after / before).collect());
            println!(
                "| {measure} | {} | {} | {} | {ratio} |",
                peer.name(),
                shown(median(before)),
                shown(median(after))
            );
        }
    }
    println!();
    Ok(())
}

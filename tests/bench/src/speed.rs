//! Hotplate beside its peers. They take turns within each round, so that a slow spell of the machine hits them all.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::load::{self, Line};
use crate::peers::{Peer, Server};
use crate::processes::pin;
use crate::samples::{median, rounds, shown, spread};

const MEASURES: [&str; 8] = [
    "Round trip, µs",
    "on one core",
    "client apart",
    "server apart",
    "Calls/s",
    "Deliveries/s",
    "Start, ms",
    "Private memory, MB",
];
/// The cores of the server and of its workers for those three round trips. The client has core 0.
const PLACEMENTS: [(&str, &str); 3] = [("0", "0"), ("1", "1"), ("1", "0")];
/// Which measure of which of ours, against which peer.
const RATIOS: [(usize, Peer, Peer); 12] = [
    (0, Peer::Worker, Peer::Node),
    (1, Peer::Worker, Peer::Node),
    (2, Peer::Worker, Peer::Node),
    (3, Peer::Worker, Peer::Node),
    (0, Peer::InProcess, Peer::Redis),
    (4, Peer::Worker, Peer::Redis),
    (4, Peer::InProcess, Peer::Redis),
    (5, Peer::Worker, Peer::Redis),
    (6, Peer::Worker, Peer::Redis),
    (6, Peer::InProcess, Peer::Redis),
    (7, Peer::Worker, Peer::Redis),
    (7, Peer::InProcess, Peer::Redis),
];

/// To its first answer in milliseconds, and a second later in megabytes.
pub fn start_and_memory(server: &Server, started: Instant) -> Result<(f64, f64)> {
    Line::open(server, &server.dialect.greet)?.round_trip(&server.dialect.echo)?;
    let start = started.elapsed().as_secs_f64() * 1e3;
    std::thread::sleep(Duration::from_secs(1));
    Ok((start, server.process.private_memory()))
}

fn placed_round_trip(server: &Server, (own, workers): (&str, &str)) -> Result<f64> {
    server.process.pin(own, workers)?;
    let every_core = format!("0-{}", std::thread::available_parallelism()?.get() - 1);
    pin(std::process::id(), "0")?;
    let time = load::round_trip(server);
    pin(std::process::id(), &every_core).and(time)
}

fn one_round(peer: Peer) -> Result<[f64; 8]> {
    let (server, started) = peer.start()?;
    let (start, memory) = start_and_memory(&server, started)?;
    // A warm-up, which Node's compiler needs.
    load::calls_per_second(&server)?;
    let (round_trip, calls) = (load::round_trip(&server)?, load::calls_per_second(&server)?);
    let deliveries =
        if server.dialect.announce.is_empty() { f64::NAN } else { load::deliveries_per_second(&server)? };
    let [together, client_apart, server_apart] = PLACEMENTS.map(|cores| placed_round_trip(&server, cores));
    Ok([round_trip, together?, client_apart?, server_apart?, calls, deliveries, start, memory])
}

pub fn measure() -> Result<()> {
    let rounds = (0..rounds()?)
        .map(|_| Peer::ALL.into_iter().map(one_round).collect())
        .collect::<Result<Vec<Vec<_>>>>()?;
    println!(
        "| Median of {} rounds | {} |\n|---|{}",
        rounds.len(),
        MEASURES.join(" | "),
        "---|".repeat(MEASURES.len())
    );
    for peer in Peer::ALL {
        let cell = |measure: usize| {
            shown(median(rounds.iter().map(|round| round[peer as usize][measure]).collect()))
        };
        println!("| {} | {} |", peer.name(), Vec::from_iter((0..MEASURES.len()).map(cell)).join(" | "));
    }
    println!("\n| Measure | Of | To | Median ratio | Range |\n|---|---|---|---|---|");
    for (measure, ours, peer) in RATIOS {
        let ratios = rounds.iter().map(|round| round[ours as usize][measure] / round[peer as usize][measure]);
        println!(
            "| {} | {} | {} | {} |",
            MEASURES[measure],
            ours.name(),
            peer.name(),
            spread(ratios.collect())
        );
    }
    println!();
    Ok(())
}

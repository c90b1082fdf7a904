//! A deterministic simulation of the router. A seed chooses the limits, and then at each step what one client, plugin,
//! store, child or the clock does next. They speak real frames and plugin messages, and `checks` watches all that the
//! router says to them.
//!
//! `SEEDS=7..8` replays one run, and with `TRACE=1` prints it. tests/README.md has the command for a long run.

// The environment only chooses the seeds.
#![allow(clippy::disallowed_methods)]

mod checks;
mod clients;
mod ending;
mod plugins;
mod shell;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use world::World;

const STEPS_PER_SEED: usize = 2500;

/// What must happen at least once in the usual seeds, or they have stopped testing it.
const EXPECTED: &str = "reload, restart, unload, fault: crash, fault: hang, fault: stuck handler, fault: corrupt message, \
    fault: failed launch, fault: failed start, fault: failed write, fault: failed release, fault: hung directory, \
    fault: lost connection, fault: revoked token, hook allowed, hook rewrote, job started, job lost, job followed, job dropped, \
    scheduled run, put to sleep, woken, started on demand, exchange, fault: failed waking, gap, child started, client cut, \
    script woken, error: cancelled, error: timeout, error: overloaded, error: plugin_crashed, \
    error: forbidden, error: unavailable, error: conflict, result";

/// Names its seed if the run fails.
struct Running(u64);

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay this with SEEDS={}..{} TRACE=1", self.0, self.0 + 1);
        }
    }
}

fn run(seed: u64) -> World {
    let (_running, mut world) = (Running(seed), World::new(seed, std::env::var_os("TRACE").is_some()));
    (0..STEPS_PER_SEED).for_each(|_| world.step());
    world.end();
    world
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let (first, end) = text.split_once("..").expect("SEEDS is a range, such as 0..100");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

#[test]
fn the_invariants_hold_at_every_step_and_every_table_ends_empty() {
    let mut totals = BTreeMap::<String, u64>::new();
    for seed in chosen_seeds().unwrap_or(0..48) {
        run(seed).counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    totals.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    if chosen_seeds().is_none() {
        let missing: Vec<_> = EXPECTED.split(", ").filter(|what| !totals.contains_key(*what)).collect();
        assert!(missing.is_empty(), "these never happened: {missing:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] = [1, 1, 2].map(|seed| run(seed).digest());
    assert!(first == again && first != other);
}

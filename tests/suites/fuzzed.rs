//! The fuzzers' seeds and findings, replayed.

#[path = "../fuzz/checks/frames.rs"]
mod frames;
#[path = "../fuzz/checks/messages.rs"]
mod messages;

use std::fs;

use crate::support::checkout;

fn replay(target: &str, check: fn(&[u8]) -> usize) -> usize {
    let inputs = fs::read_dir(checkout().join("tests/fuzz/inputs").join(target)).unwrap();
    inputs.map(|input| check(&fs::read(input.unwrap().path()).unwrap())).sum()
}

#[test]
fn the_decoders_hold_up_on_every_kept_input() {
    assert!(replay("frames", frames::check) >= 2);
    assert!(replay("messages", messages::check) >= 14);
}

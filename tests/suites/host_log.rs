//! What is kept of the log of hosts in the background, and of killed commands' files.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::support::*;

const LARGEST: u64 = 10 << 20;

#[test]
fn hosts_that_share_a_log_rotate_it_and_keep_one_earlier_file() {
    let sandbox = Sandbox::new(&[PROBE]);
    let mut peers = ["one.sock", "two.sock"].map(|socket| {
        sandbox.run(&["serve", "--detach", "--socket", socket]).succeeded();
        Peer::connect(&sandbox.path("work").join(socket))
    });
    let [log, earlier] = ["host.log", "host.log.1"].map(|name| sandbox.data_dir().join(name));
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let mut log_from_both = |word: &str| {
        for (index, peer) in peers.iter_mut().enumerate() {
            peer.ok("Log", json!(format!("{word}-{index}")));
        }
        wait_until("both lines are in host.log", || {
            (0..2).all(|index| read(&log).contains(&format!("{word}-{index}")))
        });
    };
    log_from_both("first");
    for (before, word) in [("first-1", "second"), ("second-1", "third")] {
        File::options().write(true).open(&log).unwrap().set_len(LARGEST).unwrap();
        log_from_both(word);
        assert!(read(&earlier).contains(before) && !read(&log).contains(before));
    }
    assert!(!read(&earlier).contains("first-1"));
    assert_eq!(
        sandbox.sh("cd ~/.local/share/hotplate; stat -c '%n %a' host.log*"),
        "host.log 600\nhost.log.1 600\n"
    );
    fs::remove_file(&log).unwrap();
    log_from_both("fourth");
}

#[test]
fn a_failure_to_start_is_reported_across_a_rotation() {
    let sandbox = Sandbox::new(&[PROBE]);
    sandbox.directory("home/.local/share/hotplate");
    File::create(sandbox.data_dir().join("host.log")).unwrap().set_len(LARGEST).unwrap();
    sandbox.configure("plugins.probe.misspelt = 1");
    sandbox.run(&["serve", "--detach"]).failed_with(&["plugins.probe.misspelt"]);
}

#[test]
fn the_copy_that_a_killed_add_has_left_goes_with_a_later_add() {
    let sandbox = Sandbox::new(&[]);
    let [old, recent] = ["plugins/.adding-old", "plugins/.adding-recent"].map(|name| sandbox.directory(name));
    File::open(&old).unwrap().set_modified(SystemTime::now() - Duration::from_secs(48 * 3600)).unwrap();
    sandbox.run(&["plugin", "add", artifact(ECHO).to_str().unwrap()]).succeeded();
    assert_eq!([old, recent].map(|path| fs::exists(path).unwrap()), [false, true]);
}

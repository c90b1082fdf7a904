//! No child outlives its call, its worker or its host.

use std::time::Duration;

use crate::support::*;

/// One child that ignores SIGTERM, and a grandchild that has left its session and its parent.
const STUBBORN: &str = "trap '' TERM; (setsid sleep 600 &); sleep 600 & echo started; wait";

fn with_stubborn_children(end: impl FnOnce(&mut Host, &mut Peer, u64)) {
    let sandbox = Sandbox::new(&[PROBE]);
    let mut host = sandbox.configure("limits.shutdown = '100ms'").serve();
    let mut peer = host.connect();
    let call = peer.send("Spawn", json!(STUBBORN));
    wait_until("both are running", || sandbox.count_named("sleep") == 2);
    end(&mut host, &mut peer, call);
    let left = || ["sleep", "sh", "hp-keeper"].map(|name| sandbox.count_named(name));
    wait_within(Duration::from_secs(5), "no child is left", || (left() == [0; 3]).then_some(()));
}

#[test]
fn children_end_with_their_call() {
    with_stubborn_children(|_, peer, call| drop(peer.ok("CancelRequest", json!({ "requestId": call }))));
}

#[test]
fn children_end_when_their_worker_is_killed() {
    with_stubborn_children(|_, peer, _| peer.kill_plugin("probe"));
}

#[test]
fn children_end_when_their_host_is_killed() {
    with_stubborn_children(|host, _, _| _ = host.stop_with(Signal::KILL));
}

#[test]
fn a_child_sees_its_input_close_before_any_signal() {
    let (sandbox, mut host, mut peer) = Sandbox::new(&[PROBE]).served();
    let call = peer.send("Spawn", json!("echo started; read line; : > saw-the-end"));
    peer.progress(call);
    host.stop_with(Signal::KILL);
    wait_until("it has cleaned up", || sandbox.path("work/saw-the-end").exists());
}

#[test]
fn what_a_child_leaves_running_ends_before_its_exit_is_reported() {
    let sandbox = Sandbox::new(&[PROBE]);
    let host = sandbox.serve();
    assert_eq!(host.connect().ok("Spawn", json!("(setsid sleep 600 &); exit 4")), "exited with status 4");
    assert_eq!(sandbox.count_named("sleep"), 0);
}

#[test]
fn a_spinning_worker_ends_when_its_host_is_killed() {
    let sandbox = Sandbox::with_probe();
    let mut host = sandbox.serve();
    let mut peer = host.connect();
    peer.send("Fault", json!("spin"));
    peer.ok("Echo", json!({ "text": "by now it has been sent on" }));
    host.stop_with(Signal::KILL);
    wait_within(Duration::from_secs(5), "nothing is left", || sandbox.processes().is_empty().then_some(()));
}

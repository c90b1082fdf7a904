//! What happens past each limit, in a host whose memory is capped. The frame and nesting limits are in `frames`.

use std::io::Write;

use crate::support::*;

fn disconnects(peer: &mut Peer, reason: &str) -> u64 {
    peer.status()["disconnects"][reason].as_u64().unwrap_or(0)
}

#[test]
fn a_stalled_frame_is_closed_and_an_idle_connection_is_not() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("limits.stalled_frame = '200ms'").serve_capped();
    let (mut idle, mut stalled) = (host.connect(), host.connect());
    idle.write(b"\n");
    stalled.write(br#"{"type":"#);
    assert_contains(stalled.failure(Value::Null, "timeout"), "limits.stalled_frame");
    assert_eq!(stalled.next_frame(), None);
    assert_eq!(disconnects(&mut idle, "stalled_frame"), 1);
}

#[test]
fn past_the_calls_in_flight_reading_pauses_then_refuses_and_a_cancel_gets_through() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.calls_in_flight = 4").serve_capped();
    let mut peer = host.connect();
    let burst: Vec<_> = (0..200).map(|_| peer.send("Build", json!(null))).collect();
    burst.into_iter().for_each(|id| assert_eq!(peer.result(id), "first"));

    let stuck: Vec<_> = (0..4).map(|_| peer.begin_wait("Wait", "never")).collect();
    assert_contains(peer.fails("Build", json!(null), "overloaded"), "limits.calls_in_flight");
    peer.ok("CancelRequest", json!({ "requestId": stuck[0] }));
    peer.failure(stuck[0], "cancelled");
    peer.ok("Build", json!(null));
}

#[test]
fn a_reader_that_stalls_is_closed_and_others_miss_nothing() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.client_output = '1 MiB'").serve_capped();
    let (_stalled, mut healthy) = (host.subscribe(&["probed"]), host.subscribe(&["probed"]));
    for _ in 0..8 {
        healthy.ok("Publish", json!({ "count": 10, "bytes": 50_000 }));
        assert_eq!(healthy.events_so_far().len(), 10);
    }
    wait_until("it is counted", || disconnects(&mut healthy, "slow_reader") == 1);
    assert_contains(host.log(), r#"reason="slow_reader""#);
}

#[test]
fn progress_waits_for_a_slow_caller_instead_of_piling_up() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.client_output = '3 MiB'").serve_capped();
    let (mut slow, mut other) = (host.connect(), host.connect());
    let id = slow.send("Stream", json!([400, 50_000]));
    slow.progress(id);
    // Each round trip gives the plugin's thread a turn, in which an unchecked stream would run on.
    (0..500).for_each(|_| _ = other.ok("Build", json!(null)));
    assert_eq!(other.status()["callsInFlight"], 1);
    (1..400).for_each(|index| assert_eq!(slow.progress(id)[0], index));
    slow.result(id);
}

#[test]
fn past_the_shared_budget_the_largest_holder_is_closed() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("limits.all_clients = '1 MiB'").serve_capped();
    let (mut small, mut large) = (host.connect(), host.connect());
    small.write(&[b" ".repeat(100_000), br#"{"type":"TaskCommand","data":"#.to_vec()].concat());
    let _ = large.stream().write_all(&vec![b'{'; 2_000_000]);
    assert_eq!(large.next_frame(), None);
    small.write(b"{\"commandName\":\"Echo\",\"data\":{\"text\":\"hi\"},\"requestId\":0}}\x0c");
    small.result(0);
    assert_eq!(disconnects(&mut small, "client_budget"), 1);
}

#[test]
fn an_event_that_many_clients_wait_for_is_counted_once() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.all_clients = '3 MiB'").serve_capped();
    let mut waiting: Vec<_> = (0..8).map(|_| host.subscribe(&["probed"])).collect();
    host.connect().ok("Publish", json!({ "bytes": 2_000_000 }));
    waiting.iter_mut().for_each(|peer| assert_eq!(text(&peer.next_event().payload[1]).len(), 2_000_000));
}

#[test]
fn a_connection_past_the_limit_is_told_and_closed() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("limits.connections = 2").serve_capped();
    let (mut first, second) = (host.subscribe(&["clientDisconnected"]), host.connect());
    let frames = Peer::before_ack(&host.socket).frames_until_closed();
    assert_eq!((frames.len(), &frames[0]["data"]["error"]["code"]), (1, &json!("overloaded")));
    drop(second);
    first.next_event();
    host.connect().status();
}

#[test]
fn an_event_or_a_result_above_the_frame_limit_fails_its_sender() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.frame = '64 KiB'").serve_capped();
    let mut peer = host.subscribe(&["probed"]);
    peer.fails("Publish", json!({ "bytes": 65_536 }), "too_large");
    peer.fails("Large", json!(70_000), "too_large");
    peer.fails("Stream", json!([1, 70_000]), "too_large");
    assert_eq!(peer.events_so_far(), []);
}

#[test]
fn calls_wait_for_a_busy_plugin_up_to_a_limit() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("limits.plugin_queue = '1 MiB'").serve_capped();
    let mut peer = host.connect();
    let worker = peer.plugin("echo")["pid"].as_u64().unwrap() as u32;
    signal(worker, Signal::STOP);
    // Two fill the link's window, and two more the queue.
    let calls: Vec<_> = (0..5).map(|_| peer.send("Echo", json!({ "text": "x".repeat(600_000) }))).collect();
    assert_contains(peer.failure(calls[4], "overloaded"), "limits.plugin_queue");
    signal(worker, Signal::CONT);
    calls[..4].iter().for_each(|&id| assert_eq!(text(&peer.result(id)["text"]).len(), 600_000));
}

#[test]
fn calls_that_a_plugin_has_taken_and_not_finished_are_bounded_in_bytes() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.plugin_queue = '4 MiB'").serve();
    let (mut peer, gate) = (host.connect(), "x".repeat(1 << 20));
    let waiting = [(); 3].map(|()| peer.begin_wait("Wait", &gate));
    assert_contains(peer.fails("Wait", json!(gate), "overloaded"), "unfinished in the plugin `probe`");
    assert_eq!(peer.ok("Build", json!(null)), "first");
    peer.ok("CancelRequest", json!({ "requestId": waiting[0] }));
    peer.begin_wait("Wait", &gate);
}

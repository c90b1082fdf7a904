//! Floods that are larger than the memory a host is allowed, and running out of descriptors and of disk.

use std::io::Write;
use std::time::Duration;

use rustix::process::Resource;

use crate::support::*;

const LIMITS: &str = "
limits.frame = '4 MiB'
limits.client_output = '4 MiB'
limits.all_clients = '16 MiB'
limits.event_ring = '4 MiB'
limits.plugin_queue = '8 MiB'";

/// Runs `flood` while another client makes calls, all of which must be answered. Returns the host's status.
fn withstands(settings: &str, flood: impl FnOnce(&Host) + Send) -> Value {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure(&format!("{LIMITS}\n{settings}")).serve_capped();
    let mut bystander = host.connect();
    std::thread::scope(|scope| {
        let flooding = scope.spawn(|| flood(&host));
        wait_within(3 * PATIENCE, "the flood is over", || {
            bystander.ok("ListPlugins", json!({}));
            bystander.ok("Echo", json!({ "text": "still there?" }));
            flooding.is_finished().then_some(())
        });
    });
    let status = bystander.status();
    assert!(status["plugins"].as_array().unwrap().iter().all(|plugin| plugin["generation"] == 1), "{status}");
    status
}

/// Returns whether the host took all of it.
fn pour(peer: &Peer, piece: &[u8], total: usize) -> bool {
    (0..total / piece.len()).all(|_| peer.stream().write_all(piece).is_ok())
}

#[test]
fn stalled_readers_and_a_flooding_plugin() {
    let status = withstands("", |host| {
        let _stalled: Vec<_> = (0..40).map(|_| host.subscribe(&["probed"])).collect();
        // Small enough to be copied for each reader, and then large enough to be shared.
        for (count, bytes) in [(2000, 3000), (CAP / 1_000_000 + 10, 1_000_000)] {
            (0..10).for_each(|_| {
                drop(host.connect().ok("Publish", json!({ "count": count / 10, "bytes": bytes })))
            });
        }
    });
    let closed =
        ["slow_reader", "client_budget"].map(|reason| status["disconnects"][reason].as_u64().unwrap_or(0));
    assert_eq!(closed.iter().sum::<u64>(), 40, "{status}");
}

#[test]
fn a_client_that_asks_for_large_answers_and_never_reads() {
    for isolation in ["worker", "in-process"] {
        // On a slow machine, a debug build takes longer than the usual limits to write all those answers.
        let patient = "limits.plugin_unresponsive = '2m'\nlimits.call_timeout = '3m'";
        let settings = format!("plugins.probe.isolation = '{isolation}'\n{patient}");
        let status = withstands(&settings, |host| {
            let mut greedy = host.connect();
            let large = frame(json!({ "commandName": "Large", "data": 1_000_000, "requestId": 0 }));
            // In one write, so that they are one batch.
            greedy.write(&large.repeat(2 * CAP / 1_000_000));
            let mut watcher = host.connect();
            wait_until("it is closed", || watcher.status()["disconnects"]["slow_reader"] == 1);
            // The plugin answers in order, so this is behind them all.
            watcher.ok("Build", json!(null));
            greedy.frames_until_closed();
        });
        assert_eq!(status["disconnects"]["slow_reader"], 1);
    }
}

#[test]
fn frames_that_nest_without_end() {
    withstands("", |host| {
        let (mut peer, levels) = (host.connect(), 1 << 20);
        let data = "[".repeat(levels) + &"]".repeat(levels);
        let deep = String::from_utf8(unanswered("Echo", json!("DATA"))).unwrap().replace("\"DATA\"", &data);
        for _ in 0..4 {
            peer.write(deep.as_bytes());
            assert_contains(peer.failure(Value::Null, "bad_frame"), "limits.nesting");
        }
    });
}

#[test]
fn strangers_that_send_much_and_never_authenticate() {
    let status = withstands("listeners.tcp.address = 0", |host| {
        let strangers: Vec<_> = (0..100).map(|_| host.knock()).collect();
        for mut stranger in strangers {
            pour(&stranger, &[b'{'; 1 << 20], 2 << 20);
            stranger.frames_until_closed();
        }
    });
    assert_eq!(status["disconnects"]["unauthenticated"], 100, "{status}");
}

#[test]
fn calls_that_never_end_or_that_nest_without_end() {
    let status = withstands("", |host| {
        let mut peer = host.connect();
        let gate = json!("x".repeat(4000));
        for _ in 0..3 {
            let stuck: Vec<_> = (0..1000).map(|_| peer.send("WaitBriefly", gate.clone())).collect();
            stuck.into_iter().for_each(|id| drop(peer.failure(id, "timeout")));
        }
        let endless: Vec<_> = (0..200).map(|_| peer.send("Recurse", json!(null))).collect();
        endless.into_iter().for_each(|id| {
            assert_contains(peer.failure(id, "failed"), "16 deep (limits.call_depth): Recurse -> Recurse")
        });
    });
    assert_eq!(status["callsInFlight"], 0);
}

#[test]
fn a_client_that_piles_up_calls_behind_one_that_waits() {
    let status = withstands("", |host| {
        let mut flooder = host.connect();
        flooder.begin_wait("WaitInOrder", "never");
        assert!(!pour(&flooder, &unanswered("Echo", json!({ "text": "x".repeat(1 << 20) })), 2 * CAP));
    });
    assert_eq!(status["disconnects"]["client_budget"], 1);
}

#[test]
fn endless_frames_on_many_connections() {
    withstands("", |host| {
        let peers: Vec<_> = (0..50).map(|_| host.connect()).collect();
        let taken = peers.iter().filter(|peer| pour(peer, &[b'['; 1 << 20], 3 << 20)).count();
        assert!(taken * (3 << 20) > CAP);
        wait_until("the largest holders are closed", || {
            host.connect().status()["disconnects"]["client_budget"].as_u64() >= Some(44)
        });
        let mut last = host.connect();
        pour(&last, &[b'['; 1 << 20], 2 * CAP);
        last.frames_until_closed();
    });
}

#[test]
fn running_out_of_descriptors_neither_spins_nor_ends_the_accept_loop() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("listeners.tcp = { address = 0, auth = 'none' }").serve();
    let mut early = host.connect();
    let shortage = Shortage::at(3, Resource::Nofile, &host);
    let waiting = [Peer::before_ack(&host.socket), host.knock()];
    wait_until("both listeners have noticed", || {
        host.log().matches("cannot accept connections").count() == 2
    });
    let processor_time = || {
        let counts = std::fs::read_to_string(format!("/proc/{}/schedstat", host.pid())).unwrap();
        Duration::from_nanos(counts.split(' ').next().unwrap().parse().unwrap())
    };
    // A busy machine can only make this smaller.
    let before = processor_time();
    std::thread::sleep(Duration::from_millis(500));
    assert!(processor_time() - before < Duration::from_millis(100));
    early.fails("ReloadPlugin", json!({ "name": "echo" }), "failed");
    early.ok("Echo", json!({ "text": "" }));
    drop(shortage);
    waiting.into_iter().for_each(|peer| drop(peer.greeted().ok("Echo", json!({ "text": "" }))));
}

#[test]
fn a_store_that_cannot_grow_fails_new_work_clearly_and_keeps_the_old() {
    let sandbox = Sandbox::with_tasks();
    // A write past the limit then fails, as it does on a full disk.
    let mut host = sandbox.serve_after("trap '' XFSZ");
    let mut peer = host.connect();
    let earlier = peer.shell_to_rest("echo kept");
    let running = peer.shell(&format!("{}; seq 1000000", until_exists("go")));
    let shortage = Shortage::at(64 * 1024, Resource::Fsize, &host);
    sandbox.write("work/go", "");
    let is_the_error = |event: &Event| event.label() == "say:error" && event.payload[0]["taskId"] == running;
    assert_contains(
        text(&peer.events_until_one(is_the_error).pop().unwrap().message()["text"]),
        "could not be saved",
    );
    let start = json!({ "text": "true", "configuration": { "runner": "shell" } });
    assert_contains(peer.fails("StartNewTask", start, "unavailable"), "the store failed");
    assert_eq!(peer.said(&earlier, "command_output"), ["kept\n"]);

    drop(shortage);
    peer.ok("ResumeTask", json!({ "taskId": running, "text": "echo again" }));
    assert_eq!(peer.ending(&running), Ok("again\n".into()));
    host.stop_with(Signal::TERM);
    let store = rusqlite::Connection::open(sandbox.data_dir().join("store.sqlite")).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

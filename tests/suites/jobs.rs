//! Jobs and their mail.

use crate::support::*;

fn post(how: &str, message: &str) -> Value {
    json!([how, "key", message])
}

#[test]
fn a_key_has_one_job() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.fails("Post", post("deliver", "too early"), "not_found");
    peer.ok("Post", post("start", "hello"));
    peer.fails("Post", post("start", "again"), "conflict");
    peer.ok("Post", post("deliver", "in time"));
    assert_eq!(
        peer.status()["jobs"],
        json!([{ "plugin": "probe", "kind": "worker", "key": "key", "generation": 1 }])
    );
}

#[test]
fn new_code_reaches_an_old_job_whose_unread_mail_goes_in_order_to_a_successor() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut peer, mut watcher) = (host.subscribe(&["pluginLoaded"]), host.connect());
    watcher.ok("Subscribe", json!({ "events": ["probed"], "subject": "key" }));
    peer.ok("Post", post("send", "hello"));
    sandbox.install(PROBE_NEXT, PROBE);
    peer.next_event();
    assert_eq!(peer.ok("Post", post("request", "end after gate")), "first");
    peer.ok("Post", post("send", "a"));
    peer.ok("Post", post("deliver", "b"));
    let waiting = peer.send("Post", post("request", "c"));
    peer.announce("gate");
    assert_eq!(peer.result(waiting), "second");
    let read: Vec<_> = watcher.events_so_far().into_iter().map(|event| event.payload).collect();
    assert_eq!(
        json!(read),
        json!([
            ["first", "hello"],
            ["first", "end after gate"],
            ["second", "a"],
            ["second", "b"],
            ["second", "c"]
        ])
    );
}

#[test]
fn the_next_generation_is_told_of_lost_jobs() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.ok("Post", post("request", "end after never"));
    let unread = peer.send("Post", post("request", "unread"));
    wait_until("the mail is queued", || peer.status()["callsInFlight"] == 2);
    peer.kill_plugin("probe");
    peer.failure(unread, "plugin_crashed");
    wait_until("it is told", || peer.ok("Notes", json!(null)) == json!([{ "lost": "key" }]));
    peer.ok("Post", post("start", "the key is free"));
}

#[test]
fn a_job_that_reads_nothing_is_not_started_for_ever() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_contains(peer.fails("Post", post("deaf", "hello?"), "failed"), "without reading its mail");
    assert_eq!(peer.status()["jobs"], json!([]));
}

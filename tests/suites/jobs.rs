//! Jobs and their mail.

use crate::support::*;

fn post(how: &str, message: &str) -> Value {
    json!([how, "key", message])
}

#[test]
fn a_key_has_one_job() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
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
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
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
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    assert_contains(peer.fails("Post", post("deaf", "hello?"), "failed"), "without reading its mail");
    assert_eq!(peer.status()["jobs"], json!([]));
}

#[test]
fn removing_or_disabling_a_plugin_ends_the_jobs_of_all_its_generations() {
    for is_removed in [true, false] {
        let sandbox = Sandbox::with_probe();
        let host = sandbox.configure("limits.job_grace = '200ms'").serve();
        let mut peer = host.connect();
        for key in ["old", "new"] {
            peer.ok("ReloadPlugin", json!({ "name": "probe" }));
            peer.ok("Post", json!(["stubborn", key, ""]));
        }
        if is_removed {
            sandbox.run(&["plugin", "remove", "probe"]).succeeded();
        } else {
            sandbox.configure("limits.job_grace = '200ms'\nplugins.probe.enabled = false");
        }
        wait_until("its workers have gone", || sandbox.count_named("hp:probe") == 0);
        assert_eq!(peer.status()["jobs"], json!([]));
    }
}

#[test]
fn a_plugin_that_is_back_within_the_grace_keeps_its_jobs() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.job_grace = '3s'").serve();
    let mut peer = host.subscribe(&["pluginUnloaded", "pluginLoaded"]);
    peer.ok("Post", post("start", "hello"));
    std::fs::remove_file(sandbox.path("plugins").join(PROBE)).unwrap();
    peer.next_event();
    sandbox.install(PROBE_NEXT, PROBE);
    peer.next_event();
    let age =
        |peer: &mut Peer| peer.ok("ListPluginJobs", json!({}))[0]["ageMs"].as_u64().expect("it was ended");
    let when_back = age(&mut peer);
    wait_until("the grace has passed", || age(&mut peer) > when_back + 3500);
}

#[test]
fn the_command_line_lists_and_cancels_a_tasks_job_which_leaves_the_task_resumable() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let task = peer.shell("sleep 600");
    let job = &sandbox.run(&["job", "list", "--json"]).json()[0];
    assert_eq!(json!([job["plugin"], job["key"]]), json!(["tasks", task]));
    sandbox.run(&["job", "cancel", &text(&job["kind"]), &task]).succeeded();
    assert_eq!(peer.task_at_rest(&task)["status"], "interrupted");
    sandbox.run(&["job", "cancel", "build", "7"]).failed_with(&["build 7 is not running"]);
}

#[test]
fn a_follower_that_has_gone_is_forgotten() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut peer, mut follower) = (host.connect(), host.connect());
    peer.ok("Post", post("start", "hello"));
    let job = json!({ "kind": "worker", "key": "key" });
    follower.send("FollowPluginJob", job.clone());
    follower.send("Relay", json!(["FollowPluginJob", job]));
    wait_until("it follows, itself and through a command", || peer.status()["callsInFlight"] == 3);
    drop(follower);
    wait_until("its call has ended", || peer.status()["callsInFlight"] == 0);
}

//! `TryPlugin`, on which `hotplate dev` stands.

use crate::support::*;

fn try_library(sandbox: &Sandbox, peer: &mut Peer, library: &str) -> u64 {
    sandbox.write("build/library.so", std::fs::read(artifact(library)).unwrap());
    peer.send("TryPlugin", json!({ "path": "../build/library.so" }))
}

#[test]
fn a_trial_serves_ahead_of_the_installed_plugin_until_its_connection_closes() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut developer, mut user) = (host.connect(), host.connect());
    let trial = try_library(&sandbox, &mut developer, PROBE_NEXT);
    assert_eq!(developer.progress(trial)["loaded"]["generation"], 2);
    assert_eq!(user.ok("Build", json!(null)), "second");

    user.ok("Log", json!("a line"));
    assert_contains(text(&developer.progress(trial)["log"]["message"]), "a line");
    user.fails("Fault", json!("abort"), "plugin_crashed");
    assert_contains(text(&developer.progress(trial)["failed"]["error"]), "SIGABRT");
    assert_eq!(developer.progress(trial)["loaded"]["generation"], 3);
    // The host has its own copy, so `cargo clean` changes nothing.
    std::fs::remove_dir_all(sandbox.path("build")).unwrap();
    user.ok("ReloadPlugin", json!({ "name": "probe" }));
    assert_eq!(user.ok("Build", json!(null)), "second");

    drop(developer);
    wait_until("the installed build is back", || user.ok("Build", json!(null)) == "first");
}

#[test]
fn a_later_trial_takes_over_and_one_that_does_not_load_leaves_the_last_good_code() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("plugins.probe.second_build = 'panics'").serve();
    let mut peer = host.connect();
    let first = try_library(&sandbox, &mut peer, PROBE);
    peer.progress(first);
    sandbox.write("build/notes.so", "not a library");
    assert_contains(
        peer.fails("TryPlugin", json!({ "path": "../build/notes.so" }), "failed"),
        "not a shared library",
    );

    let second = try_library(&sandbox, &mut peer, PROBE_NEXT);
    peer.result(first);
    assert_contains(text(&peer.progress(second)["log"]["message"]), "behaviour.rs");
    assert_eq!(peer.progress(second)["failed"]["state"], "active");
    assert_eq!(peer.ok("Build", json!(null)), "first");

    sandbox.configure("");
    peer.progress(second);
    assert_eq!(peer.ok("Build", json!(null)), "second");
    peer.ok("CancelRequest", json!({ "requestId": second }));
    wait_until("the plugin has gone", || peer.plugin("probe").is_null());
}

#[test]
fn a_trial_is_refused_where_it_could_not_be_ended_or_would_not_run() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("plugins.echo.enabled = false").serve();
    let mut peer = host.connect();
    let trial = try_library(&sandbox, &mut peer, ECHO);
    assert_contains(peer.failure(trial, "unavailable"), "plugins.echo.enabled");
    peer.write(&unanswered("TryPlugin", json!({ "path": artifact(PROBE) })));
    assert_contains(peer.failure(json!(null), "failed"), "needs a requestId");
}

#[test]
fn a_library_can_be_sent_and_whoever_is_displaced_is_told() {
    use base64::Engine;
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.serve();
    let (mut first, mut second) = (host.connect(), host.connect());
    let displaced = try_library(&sandbox, &mut first, PROBE);
    first.progress(displaced);
    let library = base64::prelude::BASE64_STANDARD.encode(std::fs::read(artifact(PROBE_NEXT)).unwrap());
    let trial = second.send("TryPlugin", json!({ "path": "/elsewhere/libprobe.so", "library": library }));
    assert_eq!(second.progress(trial)["loaded"]["source"], "/elsewhere/libprobe.so");
    assert_contains(first.failure(displaced, "conflict"), "another client");
    assert_eq!(first.ok("Build", json!(null)), "second");
}

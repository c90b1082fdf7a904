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
    assert_contains(text(&news(&mut developer, trial, "log")["message"]), "a line");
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

/// Skips news of other kinds.
fn news(peer: &mut Peer, trial: u64, kind: &str) -> Value {
    std::iter::repeat_with(|| peer.progress(trial)[kind].clone()).find(|news| !news.is_null()).unwrap()
}

#[test]
fn a_developer_hears_of_changed_commands_a_misspelt_event_and_a_handler_that_blocks() {
    let (sandbox, host, mut peer) = Sandbox::with_probe().served();
    let trial = try_library(&sandbox, &mut peer, PROBE_NEXT);
    assert_eq!(
        news(&mut peer, trial, "commands"),
        json!({ "plugin": "probe", "added": ["AddedInSecond"], "removed": [] })
    );
    sandbox.configure("plugins.probe.second_build = 'misspells an event'");
    let misspelt =
        r#"`.on("anounced")` matches no event, so its handler never runs; did you mean `announced`?"#;
    assert_eq!(news(&mut peer, trial, "log")["message"], misspelt);
    let check = sandbox.run(&["config", "check"]);
    assert_contains(&check.stderr, &format!("warning: the plugin `probe`: {misspelt}"));
    check.succeeded();

    peer.ok("Fault", json!("sleep"));
    let warning = text(&news(&mut peer, trial, "log")["message"]);
    assert_contains(&warning, "the command `Fault` is blocking the plugin's thread");
    assert_contains(&warning, "`blocking_command`");
    wait_until("it is in the log too", || host.log().contains(&warning));
    let trial = try_library(&sandbox, &mut peer, PROBE);
    assert_eq!(news(&mut peer, trial, "commands")["removed"], json!(["AddedInSecond"]));
}

#[test]
fn a_first_build_is_not_called_loaded_before_its_on_start_has_failed() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.second_build = 'fails in on_start'").serve();
    let mut peer = host.connect();
    let trial = try_library(&sandbox, &mut peer, PROBE_NEXT);
    let first = std::iter::repeat_with(|| peer.progress(trial)).find(|news| news["log"].is_null()).unwrap();
    assert_eq!(first["failed"]["state"], "failed");
    assert_contains(text(&first["failed"]["error"]), "the migration went wrong");
}

#[test]
fn config_check_reads_the_table_of_a_plugin_that_is_only_on_trial() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.second_build = ''").serve();
    sandbox.run(&["config", "check"]).failed_with(&["there is no plugin `probe`"]);
    let mut peer = host.connect();
    let trial = try_library(&sandbox, &mut peer, PROBE);
    news(&mut peer, trial, "loaded");
    sandbox.run(&["config", "check"]).succeeded();
    sandbox.configure("plugins.probe.second_biuld = ''");
    sandbox.run(&["config", "check"]).failed_with(&["did you mean `second_build`?"]);
}

#[test]
fn old_code_that_runs_on_is_named_and_ends_with_the_trial() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.job_grace = '300ms'").serve();
    let (mut developer, mut user) = (host.connect(), host.connect());
    user.ok("Post", json!(["stubborn", "installed", ""]));
    let first = try_library(&sandbox, &mut developer, PROBE_NEXT);
    news(&mut developer, first, "loaded");
    user.ok("Post", json!(["stubborn", "tried", ""]));
    user.ok("ReloadPlugin", json!({ "name": "probe" }));
    let old =
        std::iter::repeat_with(|| news(&mut developer, first, "oldCode")).find(|old| old["generation"] == 2);
    assert_eq!(old.unwrap()["running"], json!(["the job stubborn tried"]));

    drop(developer);
    let generations = |user: &mut Peer| -> Vec<Value> {
        user.status()["draining"].as_array().unwrap().iter().map(|old| old["generation"].clone()).collect()
    };
    wait_until("only the installed build's old code is left", || generations(&mut user) == [1]);
}

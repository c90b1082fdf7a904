//! Plugins that panic, crash and spin.

use crate::support::*;

#[test]
fn a_panic_fails_one_call() {
    let (_sandbox, host, mut peer) = Sandbox::with_probe().served();
    let bystander = peer.begin_wait("Wait", "gate");
    let message = peer.fails("Fault", json!("panic"), "failed");
    assert!(message.contains("behaviour.rs:") && message.ends_with("a handler went wrong"), "{message}");
    assert_contains(peer.fails("BlockingPanic", json!(null), "failed"), "a blocking handler went wrong");
    peer.announce("gate");
    peer.result(bystander);
    assert_eq!(peer.plugin("probe")["generation"], 1);
    assert_contains(host.log(), "a handler went wrong");
}

#[test]
fn a_crash_or_a_spin_fails_that_plugins_calls_and_it_restarts() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.plugin_unresponsive = '3s'").serve();
    let mut peer = host.subscribe(&["plugin*"]);
    for (fault, cause) in [
        ("abort", "SIGABRT"),
        ("segfault", "SIGSEGV"),
        ("overflow", "was killed by SIG"),
        (
            "spin",
            "(limits.plugin_unresponsive), in the command `Fault`; work that blocks belongs in `blocking_command`",
        ),
    ] {
        let bystander = peer.begin_wait("Wait", "never");
        let culprit = peer.send("Fault", json!(fault));
        peer.ok("Echo", json!({ "text": "other plugins go on" }));
        assert_contains(peer.failure(culprit, "plugin_crashed"), cause);
        peer.failure(bystander, "plugin_crashed");
        // Sent while it restarts, this waits rather than fails.
        assert_eq!(peer.ok("Build", json!(null)), "first");
        assert_eq!(labels(&peer.events_so_far()), ["pluginFailed", "pluginLoaded"]);
    }
    assert_eq!(
        (&peer.plugin("probe")["generation"].take(), &peer.plugin("echo")["generation"].take()),
        (&json!(5), &json!(1))
    );
    wait_until("the spinning worker is gone", || sandbox.count_named("hp:probe") == 1);
}

#[test]
fn a_spin_is_found_even_after_its_call_has_timed_out() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.plugin_unresponsive = '2s'\nlimits.call_timeout = '50ms'").serve();
    let mut peer = host.subscribe(&["pluginLoaded"]);
    peer.fails("Fault", json!("spin"), "timeout");
    assert_eq!(peer.next_event().payload["generation"], 2);
}

#[test]
fn a_plugin_that_crashes_at_every_start_shows_as_failed() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("plugins.probe.abort_on_start = true").serve();
    let mut peer = host.connect();
    wait_until("it has failed", || peer.plugin("probe")["state"] == "failed");
    assert_contains(text(&peer.plugin("probe")["error"]), "SIGABRT");
    let refusal = wait_for("a call is refused", || {
        Some(peer.call("Build", json!(null))["error"].take()).filter(|error| error["code"] == "unavailable")
    });
    assert_contains(text(&refusal["message"]), "SIGABRT");
}

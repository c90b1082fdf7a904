//! A new build's `on_start`, and old generations that will not finish.

use crate::support::*;

#[test]
fn a_build_whose_on_start_fails_never_replaces_the_one_that_serves() {
    let cases = [
        ("fails in on_start", "it failed to start: the migration went wrong"),
        ("aborts in on_start", "it was killed by SIGABRT while starting"),
        ("hangs in on_start", "its on_start did nothing for 3s (limits.plugin_start)"),
    ];
    for (fault, cause) in cases {
        let sandbox = Sandbox::with_probe();
        let host = sandbox
            .configure(&format!("limits.plugin_start = '3s'\nplugins.probe.second_build = '{fault}'"))
            .serve();
        let (mut peer, mut watcher) = (host.connect(), host.subscribe(&["plugin*", "probed"]));
        let before = peer.plugin("probe");
        sandbox.install(PROBE_NEXT, PROBE);
        let reload = peer.send("ReloadPlugin", json!({ "name": "probe" }));
        // Whatever comes meanwhile waits, and then goes to the old code.
        let mut announced = 0;
        while !peer.has_heard_of(reload) {
            announced += 1;
            peer.announce("meanwhile");
            assert_eq!(peer.ok("Build", json!(null)), "first");
        }
        assert_contains(peer.failure(reload, "failed"), cause);
        let mut after = peer.plugin("probe");
        assert_contains(text(&after.as_object_mut().unwrap().remove("error").unwrap()), cause);
        assert_eq!(after, before);

        let (mut handled, mut failures) = (0, 0);
        while handled < announced || failures == 0 {
            match watcher.next_event() {
                event if event.name == "pluginFailed" => failures += 1,
                event => handled += assert_handled_by_first(&event),
            }
        }
        // The mail that its on_start sent was never delivered.
        assert_eq!(peer.status()["jobs"], json!([]));
        peer.fails("Fault", json!("abort"), "plugin_crashed");
        assert_eq!(peer.ok("Build", json!(null)), "first");
    }
}

fn assert_handled_by_first(event: &Event) -> usize {
    assert_eq!((&*event.name, &event.payload), ("probed", &json!(["first", "meanwhile"])));
    1
}

#[test]
fn an_on_start_that_keeps_working_has_no_time_limit_and_its_mail_starts_jobs_in_the_new_code() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox
        .configure("limits.plugin_start = '2s'\nplugins.probe.second_build = 'works in on_start'")
        .serve();
    let mut peer = host.subscribe(&["plugin*", "probed"]);
    sandbox.install(PROBE_NEXT, PROBE);
    assert_eq!(peer.next_event().name, "pluginLoaded");
    assert_eq!(peer.next_event().payload, json!(["second", "from on_start"]));
}

#[test]
fn a_first_build_whose_on_start_fails_is_not_called_active() {
    let sandbox = Sandbox::new(&[PROBE_NEXT]);
    let host = sandbox.configure("plugins.probe.second_build = 'fails in on_start'").serve();
    let mut peer = host.connect();
    assert_contains(peer.fails("Build", json!(null), "unavailable"), "the migration went wrong");
    assert_contains(
        peer.fails("ReloadPlugin", json!({ "name": "probe" }), "failed"),
        "the migration went wrong",
    );
    assert_eq!(peer.plugin("probe")["state"], "failed");
    sandbox.configure("");
    wait_until("it has recovered", || peer.plugin("probe")["state"] == "active");
    assert_eq!(peer.ok("Build", json!(null)), "second");
}

#[test]
fn a_handler_of_an_event_that_never_returns_does_not_keep_its_generation_and_the_gap_is_reported() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.call_timeout = '3s'\nlimits.plugin_unresponsive = '3s'").serve();
    let mut peer = host.connect();
    peer.announce("never return");
    peer.ok("ReloadPlugin", json!({ "name": "probe" }));
    wait_until("the new generation is told", || peer.ok("Notes", json!(null)) == json!(["gap"]));
    wait_until("the old worker has gone", || sandbox.count_named("hp:probe") == 1);
}

#[test]
fn a_build_whose_on_start_fails_does_not_displace_the_plugin_whose_file_it_overwrote() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.abort_on_start = true").serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.install(PROBE, ECHO);
    let failed = peer.next_event();
    assert_eq!((&*failed.name, &failed.payload["name"]), ("pluginFailed", &json!("probe")));
    peer.ok("Echo", json!({ "text": "still here" }));
    sandbox.configure("");
    assert_eq!(labels(&peer.events_until("pluginLoaded")), ["pluginUnloaded", "pluginLoaded"]);
}

#[test]
fn a_replaced_generation_may_take_long_over_its_last_events_while_it_gets_through_them() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.call_timeout = '2s'\nlimits.plugin_unresponsive = '2s'").serve();
    let mut peer = host.connect();
    (0..40).for_each(|_| peer.announce("slowly"));
    peer.ok("ReloadPlugin", json!({ "name": "probe" }));
    wait_until("it has drained", || peer.status()["draining"] == json!([]));
    assert!(!host.log().contains("while draining"), "{}", host.log());
}

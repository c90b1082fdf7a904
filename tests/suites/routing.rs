//! Calls: their order, cancellation, time-outs, nesting and directories.

use crate::support::*;

#[test]
fn calls_run_concurrently_unless_ordered() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    let first = peer.begin_wait("WaitInOrder", "one");
    let second = peer.send("WaitInOrder", json!("two"));
    peer.write(&unanswered("Missing", json!(null)));
    let unordered = peer.begin_wait("Wait", "free");
    peer.announce("free");
    peer.result(unordered);
    assert!(!peer.has_heard_of(second));

    peer.announce("one");
    peer.result(first);
    peer.progress(second);
    peer.announce("two");
    let next_in_lane = peer.find(|frame| frame["type"] == "reply");
    assert_eq!(next_in_lane["data"]["requestId"], second);
    peer.failure(Value::Null, "unknown_command");
}

#[test]
fn a_cancel_reaches_a_running_a_queued_and_a_nested_call() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    let running = peer.begin_wait("WaitInOrder", "running");
    let queued = peer.send("WaitInOrder", json!("queued"));
    for id in [queued, running] {
        peer.write(&unanswered("CancelRequest", json!({ "requestId": id })));
        peer.failure(id, "cancelled");
    }
    for relay in ["Relay", "BlockingRelay"] {
        let outer = peer.send(relay, json!(["Wait", relay]));
        wait_until("the inner call is in flight", || peer.status()["callsInFlight"] == 2);
        peer.ok("Build", json!(null));
        peer.ok("CancelRequest", json!({ "requestId": outer }));
        peer.failure(outer, "cancelled");
        wait_until("the inner call ends", || peer.status()["callsInFlight"] == 0);
    }
    let expected = json!([{ "dropped": "running" }, { "dropped": "Relay" }, { "dropped": "BlockingRelay" }]);
    wait_until("the handlers are dropped", || peer.ok("Notes", json!(null)) == expected);
    peer.fails("CancelRequest", json!({ "requestId": running }), "not_found");
}

#[test]
fn a_call_that_times_out_is_told_how_to_get_longer_and_is_cancelled() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.call_timeout = '1s'").serve();
    let mut peer = host.connect();
    let unlimited = peer.begin_wait("Wait", "open");
    assert_contains(
        peer.fails("WaitBriefly", json!("never"), "timeout"),
        "100ms; its plugin can declare longer with `Command::timeout`",
    );
    assert_contains(peer.fails("Relay", json!(["Wait", "by default"]), "timeout"), "in 1s");
    wait_until("the handler is dropped", || peer.ok("Notes", json!(null)).to_string().contains("by default"));
    peer.announce("open");
    peer.result(unlimited);
}

#[test]
fn an_internal_command_is_for_plugins_and_can_ask_its_caller() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    peer.fails("Inner", json!(null), "forbidden");
    assert_eq!(peer.ok("AnswerInner", json!("this one")), "which? this one");
    assert_contains(peer.fails("Relay", json!(["Inner", null]), "unavailable"), "gave no answer");
    peer.fails("AskCaller", json!(null), "unavailable");
    peer.fails("Relay", json!(["CancelRequest", { "requestId": 1 }]), "forbidden");
}

#[test]
fn the_caller_is_the_connection_in_its_resolved_directory() {
    let sandbox = Sandbox::with_probe();
    let real = sandbox.directory("real");
    std::os::unix::fs::symlink(&real, sandbox.path("work/link")).unwrap();
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(
        peer.ok("Where", json!(null)),
        json!({ "client": peer.ack["clientId"], "directory": sandbox.path("work") })
    );
    peer.directory = Some("link".into());
    assert_eq!(
        peer.ok("BlockingRelay", json!(["Where", null])),
        json!({ "client": peer.ack["clientId"], "directory": real })
    );
    let at_home = sandbox.directory("home/shop");
    peer.directory = Some("~/shop".into());
    assert_eq!(peer.ok("Where", json!(null))["directory"], at_home);
}

#[test]
fn describe_has_every_command_and_event_with_schemas() {
    let (_sandbox, _host, mut peer) = Sandbox::new(&[ECHO]).served();
    let all = peer.ok("Describe", json!(null));
    let names = |list: &str| column(&all[list], "name").join(" ");
    assert_eq!(
        names("commands"),
        "Authenticate Subscribe CancelRequest DropGrants Describe GetStatus CompareSettings ListPlugins ReloadPlugin TryPlugin AddPlugin \
         AddStagedPlugin RollBackPlugin ListPluginRollbacks RemovePlugin ListPluginJobs FollowPluginJob CancelPluginJob \
         ListPluginSchedules RunPluginSchedule CreateToken ListTokens RevokeToken ReadAuditTrail ReadPluginLog RestartHost DrainHost \
         Shutdown Echo Announce"
    );
    assert_eq!(
        names("events"),
        "clientConnected clientDisconnected pluginLoaded pluginUnloaded pluginFailed announced"
    );
    let echo = all["commands"].as_array().unwrap().iter().find(|command| command["name"] == "Echo").unwrap();
    assert_eq!(
        (&echo["plugin"], &echo["input"]["required"], &echo["output"]["properties"]["text"]["type"]),
        (&json!("echo"), &json!(["text"]), &json!("string"))
    );
    peer.ok("Authenticate", json!({ "token": "not needed here" }));
}

#[test]
fn a_stop_lets_calls_finish_and_fails_those_that_will_not() {
    let sandbox = Sandbox::with_probe();
    let mut host = sandbox.configure("limits.shutdown = '2s'").serve();
    let mut peer = host.connect();
    let finishing = peer.send("Spawn", json!(format!("echo started; {}", until_exists("go"))));
    peer.progress(finishing);
    let endless = peer.begin_wait("Wait", "never");
    peer.ok("Shutdown", json!(null));
    peer.fails("Build", json!(null), "unavailable");
    sandbox.write("work/go", "");
    assert_eq!(peer.result(finishing), "exited with status 0");
    peer.failure(endless, "unavailable");
    assert!(host.wait().success());
    assert_eq!(sandbox.processes(), [0; 0]);
}

//! `StartNewTask` with a key starts one task, however often it is sent.

use crate::support::*;

fn keyed(key: &str, script: &str) -> Value {
    json!({ "text": script, "idempotencyKey": key, "configuration": { "runner": "shell" } })
}

#[test]
fn a_key_starts_one_task_through_races_and_a_kill_until_that_is_deleted() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let request = keyed("nightly", "echo once >> ran");
    let mut racers: Vec<_> = (0..8).map(|_| host.connect()).collect();
    let calls: Vec<_> = racers.iter_mut().map(|racer| racer.send("StartNewTask", request.clone())).collect();
    let id = peer.start(request.clone());
    for (racer, call) in racers.iter_mut().zip(calls) {
        assert_eq!(racer.result(call)["taskId"], id);
    }
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");

    host.stop_with(Signal::KILL);
    let host = sandbox.serve();
    let mut peer = host.connect();
    let mut renewed = request.clone();
    renewed["configuration"]["openRouterApiKey"] = "another".into();
    assert_eq!(peer.start(renewed), id);
    assert_eq!((peer.task(&id)["turns"].take(), sandbox.sh("cat ran")), (json!(1), "once\n".into()));
    assert_contains(peer.fails("StartNewTask", keyed("nightly", "echo other"), "conflict"), &id);
    assert_contains(peer.fails("StartNewTask", keyed("", "true"), "invalid_data"), "idempotencyKey");

    peer.ok("DeleteTask", json!({ "taskId": id }));
    let again = peer.start(request);
    peer.task_at_rest(&again);
    assert_eq!(sandbox.sh("cat ran"), "once\nonce\n");
}

#[test]
fn a_repeat_leaves_the_running_task_alone_and_a_key_is_one_callers_in_one_directory() {
    let sandbox = Sandbox::with_tasks();
    let token = sandbox.configure("listeners.tcp.address = 0").token(&["ci", "--grant", "shell"]);
    let (sandbox, host, mut peer) = sandbox.served();
    let mut request = keyed("k", &until_exists("gate"));
    let id = peer.start(request.clone());
    assert_eq!(peer.start(request.clone()), id);
    assert_eq!(peer.task(&id)["status"], "running");
    assert_ne!(host.connect_with(&token).start(request.clone()), id);
    request["configuration"]["workingDirectory"] = sandbox.directory("work/other").into();
    assert_ne!(host.connect().start(request), id);
}

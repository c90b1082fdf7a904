//! One connection's `StartNewTask` calls, sent without waiting, act as if each had waited for the one before.

use crate::support::*;

fn start(peer: &mut Peer, script: &str, more: Value) -> u64 {
    let mut data = json!({ "text": script, "newTab": true, "configuration": { "runner": "shell" } });
    more.as_object().unwrap().iter().for_each(|(key, value)| data[key] = value.clone());
    peer.send("StartNewTask", data)
}

fn id_of(peer: &mut Peer, call: u64) -> String {
    text(&peer.result(call)["taskId"])
}

#[test]
fn they_are_created_in_order_whatever_each_has_to_do_first() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    let mut watcher = host.subscribe(&["taskCreated"]);
    let kinds = [
        json!({}),
        json!({ "configuration": { "runner": "shell", "workingDirectory": sandbox.directory("other") } }),
        json!({}),
        json!({ "configuration": { "runner": "shell", "apiKey": "a secret" } }),
        json!({}),
    ];
    let calls = Vec::from_iter((0..150).map(|number| match number % 37 {
        0 => start(&mut peer, "true", json!({ "idempotencyKey": number.to_string() })),
        _ => start(&mut peer, "true", kinds[number % kinds.len()].clone()),
    }));
    let current = peer.send("CloseTask", json!({}));
    let ids = Vec::from_iter(calls.into_iter().map(|call| id_of(&mut peer, call)));
    assert_eq!(Vec::from_iter(ids.iter().map(|_| text(&watcher.next_event().payload[0]))), ids);
    assert_eq!(Some(&id_of(&mut peer, current)), ids.last());
}

#[test]
fn they_keep_their_order_if_their_jobs_start_in_a_newer_generation() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    peer.shell_to_rest("true");
    let (mut watcher, mut other, lock) =
        (host.subscribe(&["taskCreated"]), host.connect(), sandbox.lock_store());
    // One with a secret has more to do.
    let kinds = [json!({ "configuration": { "runner": "shell", "apiKey": "a secret" } }), json!({})];
    let calls = Vec::from_iter((0..8).map(|number| start(&mut peer, "true", kinds[number % 2].clone())));
    wait_until("each has a job", || other.status()["jobs"].as_array().unwrap().len() >= calls.len());
    other.ok("ReloadPlugin", json!({ "name": "tasks" }));
    drop(lock);
    let ids = Vec::from_iter(calls.into_iter().map(|call| id_of(&mut peer, call)));
    assert_eq!(Vec::from_iter(ids.iter().map(|_| text(&watcher.next_event().payload[0]))), ids);
}

#[test]
fn they_wait_for_the_store_side_by_side_and_any_other_ordered_call_waits_for_them_all() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    peer.shell_to_rest("true");
    let (mut other, lock) = (host.connect(), sandbox.lock_store());
    let calls = [0; 3].map(|_| start(&mut peer, "sleep 600", json!({})));
    let cancel = peer.send("CancelTask", json!({}));
    wait_until("each has a job", || other.status()["jobs"].as_array().unwrap().len() >= 3);
    drop(lock);
    let ids = calls.map(|call| id_of(&mut peer, call));
    assert_eq!(id_of(&mut peer, cancel), ids[2]);
    assert_eq!(ids.map(|id| text(&peer.task(&id)["status"])), ["running", "running", "cancelled"]);
}

#[test]
fn one_that_replaces_the_last_finds_that_and_one_that_is_refused_holds_up_none() {
    let (_sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let calls = [("sleep 600", true), ("sleep 600", true), ("", true), ("sleep 600", false)]
        .map(|(script, new_tab)| start(&mut peer, script, json!({ "newTab": new_tab })));
    peer.failure(calls[2], "invalid_data");
    let ids = [0, 1, 3].map(|at| id_of(&mut peer, calls[at]));
    assert_eq!(ids.map(|id| peer.task(&id)["status"] == "running"), [true, false, true]);
}

const REFUSE_THE_DOOMED: &str = "CREATE TRIGGER refuse BEFORE INSERT ON entries \
    WHEN CAST(NEW.value AS TEXT) LIKE '%doomed%' BEGIN SELECT RAISE(ABORT, 'no'); END";

#[test]
fn one_that_replaces_the_last_passes_over_one_that_could_not_be_stored() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let call = start(&mut peer, "sleep 600", json!({}));
    let earlier = id_of(&mut peer, call);
    sandbox.alter_store(REFUSE_THE_DOOMED);
    let doomed = start(&mut peer, "echo doomed", json!({}));
    let replacing = start(&mut peer, "true", json!({ "newTab": false }));
    peer.failure(doomed, "unavailable");
    id_of(&mut peer, replacing);
    assert_ne!(peer.task(&earlier)["status"], "running");
}

#[test]
fn if_none_can_be_stored_the_earlier_task_is_still_the_current_one() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let earlier = peer.shell_to_rest("true");
    sandbox.alter_store(REFUSE_THE_DOOMED);
    for call in [0; 12].map(|_| start(&mut peer, "echo doomed", json!({}))) {
        peer.failure(call, "unavailable");
    }
    assert_eq!(peer.ok("CloseTask", json!({}))["taskId"], earlier);
}

//! Reloads while work is in flight.

use std::collections::BTreeSet;
use std::fs;

use tokio_util::sync::CancellationToken;

use crate::support::*;

fn reload(peer: &mut Peer, name: &str) -> Value {
    peer.ok("ReloadPlugin", json!({ "name": name }))
}

/// The host's descriptors, the sandbox's processes, and the staged libraries.
fn footprint(sandbox: &Sandbox, host: &Host) -> [usize; 3] {
    let own_directory =
        fs::read_dir(sandbox.data_dir().join("hosts")).unwrap().next().unwrap().unwrap().path();
    let count = |directory| fs::read_dir(directory).unwrap().count();
    [count(format!("/proc/{}/fd", host.pid()).into()), sandbox.processes().len(), count(own_directory)]
}

#[test]
fn reloads_under_load_lose_nothing_and_leave_nothing() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut reloader = host.subscribe(&["plugin*"]);
    let mut callers: Vec<_> = (0..3).map(|_| host.connect()).collect();
    let builds =
        [("second", fs::read(artifact(PROBE_NEXT)).unwrap()), ("first", fs::read(artifact(PROBE)).unwrap())];
    let (idle, stop) = (footprint(&sandbox, &host), CancellationToken::new());
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            callers.iter_mut().map(|peer| scope.spawn(|| call_until(peer, &stop))).collect();
        let _stop_even_on_panic = stop.drop_guard_ref();
        for (name, bytes) in builds.iter().cycle().take(10) {
            sandbox.install_bytes(bytes, PROBE);
            assert_eq!(reloader.next_event().name, "pluginLoaded");
            assert_eq!(reloader.ok("Build", json!(null)), *name);
        }
        stop.cancel();
        for thread in threads {
            assert_eq!(thread.join().unwrap(), ["first".to_owned(), "second".to_owned()].into());
        }
    });
    wait_until("descriptors, processes and copies are as at the start", || {
        footprint(&sandbox, &host) == idle
    });
    assert_eq!(
        (&reloader.plugin("probe")["generation"].take(), &reloader.status()["disconnects"].take()),
        (&json!(11), &json!({}))
    );
}

/// Keeps eight calls in flight, half of them nested, and returns the answers it saw.
fn call_until(peer: &mut Peer, stop: &CancellationToken) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    while !stop.is_cancelled() {
        let calls: Vec<_> = (0..4)
            .flat_map(|_| [peer.send("Build", json!(null)), peer.send("Relay", json!(["Build", null]))])
            .collect();
        seen.extend(calls.into_iter().map(|id| text(&peer.result(id))));
    }
    seen
}

#[test]
fn an_old_generation_finishes_its_call_and_order_holds_across_the_reload() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["pluginLoaded"]);
    let old = peer.begin_wait("WaitInOrder", "one");
    let queued = peer.send("WaitInOrder", json!("two"));
    sandbox.install(PROBE_NEXT, PROBE);
    peer.next_event();
    assert_eq!(
        (peer.ok("Build", json!(null)), peer.status()["draining"][0]["generation"].take()),
        (json!("second"), json!(1))
    );
    assert!(!peer.has_heard_of(queued));
    peer.announce("one");
    peer.progress(queued);
    peer.announce("two");
    assert_eq!((peer.result(old), peer.result(queued)), (json!("first"), json!("second")));
    wait_until("the old worker is gone", || sandbox.count_named("hp:probe") == 1);
}

#[test]
fn each_event_reaches_exactly_one_generation() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let (mut peer, mut watcher) = (host.connect(), host.subscribe(&["probed"]));
    let mut announced = Vec::new();
    for _ in 0..10 {
        let reloading = peer.send("ReloadPlugin", json!({ "name": "probe" }));
        while !peer.has_heard_of(reloading) {
            announced.push(format!("{:06}", announced.len()));
            peer.announce(announced.last().unwrap());
        }
        peer.result(reloading);
    }
    let mut handled: Vec<_> = announced.iter().map(|_| text(&watcher.next_event().payload[1])).collect();
    handled.sort();
    assert_eq!(handled, announced);
}

#[test]
fn past_the_draining_limit_a_reload_conflicts() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("limits.draining_generations = 2").serve();
    let mut peer = host.connect();
    for _ in 0..2 {
        peer.begin_wait("Wait", "gate");
        reload(&mut peer, "probe");
    }
    assert_contains(
        peer.fails("ReloadPlugin", json!({ "name": "probe" }), "conflict"),
        "limits.draining_generations",
    );
    peer.announce("gate");
    wait_until("both have drained", || peer.status()["draining"] == json!([]));
    assert_eq!(reload(&mut peer, "probe")["generation"], 4);
}

/// Replaces both libraries with files that have other hashes, and waits until both have loaded.
fn replace_tasks_and_process(sandbox: &Sandbox, host: &Host, round: u8) {
    let mut watcher = host.subscribe(&["plugin*"]);
    for library in [TASKS, PROCESS] {
        sandbox.install_bytes(&[fs::read(artifact(library)).unwrap(), vec![round]].concat(), library);
    }
    assert_eq!([watcher.next_event().name, watcher.next_event().name], ["pluginLoaded"; 2]);
}

#[test]
fn a_streaming_task_survives_reloads_of_tasks_and_process_with_its_output_whole() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell("i=0; until [ -e stop ]; do i=$((i+1)); echo $i; sleep 0.002; done; echo $i > last");
    let mut events = peer.events_until("say:command_output");
    (0..3).for_each(|round| replace_tasks_and_process(&sandbox, &host, round));
    let next_turn = format!("echo next; {}", until_exists("end"));
    peer.ok("SendMessage", json!({ "text": next_turn }));
    assert_eq!(peer.status()["jobs"][0]["generation"], 1);
    sandbox.write("work/stop", "");
    events.extend(peer.events_until("taskCompleted"));

    let last: u32 = fs::read_to_string(sandbox.path("work/last")).unwrap().trim().parse().unwrap();
    let expected: String = (1..=last).map(|line| format!("{line}\n")).collect();
    assert_eq!(closed_text(&events, "say:command_output"), expected);
    peer.event("say:command_output");
    assert_eq!(peer.said(&id, "command_output").concat(), expected + "next\n");
    assert_eq!(peer.status()["jobs"][0]["generation"], 4, "the next turn runs in the new code");
    wait_until("the old generations have gone", || peer.status()["draining"] == json!([]));
}

#[test]
fn a_task_can_be_cancelled_after_tasks_and_process_were_reloaded() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell("echo started; sleep 600");
    peer.event("say:command_output");
    replace_tasks_and_process(&sandbox, &host, 0);
    peer.write(&unanswered("CancelTask", json!(null)));
    assert_eq!(
        labels(&peer.events_until("taskResumable")),
        ["taskAborted", "ask:resume_task", "taskResumable"]
    );
    assert_eq!(peer.task(&id)["status"], "cancelled");
    wait_until("only the host and two workers are left", || sandbox.processes().len() == 3);
}

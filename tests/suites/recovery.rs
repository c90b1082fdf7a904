//! Tasks through the death of a host or a plugin, and among several hosts.

use std::time::Duration;

use crate::support::*;

const LONG_TASK: &str = "echo before; (setsid sleep 600 &); sleep 600";

fn start_long_task(sandbox: &Sandbox, peer: &mut Peer) -> String {
    let id = peer.shell(LONG_TASK);
    peer.event("say:command_output");
    wait_until("both children are running", || sandbox.count_named("sleep") == 2);
    id
}

#[test]
fn after_the_host_is_killed_the_task_is_interrupted_and_can_be_continued() {
    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.serve();
    let id = start_long_task(&sandbox, &mut host.connect());
    host.stop_with(Signal::KILL);
    wait_within(Duration::from_secs(5), "no process is left", || {
        sandbox.processes().is_empty().then_some(())
    });

    let host = sandbox.serve();
    let mut peer = host.connect();
    let listed = &peer.ok("ListTasks", json!(null))["tasks"][0];
    assert_eq!((&listed["taskId"], &listed["status"]), (&json!(id), &json!("interrupted")));
    assert_eq!(
        (peer.said(&id, "text"), peer.said(&id, "command_output")),
        (vec![LONG_TASK.to_owned()], vec!["before\n".to_owned()])
    );

    peer.write(
        &[unanswered("ResumeTask", json!(id)), unanswered("SendMessage", json!({ "text": "echo after" }))]
            .concat(),
    );
    let expected = "taskCreated taskFocused ask:resume_task taskResumable taskAskResponded say:user_feedback taskStarted \
        say:command_output say:completion_result taskCompleted";
    assert_eq!(labels(&peer.events_until("taskCompleted")).join(" "), expected);
    assert_eq!(peer.said(&id, "command_output"), ["before\n", "after\n"]);
    assert!(!peer.ok("GetMessages", json!(null)).to_string().contains(r#""partial":true"#));
    assert_eq!(
        std::fs::read_dir(sandbox.data_dir().join("hosts")).unwrap().count(),
        1,
        "the dead host's files are swept"
    );
}

#[test]
fn sigterm_leaves_tasks_resumable_and_no_process() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let id = start_long_task(&sandbox, &mut peer);
    peer.ok("SendMessage", json!({ "text": "echo queued" }));
    assert!(host.stop_with(Signal::TERM).success());
    assert_eq!((sandbox.processes(), sandbox.socket().exists()), (vec![], false));
    assert_eq!(
        labels(&peer.events_until("taskResumable")),
        ["queuedMessagesUpdated", "taskAborted", "ask:resume_task", "taskResumable"]
    );

    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(peer.task(&id)["status"], "interrupted");
    peer.ok("ResumeTask", json!({ "taskId": id, "text": "echo new" }));
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    assert_eq!(peer.said(&id, "command_output"), ["before\n", "queued\n", "new\n"]);
}

#[test]
fn two_hosts_on_one_data_directory_cannot_run_one_task_at_once() {
    let sandbox = Sandbox::with_tasks();
    let (mut first, second) =
        (sandbox.serve(), sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "second"])));
    let id = start_long_task(&sandbox, &mut first.connect());
    let mut peer = second.connect();
    let seen = peer.task(&id);
    assert_eq!(
        (&seen["status"], &seen["host"]),
        (&json!("running"), &json!(format!("unix://{}", first.socket.display())))
    );
    peer.ok("SendMessage", json!({ "taskId": id, "text": "true" }));
    peer.fails("DeleteTask", json!({ "taskId": id }), "conflict");
    assert_eq!((&peer.task(&id)["turns"], &peer.status()["jobs"]), (&json!(1), &json!([])));
    first.stop_with(Signal::KILL);
    assert_eq!(peer.task_at_rest(&id)["status"], "interrupted");
    peer.ok("SendMessage", json!({ "taskId": id, "text": "true" }));
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
}

#[test]
fn of_two_hosts_that_race_for_a_task_one_runs_it() {
    let sandbox = Sandbox::with_tasks();
    let hosts = [sandbox.serve(), sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "second"]))];
    let mut peers = hosts.each_ref().map(Host::connect);
    for _ in 0..10 {
        let id = peers[0].shell("true");
        peers[0].task_at_rest(&id);
        wait_until("the key is free", || !peers[0].status()["jobs"].to_string().contains(&id));
        // A read waits behind the write that gives the key back.
        peers[0].task(&id);
        let calls = peers
            .each_mut()
            .map(|peer| peer.send("SendMessage", json!({ "taskId": id, "text": "sleep 600" })));
        (0..2).for_each(|index| _ = peers[index].result(calls[index]));
        let runners = peers.each_mut().map(|peer| peer.status()["jobs"].to_string().contains(&id));
        assert_ne!(runners[0], runners[1]);
        assert_eq!(peers[0].task(&id)["turns"], 2);
    }
}

#[test]
fn clients_hear_of_the_failure_when_a_plugin_is_killed_mid_task() {
    for (plugin, cause) in [
        ("process", "the plugin `process` was killed by SIGKILL"),
        ("tasks", "the tasks plugin stopped unexpectedly"),
    ] {
        let sandbox = Sandbox::with_tasks();
        let host = sandbox.serve();
        let mut peer = host.subscribe(&["message", "taskFailed", "taskAborted"]);
        let id = start_long_task(&sandbox, &mut peer);
        peer.kill_plugin(plugin);
        let events = peer.events_until("taskAborted");
        assert_eq!(labels(&events), ["say:error", "taskFailed", "taskAborted"]);
        assert_eq!(closed_text(&events, "say:command_output"), "before\n");
        assert_contains(closed_text(&events, "say:error"), cause);
        assert_eq!(peer.task(&id)["status"], "failed");
        wait_until("its children are gone", || sandbox.count_named("sleep") == 0);
        peer.ok("SendMessage", json!({ "text": "true" }));
        assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    }
}

#[test]
fn a_message_sent_just_as_a_turn_ends_is_never_lost() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut peer, mut reloader) = (host.connect(), host.connect());
    let id = peer.shell("echo 0");
    for number in 1..=120 {
        // Each message goes out at another moment of the turn before it, from its start to just past its end.
        peer.event(["say:command_output", "taskStarted", "taskIdle"][number % 3]);
        std::thread::sleep(Duration::from_micros(number as u64 * 37 % 4000));
        if number % 10 == 0 {
            reloader.send("ReloadPlugin", json!({ "name": "tasks" }));
        }
        peer.write(&unanswered("SendMessage", json!({ "text": format!("echo {number}") })));
        peer.events_until_one(|event| event.message()["text"] == format!("echo {number}"));
    }
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    assert_eq!(
        peer.said(&id, "command_output"),
        (0..=120).map(|number| format!("{number}\n")).collect::<Vec<_>>()
    );
}

#[test]
fn every_task_is_failed_even_if_tasks_is_killed_again_while_it_recovers() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut peer, mut loads) = (host.subscribe(&["taskAborted"]), host.subscribe(&["pluginLoaded"]));
    let mut running: Vec<_> = (0..20).map(|_| peer.shell("sleep 600")).collect();
    peer.kill_plugin("tasks");
    let successor = loads.next_event().payload["pid"].as_u64().unwrap() as u32;
    let mut aborted = vec![text(&peer.next_event().payload[0])];
    signal(successor, Signal::KILL);
    aborted.extend((1..20).map(|_| text(&peer.next_event().payload[0])));
    running.sort();
    aborted.sort();
    assert_eq!(aborted, running);
}

#[test]
fn a_removed_tasks_plugin_still_finishes_its_queue() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["pluginUnloaded", "taskIdle"]);
    peer.shell(&until_exists("go"));
    peer.ok("SendMessage", json!({ "text": "touch queued" }));
    std::fs::remove_file(sandbox.path("plugins").join(TASKS)).unwrap();
    peer.event("pluginUnloaded");
    sandbox.write("work/go", "");
    (0..2).for_each(|_| _ = peer.event("taskIdle"));
    assert!(sandbox.path("work/queued").exists());
}

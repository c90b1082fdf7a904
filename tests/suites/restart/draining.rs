//! `stop --drain`.

use super::*;

#[test]
fn a_drain_refuses_new_work_and_waits_for_that_of_every_host_of_the_line() {
    let sandbox = Sandbox::with_agent(&[], "");
    [ECHO, PROCESS, TERMINAL].into_iter().for_each(|library| sandbox.install(library, library));
    let (sandbox, mut host, mut peer) = sandbox.served();
    let (resting, old) = (peer.shell_to_rest("true"), peer.held_shell("go"));
    sandbox.restart();
    let terminal = peer.ok("OpenTerminal", json!({}))["terminalId"].take();
    let asking = peer.start_task(&asking(command_call("true")), json!({}));
    peer.pending_ask(&asking);

    let draining = start(&mut sandbox.command(&["stop", "--drain"]));
    wait_until("it is draining", || peer.status()["windingDown"] == "forStop");
    let new_work = [
        ("StartNewTask", json!({ "text": "true" })),
        ("SendMessage", json!({ "taskId": resting, "text": "true" })),
        ("OpenTerminal", json!({})),
        ("Echo", json!({ "text": "" })),
        ("RestartHost", json!({})),
    ];
    for (command, data) in new_work {
        assert_contains(peer.fails(command, data, "unavailable"), "takes no new work");
    }
    peer.ok("SendMessage", json!({ "taskId": old, "text": "touch queued" }));
    peer.decide(&asking, true);
    assert_eq!(peer.ending(&asking).unwrap(), "[allow_once]");
    peer.ok("WriteTerminal", json!({ "terminalId": terminal, "text": "exit\r" }));
    assert_eq!(peer.task(&old)["status"], "running");
    sandbox.write("work/go", "");
    let said = Finished::wait(draining);
    assert_contains(&said.stderr, &format!("the job task {old}"));
    said.succeeded();
    assert!(host.wait().success());

    let host = sandbox.serve();
    let task = host.connect().task(&old);
    assert_eq!(column(&task["queuedMessages"], "text"), ["touch queued"], "{task}");
    assert_eq!(host.connect().said(&old, "completion_result").len(), 1);
    assert!(!sandbox.path("work/queued").exists());
    sandbox.run(&["stop", "--drain"]).succeeded();
}

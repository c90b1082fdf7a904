//! What a harness sees of a task: its usage, its messages and its id.

use crate::support::*;

#[test]
fn usage_is_counted_as_it_comes_and_is_partial_where_some_is_missing() {
    let (sandbox, mut host, mut peer) = Sandbox::with_agent(&[], "").served();
    let ends = json!(["result", { "stopReason": "end_turn", "usage": { "totalTokens": 33, "inputTokens": 30, "outputTokens": 3 } }]);
    let id = peer.start_task(
        &script(json!([&round(0.5)[..], &[json!(["say", "done"]), ends]].concat())),
        unattended(json!({})),
    );
    let whole = json!({ "totalTokensIn": 30, "totalTokensOut": 3, "totalCost": 0.5, "contextTokens": 1, "requests": 2 });
    assert_eq!(peer.task_at_rest(&id)["tokenUsage"], whole);

    let euros =
        json!(["update", { "sessionUpdate": "usage_update", "cost": { "amount": 2.0, "currency": "EUR" } }]);
    let id = peer.start_task(&script(json!([euros])), json!({}));
    let used = peer.task_at_rest(&id)["tokenUsage"].take();
    assert_eq!([&used["totalCost"], &used["otherCosts"]["EUR"]], [0.0, 2.0]);

    let stalls = script(json!([&round(0.5)[..], &[json!(["say", "and"]), json!(["stall"])]].concat()));
    let ids = [(); 2].map(|()| peer.start_task(&stalls, unattended(json!({}))));
    for id in &ids {
        wait_until("it stalls", || peer.said(id, "text").last().is_some_and(|said| said == "and"));
    }
    peer.ok("CancelTask", json!(ids[0]));
    host.stop_with(Signal::KILL);
    let host = sandbox.serve();
    let mut peer = host.connect();
    for id in ids {
        let used = peer.task(&id)["tokenUsage"].take();
        assert_eq!(json!([used["totalCost"], used["requests"], used["partial"]]), json!([0.5, 2, true]));
        assert!(!peer.ok("GetMessages", json!({ "taskId": id })).to_string().contains(r#""partial":true"#));
    }
}

#[test]
fn a_new_message_id_starts_a_message_and_a_request_that_is_taken_back_stops_waiting() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let chunk = |id: &str, text: &str| json!(["update", { "sessionUpdate": "agent_message_chunk", "messageId": id, "content": { "type": "text", "text": text } }]);
    let id = peer.start_task(&script(json!([chunk("1", "a"), chunk("1", "b"), chunk("2", "c")])), json!({}));
    assert_eq!(peer.ending(&id).unwrap(), "c");
    assert_eq!(peer.said(&id, "text")[1..], ["ab", "c"]);

    let take_back = json!(["send", { "method": "$/cancel_request", "params": { "requestId": "ask" } }]);
    let steps = json!([
        ["ask", command_call("make")],
        ["await file", "go"],
        take_back,
        ["await verdict"],
        ["await file", "end"]
    ]);
    let id = peer.start_task(&script(steps), json!({}));
    peer.pending_ask(&id);
    sandbox.write("work/go", "");
    wait_until("it no longer waits", || peer.task(&id)["status"] == "running");
    sandbox.write("work/end", "");
    peer.ending(&id).unwrap();
    assert_contains(std::fs::read_to_string(sandbox.path("work/agent.log")).unwrap(), "-32800");
}

#[test]
fn a_task_that_waits_for_an_agent_is_listed_as_queued_and_its_time_does_not_run() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "plugins.acp.max_agents = 1").served();
    peer.start_task(&script(json!([["await file", "go"]])), json!({}));
    wait_until("the first has its agent", || sandbox.agents_running() == 1);
    let id = peer.start_task("hello", json!({ "turnTimeout": 1.9 }));
    // That notice comes after two seconds.
    wait_until("it says that it waits", || peer.said(&id, "text").len() == 2);
    assert_eq!(peer.task(&id)["heldBy"], "max_agents");
    assert_eq!(sandbox.run(&["task", "list"]).succeeded().matches("queued").count(), 1);
    peer.ok("CancelTask", json!(id));
    assert_eq!(peer.task(&id)["heldBy"], Value::Null);
}

#[test]
fn a_unique_start_or_end_of_an_id_will_do() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let ids = ["true", "true"].map(|script| peer.shell(script));
    ids.iter().for_each(|id| drop(peer.ending(id)));
    let (start, end) = (&ids[0][..30], &ids[0][28..]);
    assert_eq!(sandbox.run(&["resume", &end.to_uppercase(), "echo again"]).succeeded(), "again\n");
    assert_contains(sandbox.run(&["task", "show", start]).succeeded(), "echo again");
    assert_contains(sandbox.run(&["task", "cancel", end]).succeeded(), &ids[0]);
    sandbox.run(&["task", "delete", &ids[0][..4]]).failed_with(&["several tasks", &ids[0], &ids[1]]);
    peer.fails("GetTask", json!(ids[0][33..]), "not_found");
    assert_contains(sandbox.run(&["task", "delete", end]).succeeded(), &ids[0]);
}

#[test]
fn a_task_below_a_workspace_is_listed_and_is_left_as_it_was_once_its_directory_has_gone() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut peer, directory) = (host.connect(), sandbox.directory("work/.hotplate-worktrees/w"));
    let id = peer.start_task("true", json!({ "runner": "shell", "workingDirectory": directory }));
    let before = peer.task_at_rest(&id);
    assert_contains(sandbox.run(&["task", "list", "--workspace", "."]).succeeded(), &id);
    std::fs::remove_dir(&directory).unwrap();
    for command in ["ResumeTask", "SendMessage"] {
        assert_contains(peer.fails(command, json!({ "taskId": id, "text": "true" }), "conflict"), &directory);
    }
    assert_eq!(peer.task(&id), before);
}

//! How an ask ended, and where a turn was stopped: stored, and shown by the command line.

use crate::support::*;

/// Each message that has an outcome, as its kind and that outcome.
fn outcomes(peer: &mut Peer, id: &str) -> Vec<String> {
    let page = peer.ok("GetMessages", json!({ "taskId": id }));
    let settled =
        page["messages"].as_array().unwrap().iter().filter(|message| message["outcome"].is_string());
    settled.map(|message| format!("{} {}", text(&message["ask"]), text(&message["outcome"]))).collect()
}

fn start_waiting(peer: &mut Peer) -> String {
    let id = peer.start_task(&asking(command_call("make")), json!({}));
    peer.pending_ask(&id);
    id
}

#[test]
fn an_answer_is_stored_with_its_ask_and_only_subscribers_hear_of_that() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve();
    let (mut peer, mut subscriber) = (host.connect(), host.connect());
    subscriber.ok("Subscribe", json!({ "events": ["taskAskSettled"] }));
    let commands = ["allowed", "yes", "no", "denied"];
    let steps = commands.map(|line| [json!(["ask", command_call(line)]), json!(["await verdict"])]);
    let settings = json!({
        "autoApprovalEnabled": true, "alwaysAllowExecute": true, "allowedCommands": ["allowed"], "deniedCommands": ["denied"]
    });
    let id = peer.start_task(&script(json!(steps.as_flattened())), settings);
    let ts = peer.pending_ask(&id)["ts"].take();
    peer.decide(&id, true);
    assert_eq!(json!(subscriber.event("taskAskSettled").payload), json!([id, ts, "approved"]));
    peer.decide(&id, false);
    let heard = peer.events_until("taskCompleted");
    assert_eq!(heard.iter().filter(|event| event.label() == "ask:command").count(), commands.len());
    assert!(heard.iter().all(|event| event.label() != "taskAskSettled"));

    let [shown, exported] = ["show", "export"].map(|verb| sandbox.run(&["task", verb, &id]).succeeded());
    let words = ["approved by a setting", "approved", "rejected", "refused by a setting"];
    for (line, outcome) in commands.into_iter().zip(words) {
        assert_contains(&shown, &format!("[ask:command] {outcome}\n{line}\n"));
        assert_contains(&exported, &format!("**Command, {outcome}:**\n\n```sh\n{line}\n"));
    }
}

#[test]
fn an_ask_that_gets_no_answer_says_why() {
    let (sandbox, mut host, mut peer) = Sandbox::with_agent(&[], "").served();
    for stop in ["CancelTask", "CloseTask"] {
        let id = start_waiting(&mut peer);
        peer.ok(stop, json!(id));
        assert_eq!(outcomes(&mut peer, &id), ["command cancelled", "resume_task cancelled"], "{stop}");
    }
    let steps = json!([["ask", command_call("make")], ["await file", "go"], ["exit"]]);
    let id = peer.start_task(&script(steps), json!({}));
    peer.pending_ask(&id);
    sandbox.write("work/go", "");
    peer.ending(&id).unwrap_err();
    assert_eq!(outcomes(&mut peer, &id), ["command failed"]);
    for plugin in ["acp", "tasks"] {
        let id = start_waiting(&mut peer);
        peer.kill_plugin(plugin);
        peer.events_until_one(|event| event.label() == "taskAborted" && event.payload[0] == id);
        wait_until("it has restarted", || peer.plugin(plugin)["state"] == "active");
        assert_eq!(outcomes(&mut peer, &id), ["command failed"], "{plugin}");
    }
    let id = start_waiting(&mut peer);
    host.stop_with(Signal::TERM);
    let host = sandbox.serve();
    assert_eq!(outcomes(&mut host.connect(), &id), ["command interrupted", "resume_task interrupted"]);
}

#[test]
fn a_crash_of_the_host_stays_in_the_transcript_however_the_task_is_continued() {
    let (sandbox, mut host, mut peer) = Sandbox::with_agent(&[], "").served();
    let [sent, resumed, run] = [(); 3].map(|()| start_waiting(&mut peer));
    host.stop_with(Signal::KILL);
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(outcomes(&mut peer, &sent), ["command interrupted"], "before anything is written");
    peer.ok("SendMessage", json!({ "taskId": sent, "text": "again" }));
    peer.ok("ResumeTask", json!({ "taskId": resumed, "text": "again" }));
    let told = sandbox.run(&["resume", &run, "again"]).stderr;
    assert_contains(told, "not answered (the task was interrupted): run: make");
    for id in [&sent, &resumed, &run] {
        peer.ending(id).unwrap();
        assert_eq!(outcomes(&mut peer, id), ["command interrupted", "resume_task interrupted"]);
    }
    assert_contains(sandbox.last_prompt(), "Command requested (never answered): make");
    let mark = "the turn was interrupted, because its host stopped\n";
    assert_contains(sandbox.run(&["task", "show", &sent]).succeeded(), &format!("[ask:resume_task] {mark}"));
    assert_contains(sandbox.run(&["task", "export", &sent]).succeeded(), &format!("**Stopped:** {mark}"));
}

#[test]
fn a_message_can_queue_behind_an_ask_and_a_queue_can_run_without_a_new_message() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let id = start_waiting(&mut peer);
    peer.ok("SendMessage", json!({ "taskId": id, "text": "later", "queue": true }));
    let task = peer.task(&id);
    assert_eq!([&task["status"], &task["queuedMessages"][0]["text"]], ["waiting", "later"]);
    peer.ok("CancelTask", json!(id));
    peer.ok("ResumeTask", json!(id));
    assert_eq!(peer.task(&id)["status"], "cancelled");
    for _ in 0..2 {
        peer.ok("ResumeTask", json!({ "taskId": id, "runQueued": true }));
        assert_eq!(peer.task_at_rest(&id)["status"], "completed");
        assert_eq!(peer.said(&id, "user_feedback"), ["later"]);
    }
}

#[test]
fn show_and_export_do_not_break_a_line_where_its_text_was_stored_in_pieces() {
    let sandbox = Sandbox::with_agent(&[], "");
    let line = "x€".repeat(20_000);
    let host = sandbox.serve();
    let mut peer = host.connect();
    let id = peer.start_task(&script(json!([["say", "<"], ["say", line], ["say", ">"]])), json!({}));
    peer.ending(&id).unwrap();
    for (verb, before) in [("show", "[say:text]\n"), ("export", "\n\n")] {
        assert!(
            sandbox.run(&["task", verb, &id]).succeeded().contains(&format!("{before}<{line}>\n")),
            "{verb}"
        );
    }
}

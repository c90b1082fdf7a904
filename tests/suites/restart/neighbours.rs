//! Hosts that share only a data directory.

use super::*;

#[test]
fn a_client_follows_answers_messages_and_cancels_the_task_of_a_private_host() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "other.sock"]));
    let (mut console, mut roo) = (host.subscribe(&["*"]), host.connect());
    let mut private = sandbox.command(&["serve", "--role", "private"]);
    let private = sandbox.serve_with(private.stdin(std::process::Stdio::piped()));
    let id = private.connect().start_task(&asking(command_call("true")), json!({}));
    let ask = console.event("ask:command");
    assert_eq!(ask.envelope["subject"], id);
    assert_eq!(roo.events_so_far(), [], "a stock client would take them for its own task's");

    // Also through a restart of the host that is following.
    let pid =
        Finished::of(&mut sandbox.command(&["restart", "--json", "--socket", "other.sock"])).json()["pid"]
            .take();
    let waiting = console.send("WaitTask", json!({ "taskId": id }));
    roo.ok(
        "SendMessage",
        json!({ "taskId": id, "queue": true, "text": script(json!([["say", "next"], ["await cancel"]])) }),
    );
    console.ok("AnswerAsk", json!({ "taskId": id, "askTs": ask.message()["ts"], "approve": true }));
    for peer in [&mut console, &mut roo] {
        let events = peer.events_until_one(|event| event.message()["text"] == "next");
        assert_eq!(events.iter().filter(|event| event.name == "taskCompleted").count(), 1);
    }
    let following = console.send("FollowPluginJob", json!({ "kind": "task", "key": id }));
    roo.ok("CancelTask", json!(id));
    assert_eq!(console.result(waiting)["status"], "cancelled");
    console.result(following);

    // Its next turn is not the private host's.
    roo.ok("SendMessage", json!({ "taskId": id, "text": asking(command_call("true")) }));
    roo.pending_ask(&id);
    assert_eq!((column(&roo.status()["jobs"], "key"), &roo.status()["pid"]), (vec![id], &pid));
}

//! Tool requests: settings that decide them, clients that answer them, and the command line.

use crate::support::*;

#[test]
fn an_ask_waits_for_any_client_and_takes_one_answer() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve();
    let mut starter = host.connect();
    let id = starter.start_task(&asking(edit_call("src/../a.txt")), json!({}));
    assert!(
        labels(&starter.events_until("taskInteractive"))
            .ends_with(&["ask:tool".into(), "taskInteractive".into()])
    );
    drop(starter);

    let mut later = host.connect();
    later.ok("ReloadPlugin", json!({ "name": "tasks" }));
    let ask = later.pending_ask(&id);
    let tool: Value = serde_json::from_str(&text(&ask["text"])).unwrap();
    assert_eq!(
        (later.task(&id)["status"].take(), &tool["tool"], &tool["path"], &tool["isOutsideWorkspace"]),
        (json!("waiting"), &json!("editedExistingFile"), &json!("a.txt"), &json!(false))
    );
    assert_contains(text(&tool["content"]), "@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    let answer = |ts: &Value| json!({ "taskId": id, "askTs": ts, "approve": true });
    later.fails("AnswerAsk", answer(&json!(1)), "conflict");
    later.ok("AnswerAsk", answer(&ask["ts"]));
    later.fails("AnswerAsk", answer(&ask["ts"]), "conflict");
    assert_eq!(labels(&later.events_until("taskAskResponded")), ["taskActive", "taskAskResponded"]);
    assert_eq!(later.ending(&id), Ok("[allow_once]".into()));
}

#[test]
fn asks_come_one_at_a_time_and_roos_buttons_answer_them() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let id = peer.start_task(
        &script(json!([
            ["ask", command_call("one")],
            ["ask", edit_call("two")],
            ["await verdict"],
            ["await verdict"]
        ])),
        json!({}),
    );
    for (label, button) in [("ask:command", "PressSecondaryButton"), ("ask:tool", "PressPrimaryButton")] {
        assert_eq!(
            peer.events_until("taskInteractive")
                .iter()
                .map(Event::label)
                .filter(|label| label.starts_with("ask:"))
                .collect::<Vec<_>>(),
            [label]
        );
        peer.write(&unanswered(button, json!(null)));
    }
    peer.ending(&id).unwrap();
    assert_eq!(peer.said(&id, "text")[1..].concat(), "[reject_once][allow_once]");
    peer.fails("PressPrimaryButton", json!(null), "conflict");
}

#[test]
fn a_queued_message_approves_nothing_and_one_sent_during_an_ask_rejects_it_with_a_reason() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let id = peer.start_task(
        &script(json!([["await file", "go"], ["ask", command_call("rm x")], ["await verdict"]])),
        json!({}),
    );
    peer.ok("SendMessage", json!({ "text": "queued" }));
    sandbox.write("work/go", "");
    assert_eq!(peer.pending_ask(&id)["text"], "rm x");
    peer.ok("SendMessage", json!({ "text": "keep that file" }));
    peer.ending(&id).unwrap();
    let prompts: Vec<_> = sandbox
        .agent_received("session/prompt")
        .iter()
        .map(|prompt| text(&prompt["params"]["prompt"][0]["text"]))
        .collect();
    assert_eq!(prompts[1..], ["The user rejected a tool call, and said: keep that file", "queued"]);
    assert_eq!(
        (&*peer.said(&id, "text")[1], peer.said(&id, "user_feedback")),
        ("[reject_once]", vec!["keep that file".into(), "queued".into()])
    );
}

#[test]
fn an_ask_ends_with_its_turn() {
    let (sandbox, mut host, mut peer) = Sandbox::with_agent(&[], "").served();
    let [cancelled, interrupted] = [(); 2].map(|()| peer.start_task(&asking(command_call("ls")), json!({})));
    let asks = [&cancelled, &interrupted]
        .map(|id| json!({ "taskId": id, "askTs": peer.pending_ask(id)["ts"], "approve": true }));
    peer.ok("CancelTask", json!(cancelled));
    host.stop_with(Signal::KILL);
    let host = sandbox.serve();
    let mut peer = host.connect();
    for (answer, status) in asks.into_iter().zip(["cancelled", "interrupted"]) {
        let task = peer.task(&text(&answer["taskId"]));
        assert_eq!((&task["status"], task.get("pendingAsk")), (&json!(status), None));
        peer.fails("AnswerAsk", answer, "conflict");
    }
}

#[test]
fn an_ask_that_the_agent_gives_up_on_is_withdrawn() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let elsewhere = json!({ "toolCallId": "d", "kind": "execute", "rawInput": { "command": "rm x", "workdir": "../other place" } });
    let steps =
        json!([["ask", command_call("denied")], ["ask", elsewhere], ["await verdict"], ["await file", "go"]]);
    let id = peer.start_task(
        &script(steps),
        json!({ "autoApprovalEnabled": true, "alwaysAllowExecute": true, "deniedCommands": ["denied"] }),
    );
    assert_eq!(
        peer.pending_ask(&id)["text"],
        format!("cd '{}' && rm x", sandbox.path("other place").display())
    );
    sandbox.write("work/go", "");
    peer.event("taskActive");
    assert_eq!(peer.ending(&id), Ok("ok".into()));
    assert_contains(sandbox.last_prompt(), "`denied` is on the list");
    assert_contains(sandbox.run(&["task", "show", &id]).succeeded(), "(the agent withdrew it)\ncd ");
}

/// "waits", or the agent's verdict.
fn decision(peer: &mut Peer, prompt: &str, configuration: Value) -> String {
    let id = peer.start_task(prompt, configuration);
    let status = wait_for("it is decided", || {
        Some(peer.task(&id)["status"].take()).filter(|status| status != "running")
    });
    let said = peer.said(&id, "text").into_iter().find(|text| text.ends_with("_once]"));
    peer.ok("CloseTask", json!(id));
    if status == "waiting" { "waits".into() } else { said.unwrap() }
}

#[test]
fn the_tasks_settings_over_the_hosts_decide_with_paths_resolved() {
    let defaults = "[plugins.tasks.defaults]\nautoApprovalEnabled = true\nalwaysAllowWrite = true\nalwaysAllowReadOnly = true\nalwaysAllowExecute = true\nallowedCommands = ['git']";
    let sandbox = Sandbox::with_agent(&[], defaults);
    std::os::unix::fs::symlink(sandbox.path("home"), sandbox.path("work/link")).unwrap();
    let host = sandbox.serve();
    let mut peer = host.connect();
    // The request names no path, and the announcement that does comes after it.
    let read = |path: &str| {
        let announcement = json!({ "sessionUpdate": "tool_call", "toolCallId": "r", "locations": [{ "path": path, "line": -1 }] });
        script(
            json!([["ask", { "toolCallId": "r", "kind": "read" }], ["update", announcement], ["await verdict"]]),
        )
    };
    let cases = [
        (asking(edit_call("a.txt")), json!({}), "[allow_once]"),
        (asking(edit_call("a.txt")), json!({ "autoApprovalEnabled": false }), "waits"),
        (asking(edit_call("link/a.txt")), json!({}), "waits"),
        (asking(edit_call("../a.txt")), json!({}), "waits"),
        (
            asking(edit_call("link/a.txt")),
            json!({ "alwaysAllowWriteOutsideWorkspace": true }),
            "[allow_once]",
        ),
        (read("a.txt"), json!({}), "[allow_once]"),
        (read("link/a.txt"), json!({}), "waits"),
        (asking(json!({ "toolCallId": "r", "kind": "read" })), json!({}), "waits"),
        (asking(command_call("git status")), json!({}), "[allow_once]"),
        (asking(command_call("git status; curl x")), json!({}), "waits"),
        (asking(command_call("git push")), json!({ "deniedCommands": ["git push"] }), "[reject_once]"),
        (asking(json!({ "toolCallId": "f", "kind": "fetch" })), json!({}), "waits"),
    ];
    for (prompt, configuration, expected) in cases {
        assert_eq!(decision(&mut peer, &prompt, configuration.clone()), expected, "{prompt} {configuration}");
    }
    let mistyped = json!({ "text": "hi", "configuration": { "deniedCommands": "rm" } });
    assert_contains(peer.fails("StartNewTask", mistyped, "invalid_data"), "configuration.deniedCommands");
}

#[test]
fn an_agent_is_told_of_a_refusal_but_not_for_ever() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let insisting = script(json!([["repeat"], ["ask", command_call("ls")], ["await verdict"]]));
    assert_contains(peer.run_task(&insisting, json!({ "mode": "careful", "customModes": [{ "slug": "careful", "name": "C", "roleDefinition": "r", "groups": [] }] })).unwrap_err(), "kept asking");
    assert_eq!(
        sandbox.last_prompt(),
        "A tool call was refused, because the mode `careful` may not run commands"
    );
    assert_eq!(peer.event("taskToolFailed").payload[1], "execute_command");
}

#[test]
fn with_no_terminal_run_rejects_and_names_yes() {
    let sandbox = Sandbox::with_agent(&[], "");
    let prompt = asking(command_call("make clean"));
    let refused = sandbox.run(&["run", "--oneshot", "--print", &prompt]);
    assert_eq!(refused.stdout, "[reject_once]\n");
    refused.failed_with(&["run: make clean", "--yes"]);
    assert_eq!(
        sandbox
            .run(&[
                "run",
                "--yes",
                "--sandbox=off",
                "--mode",
                "careful",
                "--model",
                "large",
                "--reasoning-effort",
                "high",
                &prompt
            ])
            .succeeded(),
        "[allow_once]\n"
    );
    assert_eq!(sandbox.agent_received("session/set_config_option").len(), 3);
}

#[test]
fn at_a_terminal_run_shows_the_diff_or_command_and_asks() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve();
    let asks = [edit_call("a.txt"), command_call("rm -rf x #\r\x1b[2Kls"), command_call("third")]
        .map(|call| [json!(["ask", call]), json!(["await verdict"])]);
    let steps =
        [&[json!(["say", "\x1b]0;title\x07thinking"]), json!(["await file", "go"])], asks.as_flattened()]
            .concat();
    let (mut terminal, mut run) = Terminal::run(&sandbox, &[&script(json!(steps))]);
    assert!(!terminal.until("thinking").contains('\x1b'));
    terminal.types("n");
    terminal.until("n\r\n");
    sandbox.write("work/go", "");

    assert_contains(
        terminal.until("Allow it?"),
        "edit a.txt\r\n--- a.txt\r\n+++ a.txt\r\n@@ -1,2 +1,2 @@\r\n one\r\n-two\r\n+2",
    );
    terminal.types("y");
    let shown = terminal.until("Allow it?");
    assert!(
        shown.contains("[allow_once]") && shown.contains(r"rm -rf x #\r\u{1b}[2Kls"),
        "what was typed early answered nothing: {shown:?}"
    );
    terminal.types("too risky");
    assert_contains(terminal.until("Allow it?"), "[reject_once]");
    host.connect().ok("PressPrimaryButton", json!(null));
    terminal.until("(no longer waiting)");
    terminal.until("approved: run: third");
    terminal.until("completed");
    assert!(run.wait().unwrap().success());
    assert_contains(sandbox.last_prompt(), "and said: too risky");
}

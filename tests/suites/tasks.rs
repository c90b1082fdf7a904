//! The task commands. Roo Code's event orders are checked against its own client, in tests/node.

use crate::support::*;

fn start_in_same_tab(peer: &mut Peer, script: &str) -> String {
    peer.start(json!({ "text": script, "configuration": { "runner": "shell" } }))
}

#[test]
fn tasks_run_in_parallel_each_in_its_directory() {
    let sandbox = Sandbox::with_tasks();
    let (left, right) = (sandbox.directory("left"), sandbox.directory("right"));
    let host = sandbox.serve();
    let mut peer = host.connect();
    let meet = |other: &str| format!("touch here; {}; pwd", until_exists(&format!("../{other}/here")));
    peer.directory = Some(left.clone());
    let first = peer.shell(&meet("right"));
    peer.directory = None;
    let configuration = json!({ "runner": "shell", "workingDirectory": right });
    let second = peer.start(json!({ "text": meet("left"), "newTab": true, "configuration": configuration }));
    for (id, directory) in [(&first, &left), (&second, &right)] {
        assert_eq!(peer.task_at_rest(id)["directory"], *directory);
        peer.ok("SendMessage", json!({ "taskId": id, "text": "pwd" }));
        peer.task_at_rest(id);
        assert_eq!(peer.said(id, "command_output"), [format!("{directory}\n"), format!("{directory}\n")]);
    }
    let is_labelled = |event: &Event| {
        event.envelope["directory"] == *if event.envelope["subject"] == first { &left } else { &right }
    };
    assert!(peer.events_so_far().iter().all(is_labelled));
}

#[test]
fn a_new_task_replaces_only_its_own_connections() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut mine, mut theirs) = (host.connect(), host.connect());
    let (replaced, other) =
        (start_in_same_tab(&mut mine, "sleep 600"), start_in_same_tab(&mut theirs, "sleep 600"));
    mine.fails("StartNewTask", json!({ "text": " " }), "invalid_data");
    assert_eq!(mine.task(&replaced)["status"], "running", "a refused start replaces nothing");
    start_in_same_tab(&mut mine, "true");
    mine.ok("ResumeTask", json!(other));
    start_in_same_tab(&mut mine, "true");
    let taken_over = start_in_same_tab(&mut mine, "true");
    mine.task_at_rest(&taken_over);
    theirs.ok("SendMessage", json!({ "taskId": taken_over, "text": "sleep 600" }));
    start_in_same_tab(&mut mine, "true");
    assert_eq!(
        [replaced, other, taken_over].map(|id| mine.task(&id)["status"].take()),
        ["cancelled", "running", "running"]
    );
}

#[test]
fn the_current_task_is_the_connections_or_else_the_directorys() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("plugins.tasks.default_runner = 'shell'").serve();
    let [mut first, mut second, mut newcomer] = [(); 3].map(|()| host.connect());
    let current = |peer: &mut Peer| text(&peer.ok("GetTask", json!(null))["taskId"]);
    assert_contains(newcomer.fails("CancelTask", json!(null), "not_found"), "no current task");
    let (older, newer) = (first.shell("true"), second.shell("true"));
    assert_eq!([&mut first, &mut second, &mut newcomer].map(current), [older.clone(), newer.clone(), newer]);
    second.ok("ResumeTask", json!(older));
    assert_eq!([&mut second, &mut newcomer].map(current), [older.clone(), older.clone()]);

    newcomer.directory = Some(sandbox.directory("elsewhere"));
    let started = text(&newcomer.ok("SendMessage", json!({ "text": "echo fresh" }))["taskId"]);
    assert_eq!(
        (newcomer.task_at_rest(&started)["status"].take(), started == older),
        (json!("completed"), false)
    );
}

#[test]
fn a_host_that_merely_started_at_home_refuses_a_task_with_no_directory() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve_with(sandbox.command(&["serve"]).current_dir(sandbox.path("home")));
    let mut peer = host.connect();
    assert_contains(peer.fails("StartNewTask", json!({ "text": "ls" }), "invalid_data"), "--workspace");
    peer.directory = Some(sandbox.directory("home"));
    peer.shell("true");
}

#[test]
fn bad_data_names_its_field_and_starts_nothing() {
    let (_sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let cases = [
        ("StartNewTask", json!({}), "text: "),
        ("StartNewTask", json!({ "text": "ls", "images": [7] }), "images[0]: "),
        ("StartNewTask", json!({ "text": "ls", "configuration": { "runner": 7 } }), "configuration.runner: "),
        (
            "StartNewTask",
            json!({ "text": "ls", "configuration": { "workingDirectory": "/no/such" } }),
            "configuration.workingDirectory: ",
        ),
        ("SendMessage", json!({}), "text: "),
        ("ResumeTask", json!({ "taskId": 7 }), "taskId: "),
        ("DeleteQueuedMessage", json!(null), "messageId: "),
        ("DeleteTask", json!({ "id": "misspelt" }), "taskId: "),
        ("DeleteTask", json!(""), "taskId: "),
    ];
    for (command, data, path) in cases {
        let message = peer.fails(command, data, "invalid_data");
        assert!(message.starts_with(path), "{message}");
    }
    for command in
        ["ResumeTask", "SendMessage", "CancelTask", "CloseTask", "GetTask", "GetMessages", "DeleteTask"]
    {
        assert_contains(
            peer.fails(command, json!({ "taskId": "nobody", "text": "ls" }), "not_found"),
            "`nobody`",
        );
    }
    assert_eq!((peer.ok("ListTasks", json!(null)), peer.events_so_far()), (json!({ "tasks": [] }), vec![]));
}

#[test]
fn a_turn_that_cannot_start_fails_the_task_and_says_why() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let no_runner = peer.start(json!({ "text": "touch ran" }));
    assert_contains(
        text(&peer.task_at_rest(&no_runner)["error"]),
        "plugins.tasks.default_runner; this host has shell",
    );
    assert!(!sandbox.path("work/ran").exists(), "a prompt goes to the shell only if that is named");
    peer.ok("ResumeTask", json!({ "text": "true", "configuration": { "runner": "shell" } }));
    assert_eq!(peer.task_at_rest(&no_runner)["status"], "completed");

    let misspelt = peer.start_with("shel", "true");
    assert_contains(text(&peer.task_at_rest(&misspelt)["error"]), "did you mean `shell`?");

    peer.directory = Some(sandbox.directory("doomed"));
    let homeless = peer.shell("rmdir ../doomed");
    peer.directory = None;
    peer.task_at_rest(&homeless);
    assert_contains(peer.fails("SendMessage", json!({ "text": "true" }), "conflict"), "doomed: No such file");
    assert_eq!(peer.task(&homeless)["status"], "completed");
}

#[test]
fn a_request_id_in_the_data_is_answered_as_zoo_code_does() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut peer, mut other) = (host.connect(), host.connect());
    let mut answer_to = |text: &str| {
        peer.write(&unanswered(
            "StartNewTask",
            json!({ "text": text, "configuration": { "runner": "shell" }, "requestId": "r" }),
        ));
        peer.event("taskStartResponse").payload
    };
    let started = answer_to("true");
    assert_eq!(
        started,
        json!([{ "requestId": "r", "success": true, "taskId": other.event("taskCompleted").payload[0] }])
    );
    let failure = json!({ "requestId": "r", "success": false, "errorCode": "task_start_failed", "errorMessage": "Task start failed" });
    assert_eq!(answer_to(""), json!([failure]));
    assert!(other.events_so_far().iter().all(|event| event.label() != "taskStartResponse"));
}

#[test]
fn tasks_and_messages_are_paged() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let mut started = Vec::new();
    for index in 0..5 {
        peer.directory = Some(sandbox.directory(["even", "even/odd"][index % 2]));
        started.insert(0, peer.shell("echo hi"));
        peer.task_at_rest(&started[0]);
    }
    let mut pages = |command: &str, mut query: Value, list: &str, field: &str| {
        let mut pages = Vec::new();
        while pages.is_empty() || !query["cursor"].is_null() {
            let mut page = peer.ok(command, query.clone());
            pages.push(
                page[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect::<Vec<_>>(),
            );
            query["cursor"] = page["next"].take();
        }
        json!(pages)
    };
    assert_eq!(
        pages("ListTasks", json!({ "limit": 2 }), "tasks", "taskId"),
        json!(started.chunks(2).collect::<Vec<_>>())
    );
    assert_eq!(
        pages("ListTasks", json!({ "directory": ".", "limit": 2 }), "tasks", "taskId"),
        json!([[started[0], started[2]], [started[4]]])
    );
    assert_eq!(
        pages("GetMessages", json!({ "limit": 3 }), "messages", "say"),
        json!([["text", "command_output", "completion_result"], [null]])
    );
    assert_eq!(
        pages("GetMessages", json!({ "limit": 2, "reverse": true }), "messages", "say"),
        json!([[null, "completion_result"], ["command_output", "text"]])
    );
}

#[test]
fn a_deleted_task_leaves_nothing_and_a_running_one_is_refused() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell("echo hi; sleep 600");
    peer.ok("SendMessage", json!({ "text": "queued" }));
    peer.fails("DeleteTask", json!({ "taskId": id }), "conflict");
    peer.ok("CloseTask", json!(id));
    peer.ok("DeleteTask", json!({ "taskId": id }));
    peer.fails("GetTask", json!({ "taskId": id }), "not_found");
    let others = "SELECT count(*) FROM entries WHERE key != CAST('unindexed' AS BLOB)";
    assert_eq!(sandbox.store().query_row(others, [], |row| row.get(0)), Ok(0));
}

#[test]
fn a_message_too_large_to_announce_is_refused_and_the_turn_goes_on() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("limits.frame = '256 KiB'").serve();
    let mut peer = host.connect();
    let id = peer.shell(&until_exists("go"));
    let large = json!({ "text": format!("#{}", "x".repeat(100_000)) });
    (0..2).for_each(|_| _ = peer.ok("SendMessage", large.clone()));
    peer.fails("SendMessage", large, "too_large");
    sandbox.write("work/go", "");
    let task = peer.task_at_rest(&id);
    assert_eq!((&task["status"], &task["turns"]), (&json!("completed"), &json!(3)));
}

#[test]
fn a_configuration_reaches_no_log_event_or_store() {
    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.configure("log.level = 'trace'").serve();
    let mut peer = host.subscribe(&["*"]);
    let configuration = json!({ "runner": "shell", "apiKey": "planted-secret", "retired": { "awsSessionToken": "planted-secret" } });
    peer.ok("StartNewTask", json!({ "text": "env", "configuration": configuration }));
    let events = format!("{:?}", peer.events_until("taskIdle"));
    host.stop_with(Signal::TERM);
    let store = String::from_utf8_lossy(&std::fs::read(sandbox.data_dir().join("store.sqlite")).unwrap())
        .into_owned();
    assert!(store.contains("PATH=") && host.log().contains("StartNewTask"));
    assert!([events, store, host.log()].iter().all(|place| !place.contains("planted-secret")));
}

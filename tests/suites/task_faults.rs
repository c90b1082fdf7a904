//! Tasks on a host that cannot start their turns, or cannot store them.

use std::fs;

use rustix::process::Resource;

use crate::support::*;

/// A write past the limit on a file's size then fails, as it does on a full disk.
fn serve_with_breakable_store(sandbox: &Sandbox) -> Host {
    sandbox.serve_after("trap '' XFSZ")
}

fn send(peer: &mut Peer, id: &str, text: &str) {
    peer.ok("SendMessage", json!({ "taskId": id, "text": text }));
}

fn queue(peer: &mut Peer, id: &str) -> Vec<String> {
    peer.task(id)["queuedMessages"].as_array().unwrap().iter().map(|queued| text(&queued["text"])).collect()
}

/// Starts a task, and waits until its program runs and all that it has printed is stored.
fn start_running(peer: &mut Peer, script: &str) -> String {
    let id = peer.shell(&format!("echo 0; {script}"));
    wait_until("it has printed", || !peer.said(&id, "command_output").is_empty());
    id
}

/// Lets `obstacle` stand between a running turn and the three that are queued behind it, until `remove` is called.
fn keeps_the_queue<T>(
    cause: &str,
    obstacle: impl FnOnce(&Sandbox, &Host) -> T,
    remove: impl FnOnce(&Sandbox, T),
) {
    let sandbox = Sandbox::with_tasks();
    std::os::unix::fs::symlink("/bin/sh", sandbox.path("sh")).unwrap();
    let shell = json!([sandbox.path("sh"), "-c", "--", "{prompt}"]);
    let host = sandbox.configure(&format!("plugins.process.runners.shell.command = {shell}")).serve();
    let mut peer = host.connect();
    peer.directory = Some(sandbox.directory("project"));
    let id = start_running(&mut peer, &until_exists(sandbox.path("go").to_str().unwrap()));
    peer.directory = None;
    let messages = ["echo 1", "echo 2", "echo 3"];
    messages.iter().for_each(|message| send(&mut peer, &id, message));

    let obstacle = obstacle(&sandbox, &host);
    sandbox.write("go", "");
    assert_contains(peer.ending(&id).unwrap_err(), cause);
    assert_eq!(queue(&mut peer, &id), messages);
    send(&mut peer, &id, "echo 4");
    assert_contains(peer.ending(&id).unwrap_err(), cause);

    remove(&sandbox, obstacle);
    wait_until("the runner is there", || peer.plugin("process")["state"] == "active");
    send(&mut peer, &id, "echo 5");
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    assert_eq!(peer.said(&id, "command_output").concat(), "0\n1\n2\n3\n4\n5\n");
}

fn keeps_the_queue_without(name: &str, cause: &str) {
    keeps_the_queue(
        cause,
        |sandbox, _| fs::rename(sandbox.path(name), sandbox.path("away")).unwrap(),
        |sandbox, ()| fs::rename(sandbox.path("away"), sandbox.path(name)).unwrap(),
    );
}

#[test]
fn a_long_queue_keeps_its_order_through_a_crash_and_leaves_nothing_behind() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let id = start_running(&mut peer, "sleep 600");
    let mut texts = Vec::from_iter((1..=8).map(|number| format!("echo {number} #{}", "x".repeat(1500))));
    texts[..7].iter().for_each(|text| send(&mut peer, &id, text));
    let count = |query: &str| sandbox.store().query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    let apart = "FROM entries WHERE CAST(key AS TEXT) LIKE 'queued/%'";
    let oldest = count(&format!("SELECT min(revision) {apart}"));
    let third = peer.task(&id)["queuedMessages"][3]["id"].clone();
    peer.ok("DeleteQueuedMessage", json!({ "taskId": id, "messageId": third }));
    texts.remove(3);
    assert_eq!(count(&format!("SELECT min(revision) {apart}")), oldest, "the others were written again");
    host.stop_with(Signal::KILL);

    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(queue(&mut peer, &id), texts[..6]);
    send(&mut peer, &id, &texts[6]);
    peer.task_at_rest(&id);
    assert_eq!(peer.said(&id, "completion_result").concat(), "1\n2\n3\n5\n6\n7\n8\n");
    assert_eq!(count("SELECT count(*) FROM entries WHERE CAST(key AS TEXT) LIKE 'queue%'"), 0);
}

#[test]
fn the_queue_outlasts_a_shortage_of_descriptors() {
    keeps_the_queue("Too many open files", |_, host| Shortage::at(0, Resource::Nofile, host), |_, _| {});
}

#[test]
fn the_queue_outlasts_a_missing_directory() {
    keeps_the_queue_without("project", "cannot use");
}

#[test]
fn the_queue_outlasts_a_missing_program() {
    keeps_the_queue_without("sh", "cannot start");
}

#[test]
fn the_queue_outlasts_a_missing_runner() {
    let unload = |sandbox: &Sandbox, host: &Host| {
        let mut watcher = host.subscribe(&["pluginUnloaded"]);
        fs::remove_file(sandbox.path("plugins").join(PROCESS)).unwrap();
        watcher.next_event();
    };
    keeps_the_queue("there is no runner `shell`", unload, |sandbox, ()| sandbox.install(PROCESS, PROCESS));
}

#[test]
fn a_lone_message_that_lacked_something_does_not_run_ahead_of_the_next() {
    let sandbox = Sandbox::with_tasks();
    let (shell, install) =
        (sandbox.path("sh"), || std::os::unix::fs::symlink("/bin/sh", sandbox.path("sh")).unwrap());
    install();
    let command = json!([shell, "-c", "--", "{prompt}"]);
    let host = sandbox.configure(&format!("plugins.process.runners.shell.command = {command}")).serve();
    let mut peer = host.connect();
    let id = peer.shell("echo 1");
    assert_eq!(peer.ending(&id), Ok("1\n".into()));
    fs::remove_file(shell).unwrap();
    send(&mut peer, &id, "echo unwanted");
    assert_contains(peer.ending(&id).unwrap_err(), "cannot start");
    install();
    send(&mut peer, &id, "echo 2");
    assert_eq!(peer.ending(&id), Ok("2\n".into()));
    assert_eq!(peer.said(&id, "command_output").concat(), "1\n2\n");
}

#[test]
fn a_prompt_for_an_agent_that_could_not_start_runs_once_however_often_it_is_tried() {
    let (sandbox, host, mut peer) = Sandbox::with_agent(&[], "").served();
    let (shortage, prompt) = (Shortage::at(0, Resource::Nofile, &host), script(json!([["say", "done"]])));
    assert_contains(peer.run_task(&prompt, json!({})).unwrap_err(), "Too many open files");
    assert_contains(peer.next_turn(&prompt).unwrap_err(), "Too many open files");
    let id = text(&peer.ok("GetTask", json!(null))["taskId"]);
    assert_eq!(queue(&mut peer, &id), [&*prompt]);
    drop(shortage);
    assert_eq!(peer.next_turn(&prompt), Ok("done".into()));
    assert_eq!(sandbox.agent_received("session/prompt").len(), 1);
}

#[test]
fn a_message_that_ran_or_is_refused_for_good_does_not_block_the_queue() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("listeners.tcp.address = 0").serve();
    let mut peer = host.connect();
    let id = start_running(&mut peer, &until_exists("go"));
    send(&mut host.connect_with(&sandbox.token(&["leaver", "--grant", "shell"])), &id, "echo revoked");
    ["echo 1; exit 1", "echo \0", "echo 2"].iter().for_each(|message| send(&mut peer, &id, message));
    sandbox.run(&["token", "revoke", "leaver"]).succeeded();
    sandbox.write("work/go", "");
    assert_eq!(peer.ending(&id), Ok("2\n".into()));
    assert_eq!(peer.said(&id, "command_output").concat(), "0\n1\n2\n");
}

#[track_caller]
fn assert_failed_for_the_store(task: &Value) {
    assert_eq!(task["status"], "failed");
    assert_contains(text(&task["error"]), "could not be saved: the store failed");
    assert_ne!(task["crashed"], true);
}

#[test]
fn work_can_be_stopped_when_no_write_succeeds() {
    for command in ["CancelTask", "CloseTask", "StartNewTask"] {
        let sandbox = Sandbox::with_tasks();
        let host = serve_with_breakable_store(&sandbox);
        let (mut peer, mut watcher) = (host.connect(), host.subscribe(&["taskStatusChanged"]));
        let id = start_running(&mut peer, "sleep 600");
        wait_until("it sleeps", || sandbox.count_named("sleep") == 1);
        watcher.events_so_far();
        let _full = Shortage::at(0, Resource::Fsize, &host);
        if command == "StartNewTask" {
            peer.fails(command, json!({ "text": "true" }), "unavailable");
        } else {
            peer.ok(command, json!(null));
            peer.ok(command, json!(null));
        }
        wait_until("its process has ended", || sandbox.count_named("sleep") == 0);
        assert_eq!(watcher.next_event().payload[1], "failed", "only a failure may be told unstored");
        let task = peer.task(&id);
        assert_failed_for_the_store(&task);
        assert_contains(text(&task["error"]), "the task was cancelled");
        assert_eq!(watcher.events_so_far(), []);
    }
}

#[test]
fn a_cancel_ends_the_process_without_waiting_for_a_locked_store() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    start_running(&mut peer, "sleep 600");
    wait_until("it sleeps", || sandbox.count_named("sleep") == 1);
    let store = sandbox.lock_store();
    let cancel = peer.send("CancelTask", json!(null));
    wait_until("its process has ended", || sandbox.count_named("sleep") == 0);
    peer.status();
    assert!(!peer.has_heard_of(cancel));
    drop(store);
    peer.result(cancel);
}

#[test]
fn a_host_that_cannot_store_still_stops_its_tasks_and_blames_no_plugin() {
    let sandbox = Sandbox::with_tasks();
    let mut host = serve_with_breakable_store(&sandbox);
    let id = start_running(&mut host.connect(), "sleep 600");
    let _full = Shortage::at(0, Resource::Fsize, &host);
    host.stop_with(Signal::TERM);
    assert_eq!(sandbox.count_named("sleep"), 0);
    let task = sandbox.serve().connect().task(&id);
    assert_eq!((&task["status"], &task["error"]), (&json!("interrupted"), &Value::Null));
}

#[test]
fn the_cause_of_an_unstored_failure_outlasts_a_reload_or_a_crash_and_is_stored_later() {
    for crashes in [false, true] {
        let sandbox = Sandbox::with_tasks();
        let mut host = sandbox.serve();
        let mut peer = host.subscribe(&["taskFailed"]);
        let id = start_running(&mut peer, &format!("{}; echo more; sleep 600", until_exists("go")));
        send(&mut peer, &id, "echo queued");
        // Only the store may fail here, because loading a plugin writes a file too.
        let store = rusqlite::Connection::open(sandbox.data_dir().join("store.sqlite")).unwrap();
        let refuse =
            "CREATE TRIGGER refuse_writes BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'no'); END";
        store.execute_batch(refuse).unwrap();
        sandbox.write("work/go", "");
        peer.event("taskFailed");
        if crashes {
            peer.kill_plugin("tasks");
        } else {
            peer.ok("ReloadPlugin", json!({ "name": "tasks" }));
        }
        wait_until("a new generation serves", || {
            let tasks = peer.plugin("tasks");
            tasks["generation"] == 2 && tasks["state"] == "active"
        });
        assert_failed_for_the_store(&peer.task(&id));
        assert_failed_for_the_store(&peer.ok("ListTasks", json!(null))["tasks"][0]);

        store.execute_batch("DROP TRIGGER refuse_writes").unwrap();
        wait_until("the failure is stored", || !peer.said(&id, "error").is_empty());
        host.stop_with(Signal::KILL);
        let host = sandbox.serve();
        let mut peer = host.connect();
        assert_failed_for_the_store(&peer.task(&id));
        assert_eq!(peer.said(&id, "error").len(), 1);
        assert_eq!(queue(&mut peer, &id), ["echo queued"]);
        assert!(!peer.ok("GetMessages", json!({ "taskId": id })).to_string().contains(r#""partial":true"#));
    }
}

#[test]
fn a_rejection_that_cannot_be_stored_ends_the_turn_and_closing_ends_the_agent() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = serve_with_breakable_store(&sandbox);
    let mut peer = host.connect();
    let resting = peer.start_task(&script(json!([["say", "done"]])), json!({}));
    peer.task_at_rest(&resting);
    let id = peer.start_task(&asking(command_call("make")), json!({}));
    let ask = peer.pending_ask(&id);
    let _full = Shortage::at(0, Resource::Fsize, &host);
    peer.fails("AnswerAsk", json!({ "askTs": ask["ts"], "approve": true }), "unavailable");
    assert_eq!(peer.task(&id)["status"], "waiting");
    peer.ok("AnswerAsk", json!({ "askTs": ask["ts"], "approve": false }));
    assert_failed_for_the_store(&peer.task(&id));
    wait_until("the agent is told", || !sandbox.agent_received("session/cancel").is_empty());
    for id in [id, resting] {
        peer.ok("CloseTask", json!(id));
    }
    wait_until("both agents have ended", || sandbox.agents_running() == 0);
}

#[test]
fn a_terminal_closes_when_no_write_succeeds() {
    let sandbox = Sandbox::new(&["libhotplate_terminal.so"]);
    let host = serve_with_breakable_store(&sandbox);
    let mut peer = host.connect();
    let terminal = peer.ok("OpenTerminal", json!({ "command": ["sleep", "600"] }));
    wait_until("it sleeps", || sandbox.count_named("sleep") == 1);
    let _full = Shortage::at(0, Resource::Fsize, &host);
    peer.ok("CloseTerminal", json!({ "terminalId": terminal["terminalId"] }));
    wait_until("its process has ended", || sandbox.count_named("sleep") == 0);
}

//! What releases 3a704d7 and 688798f stored opens whole.

use std::fs;
use std::path::Path;

use crate::support::*;

/// Where it was written. A sandbox's root is as long, so one can replace the other even within the store's file.
const ROOT: &[u8] = b"/tmp/hpFIXTUR";

fn move_here(path: &Path, root: &[u8]) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| move_here(&entry.unwrap().path(), root));
    }
    let mut bytes = fs::read(path).unwrap();
    let places = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(ROOT)));
    places.iter().for_each(|&at| bytes[at..at + ROOT.len()].copy_from_slice(root));
    if !places.is_empty() {
        fs::write(path, bytes).unwrap();
    }
}

fn unpack(archive: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::unconfigured();
    sandbox.unpack(checkout().join("tests/releases").join(archive).to_str().unwrap(), "");
    move_here(&sandbox.root, sandbox.root.as_os_str().as_encoded_bytes());
    let expected = serde_json::from_slice(&fs::read(sandbox.path("expected.json")).unwrap()).unwrap();
    (sandbox, expected)
}

/// A vault is named after its directory's path.
fn move_vaults(sandbox: &Sandbox) {
    sandbox.sh(&format!(
        r#"for name in *; do
            vault() {{ echo {:?}/files/checkpoints/1/$(printf %s "$1/work/$name" | sha256sum | cut -c -24); }}
            mv "$(vault {})" "$(vault {:?})"
        done"#,
        sandbox.data_dir(),
        str::from_utf8(ROOT).unwrap(),
        sandbox.root,
    ));
}

/// Fields may have been added.
fn has_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(key, then)| has_all_of(&now[key], then)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| has_all_of(now, then))
        }
        _ => now == then,
    }
}

fn assert_answers_as_before(peer: &mut Peer, expected: &Value) {
    for answer in expected["answers"].as_array().unwrap() {
        let now = peer.ok(answer["command"].as_str().unwrap_or("DiffTask"), answer["data"].clone());
        assert!(has_all_of(&now, &answer["result"]), "{answer}\n{now}");
    }
}

fn only(peer: &mut Peer, filter: Value) -> String {
    let tasks = peer.ok("ListTasks", filter)["tasks"].take();
    assert_eq!(tasks.as_array().unwrap().len(), 1, "{tasks}");
    text(&tasks[0]["taskId"])
}

#[test]
#[ignore = "needs git; run by `tests/run releases`"]
fn its_tasks_worktrees_and_tokens_are_as_they_were_and_still_work() {
    let (sandbox, mut expected) = unpack("data-1.tar.gz");
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--tcp", "0"]));
    let mut peer = host.connect_with(&text(&expected["tokens"]["admin"]));
    for answer in expected["answers"].as_array_mut().unwrap() {
        // That release left a killed task's last message open for ever.
        for message in
            answer["result"].get_mut("messages").into_iter().flat_map(|all| all.as_array_mut().unwrap())
        {
            message.as_object_mut().unwrap().retain(|key, value| key != "partial" || value != true);
        }
    }
    assert_answers_as_before(&mut peer, &expected);
    assert_eq!(sandbox.run(&["token", "list", "--json"]).json(), expected["tokenList"]);
    host.connect_with(&text(&expected["tokens"]["reader"])).fails("GetStatus", json!(null), "forbidden");
    let mut revoked = sandbox.command(&["--connect", &host.listeners[0], "status"]);
    Finished::of(revoked.env("HOTPLATE_TOKEN", text(&expected["tokens"]["revoked"]))).failed_with(&["token"]);

    only(&mut peer, json!({ "query": "GRÜSSE second", "status": "completed" }));
    only(&mut peer, json!({ "status": "failed" }));
    assert_eq!(
        peer.ok("ListTasks", json!({ "status": "interrupted" }))["tasks"].as_array().unwrap().len(),
        3
    );
    let cancelled = only(&mut peer, json!({ "status": "cancelled" }));
    peer.ok("SendMessage", json!({ "taskId": cancelled, "text": "echo new" }));
    peer.task_at_rest(&cancelled);
    assert_eq!(peer.said(&cancelled, "command_output").concat(), "stopped\nqueued\nnew\n");
    assert_eq!(peer.ok("ApplyWorktree", json!({ "name": "login" }))["files"], json!(["notes"]));
}

#[test]
fn its_store_gives_back_the_space_of_a_deleted_task() {
    let (sandbox, _) = unpack("data-1.tar.gz");
    let host = sandbox.serve();
    let mut peer = host.connect();
    let large = only(&mut peer, json!({ "query": "yes" }));
    assert_eq!(peer.said(&large, "command_output").concat().len(), 3_000_000);
    assert!(sandbox.store_bytes() > 3_000_000);
    peer.ok("DeleteTask", json!({ "taskId": large }));
    wait_until("the store has shrunk", || sandbox.store_bytes() < 1 << 20);
}

/// Each of its directories has one task, whose turns each made a file: `a`, `b` and `c`.
#[test]
#[ignore = "needs git; run by `tests/run releases`"]
fn checkpoints_keep_their_diffs_and_every_undo_can_be_taken_back() {
    let (sandbox, expected) = unpack("checkpoints-1.tar.gz");
    move_vaults(&sandbox);
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_answers_as_before(&mut peer, &expected);
    let mut after = |name: &str, args: &[&str]| {
        let id = text(&expected["tasks"][name]);
        sandbox.run(&[&["task"], args, &[&id]].concat()).succeeded();
        let undos = peer.ok("ListTurns", json!({ "taskId": id }))["undos"].take();
        (sandbox.sh(&format!("ls {name} | tr -d '\\n'")), undos.as_array().unwrap().len())
    };
    // Turn 3 was undone, and then turn 2.
    assert_eq!(after("undone-twice", &["undo"]), ("ab".into(), 1));
    assert_eq!(after("undone-twice", &["redo"]), ("abc".into(), 0));
    // Turn 1 was undone, and then came turn 2.
    assert_eq!(after("continued", &["redo", "--turn", "1"]), ("ab".into(), 0));
    assert_eq!(after("redone", &["undo"]), (String::new(), 1));
    // Its host was killed during turn 2.
    sandbox.run(&["task", "undo", &text(&expected["tasks"]["killed"])]).failed_with(&["recorded late"]);
    assert_eq!(after("killed", &["undo", "--force"]), ("a".into(), 1));
}

#[test]
#[ignore = "needs git; run by `tests/run releases`"]
fn the_queues_checkpoints_and_forms_of_688798f_are_as_they_were_and_still_work() {
    let (sandbox, expected) = unpack("data-2.tar.gz");
    move_vaults(&sandbox);
    sandbox.install("examples/libvisits.so", "libvisits.so");
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--plugin-dir", "../plugins"]));
    let mut peer = host.connect();
    assert_answers_as_before(&mut peer, &expected);
    assert_eq!(peer.ok("Visit", json!({ "page": "home" }))["visits"], 3);
    for (queue, printed) in [("long", "x\ny\nz\nnew\n"), ("short", "queued\nnew\n")] {
        let id = text(&expected["tasks"][queue]);
        peer.ok("SendMessage", json!({ "taskId": id, "text": "echo new" }));
        wait_until(printed, || peer.said(&id, "command_output").concat() == printed);
    }
    sandbox.run(&["task", "undo", &text(&expected["tasks"]["edited"])]).succeeded();
    assert_eq!(sandbox.sh("ls shop"), "a\n");
}

//! An undo that a crash, an edit or a failure stops halfway.

use super::Stage;
use crate::support::*;

/// Changes, deletes and adds files, and puts a directory in place of one.
fn change_many(stage: &mut Stage) -> (String, [String; 2]) {
    stage.sh(
        "mkdir many; for n in $(seq 300); do echo old $n > many/$n; done; chmod 600 many/1; ln -s notes link",
    );
    let before = stage.fingerprint();
    let id = stage.run(
        "for n in $(seq 200); do echo new $n > many/$n; done; rm many/2?? link notes
        mkdir -p notes/deep; echo made > notes/deep/made; chmod 700 many/300",
    );
    (id, [before, stage.fingerprint()])
}

/// Returns once files are being replaced. The undo cannot be stored until the result is dropped.
fn begin_undo(stage: &mut Stage, id: &str) -> rusqlite::Connection {
    stage.sandbox.hold_git_at("checkout-index", || stage.peer.send("UndoTask", json!({ "taskId": id })));
    let store = stage.sandbox.lock_store();
    stage.sandbox.release_git();
    wait_until("files are being replaced", || stage.read("many/1") == "old 1\n");
    store
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_undo_that_is_killed_is_taken_back_and_can_be_done_again() {
    let mut stage = Stage::new();
    let (id, [before, after]) = change_many(&mut stage);
    let store = begin_undo(&mut stage, &id);
    stage.sandbox.kill_all();
    drop(store);
    assert_eq!(stage.sh("find . -type f -empty ! -name .hotplate-incoming; ls many | grep -c '^1'"), "111\n");
    stage.restart();
    let diff = stage.peer.ok("DiffTask", json!({ "taskId": id }));
    assert_contains(text(&diff["warnings"][0]), "was interrupted, and has been taken back");
    assert_eq!(stage.fingerprint(), after);
    assert_eq!(stage.undo(&id)["restored"], false);
    assert_eq!(stage.fingerprint(), before);
    stage.undo(&id);
    assert_eq!(stage.fingerprint(), after);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_edit_after_the_crash_stays_and_another_tasks_turn_starts_from_a_whole_directory() {
    let mut stage = Stage::new();
    let (id, _) = change_many(&mut stage);
    let store = begin_undo(&mut stage, &id);
    stage.sandbox.kill_all();
    drop(store);
    stage.sh("echo mine >> many/1");
    // As a power cut may leave a copy.
    stage.sh(&format!(
        "truncate -s 0 {:?}/files/checkpoints/1/*/journal/old/many/10",
        stage.sandbox.data_dir()
    ));
    stage.restart();
    let other = stage.run("grep -l old many/* | grep -vx many/10");
    assert_eq!(stage.peer.said(&other, "completion_result"), ["many/1\nmany/300\n"]);
    assert_eq!(stage.read("many/1"), "old 1\nmine\n");
    assert!(stage.read("many/10").ends_with(" 10\n"));
    assert_eq!(stage.changed(json!({ "taskId": other })), "");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_crash_of_the_plugin_alone_is_repaired_unasked() {
    let mut stage = Stage::new();
    let (id, [_, after]) = change_many(&mut stage);
    let worker = stage.peer.plugin("checkpoints")["pid"].as_u64().unwrap();
    let store = stage.sandbox.store();
    stage.sandbox.hold_git_at("checkout-index", || stage.peer.send("UndoTask", json!({ "taskId": id })));
    // A write that has reached the host would outlast the plugin.
    store.execute_batch("CREATE TRIGGER refuse BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'no'); END; BEGIN IMMEDIATE").unwrap();
    stage.sandbox.release_git();
    wait_until("files are being replaced", || stage.read("many/1") == "old 1\n");
    signal(worker.try_into().unwrap(), Signal::KILL);
    drop(store);
    let intents = format!("find {:?} -name 'intent*' 2>/dev/null || :", stage.sandbox.data_dir());
    wait_until("it has been taken back", || stage.sh(&intents).is_empty());
    assert_eq!(stage.fingerprint(), after);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_file_that_is_edited_during_an_undo_stops_all_of_it() {
    let mut stage = Stage::new();
    let (id, _) = change_many(&mut stage);
    let undo =
        stage.sandbox.hold_git_at("checkout-index", || stage.peer.send("UndoTask", json!({ "taskId": id })));
    stage.sh("echo mine >> many/150");
    let edited = stage.fingerprint();
    stage.sandbox.release_git();
    assert_contains(
        stage.peer.failure(undo, "conflict"),
        "nothing was undone: something else has just changed many/150",
    );
    assert_eq!(stage.fingerprint(), edited);
    assert_eq!(stage.peer.ok("ListTurns", json!({ "taskId": id }))["undos"], json!([]));
}

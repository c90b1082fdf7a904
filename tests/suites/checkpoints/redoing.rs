//! Taking back undos.

use super::Stage;
use crate::support::*;

fn undone(stage: &mut Stage, id: &str) -> Vec<u64> {
    let turns = stage.peer.ok("ListTurns", json!({ "taskId": id }))["turns"].take();
    let undone = turns.as_array().unwrap().iter().filter(|turn| turn["undone"] == true);
    undone.map(|turn| turn["turn"].as_u64().unwrap()).collect()
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn every_undo_can_be_taken_back_after_further_undos_turns_and_a_restart() {
    let mut stage = Stage::new();
    let id = stage.run("echo a > a");
    assert_contains(stage.peer.fails("RedoTask", json!({ "taskId": id }), "not_found"), "none of");
    stage.go_on(&id, "echo b > b; chmod 600 b");
    stage.go_on(&id, "echo c > c");
    stage.undo(&id);
    stage.peer.ok("UndoTask", json!({ "taskId": id, "turn": 1 }));
    stage.go_on(&id, "echo d > d");
    stage.host.stop_with(Signal::TERM);
    stage.restart();
    assert_eq!((undone(&mut stage, &id), &*stage.sh("ls")), (vec![1, 2, 3], "d\nnotes\n"));
    let undos = stage.peer.ok("ListTurns", json!({ "taskId": id }))["undos"].take();
    assert_eq!([&undos[0]["turns"], &undos[1]["turns"]], [&json!([3]), &json!([1, 2])]);
    assert_contains(stage.peer.fails("RedoTask", json!({ "taskId": id, "turn": 4 }), "not_found"), "1, 2, 3");

    assert_eq!(stage.sandbox.run(&["task", "redo", &id, "--turn", "3"]).succeeded(), "c\n");
    let table = stage.sandbox.run(&["task", "turns", &id]).succeeded();
    assert_eq!(table, "TURN  CHANGES\n1     undone\n2     undone\n3     in place\n4     in place\n");
    stage.sh("echo mine > a");
    assert_contains(
        stage.peer.fails("RedoTask", json!({ "taskId": id }), "conflict"),
        "nothing was brought back",
    );
    stage.sh("rm a");
    let redone = stage.peer.ok("RedoTask", json!({ "taskId": id }));
    assert_eq!((&redone["turns"], &redone["restored"]), (&json!([1, 2]), &json!(true)));
    assert_eq!(
        (undone(&mut stage, &id), &*stage.sh("cat a b c d; stat -c %a b")),
        (vec![], "a\nb\nc\nd\n600\n")
    );

    stage.undo(&id);
    assert_eq!((undone(&mut stage, &id), &*stage.sh("ls")), (vec![1, 2], "c\nd\nnotes\n"));
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_undo_after_a_turn_without_a_checkpoint_brings_nothing_back() {
    let mut stage = Stage::new();
    let id = stage.run("echo a > a");
    stage.undo(&id);
    let unrecorded =
        json!({ "taskId": id, "text": "echo b > b", "configuration": { "enableCheckpoints": false } });
    stage.peer.ok("ResumeTask", unrecorded);
    stage.peer.ending(&id).unwrap();
    assert_contains(
        stage.peer.fails("UndoTask", json!({ "taskId": id }), "not_found"),
        "turn 2 has no checkpoint",
    );
    assert_eq!(stage.sh("ls"), "b\nnotes\n");
    let turns = json!([{ "turn": 1, "recorded": true, "undone": true }, { "turn": 2, "recorded": false, "undone": false }]);
    assert_eq!(stage.peer.ok("ListTurns", json!({ "taskId": id }))["turns"], turns);
    assert_eq!(stage.peer.ok("RedoTask", json!({ "taskId": id }))["files"], json!(["a"]));
}

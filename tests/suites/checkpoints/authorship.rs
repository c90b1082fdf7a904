//! Telling a turn's changes from those that its user makes meanwhile.

use super::{LINES, Stage};
use crate::support::*;

fn with_agent() -> Stage {
    let sandbox = Sandbox::with_agent(&[], "");
    [PROCESS, CHECKPOINTS].iter().for_each(|library| sandbox.install(library, library));
    sandbox.write("work/.gitignore", "agent.log");
    sandbox.write("work/notes", LINES);
    let host = sandbox.serve();
    Stage { peer: host.connect(), host, sandbox }
}

/// The steps of a command that the agent asks for, and runs.
fn asked(line: &str) -> Vec<Value> {
    vec![json!(["ask", command_call(line)]), json!(["await verdict"]), json!(["shell", line]), tool_ends("c")]
}

/// The steps of a pause between tools, which [`while_thinking`] ends.
fn thinking(name: &str) -> Vec<Value> {
    vec![json!(["say", name]), json!(["await file", format!("../{name}")])]
}

fn while_thinking(stage: &mut Stage, id: &str, name: &str, script: &str) {
    wait_until("it thinks", || stage.peer.said(id, "text")[1..].concat().contains(name));
    stage.sh(&format!("{script}; touch ../{name}"));
}

fn reported(mut call: Value) -> Value {
    (call["sessionUpdate"], call["status"]) = (json!("tool_call"), json!("completed"));
    json!(["update", call])
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn what_the_user_changes_during_an_approval_or_between_tools_stays() {
    let mut stage = with_agent();
    let steps =
        [asked("sed -i s/1/one/ notes; echo a > first"), thinking("pause"), asked("sed -i s/9/nine/ notes")];
    let id = stage.peer.start_task(&script(json!(steps.concat())), json!({}));
    stage.peer.pending_ask(&id);
    stage.sh("echo mine > waiting");
    stage.peer.decide(&id, true);
    while_thinking(&mut stage, &id, "pause", "echo mine > thinking; sed -i s/3/three/ notes");
    stage.peer.pending_ask(&id);
    stage.sh("sed -i s/5/five/ notes");
    stage.peer.decide(&id, true);
    stage.peer.ending(&id).unwrap();

    assert_eq!(stage.changed(json!({ "taskId": id })), "added first, modified notes");
    let (after, undone) = (stage.fingerprint(), stage.undo(&id));
    assert!(text(&undone["warnings"][0]).ends_with("not included, in notes, thinking, waiting"), "{undone}");
    assert_eq!(
        stage.sh("ls; cat notes"),
        "agent.log\nnotes\nthinking\nwaiting\n1\n2\nthree\n4\nfive\n6\n7\n8\n9\n"
    );
    stage.undo(&id);
    assert_eq!(stage.fingerprint(), after);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn tools_that_a_setting_approves_or_that_ask_no_leave_are_the_turns_work() {
    let mut stage = with_agent();
    let edit = vec![json!(["write", "edited", "text"]), reported(edit_call("edited"))];
    let command = vec![json!(["shell", "touch unasked"]), reported(command_call("touch unasked"))];
    let steps = [thinking("one"), edit, asked("touch approved"), command, thinking("two")];
    let id = stage.peer.start_task(&script(json!(steps.concat())), unattended(json!({})));
    while_thinking(&mut stage, &id, "one", "touch early");
    while_thinking(&mut stage, &id, "two", "touch late");
    stage.peer.ending(&id).unwrap();
    assert_eq!(stage.undo(&id)["files"], json!(["approved", "edited", "unasked"]));
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_wait_that_ends_in_a_rejection_a_cancel_or_a_crash_is_the_users_too() {
    let mut stage = with_agent();
    for ending in ["rejection", "cancel", "crash"] {
        let refused = vec![json!(["ask", command_call("false")]), json!(["await verdict"])];
        let unasked =
            vec![json!(["shell", "touch made"]), reported(json!({ "toolCallId": "u", "kind": "execute" }))];
        let id = stage
            .peer
            .start_task(&script(json!([asked("echo a > made"), refused, unasked].concat())), json!({}));
        stage.peer.decide(&id, true);
        wait_until("it asks again", || stage.peer.task(&id)["pendingAsk"]["text"] == "false");
        // This is answered only once the checkpoint at the start of the wait is made.
        stage.peer.fails("DeleteTask", json!({ "taskId": id }), "conflict");
        stage.sh(&format!("touch {ending}"));
        match ending {
            "rejection" => stage.peer.decide(&id, false),
            "cancel" => drop(stage.peer.ok("CancelTask", json!({ "taskId": id }))),
            _ => {
                stage.host.stop_with(Signal::KILL);
                stage.restart();
            }
        }
        stage.peer.task_at_rest(&id);
        assert_eq!(stage.undo(&id)["files"], json!(["made"]), "{ending}");
    }
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_parents_undo_takes_its_sub_tasks_work_but_not_what_the_user_did_while_that_waited() {
    let mut stage = with_agent();
    let prompt = using("RunSubtask", json!({ "text": script(json!(asked("touch delegated"))) }));
    let id = stage.peer.start_task(&prompt, trusted_with(&["RunSubtask"]));
    let subtask =
        wait_for("it delegates", || stage.peer.task(&id)["runningSubtasks"][0].as_str().map(str::to_owned));
    stage.peer.pending_ask(&subtask);
    stage.sh("touch mine");
    stage.peer.decide(&subtask, true);
    stage.peer.ending(&id).unwrap();
    stage.peer.ok("DeleteTask", json!({ "taskId": subtask }));
    assert_eq!(stage.undo(&id)["files"], json!(["delegated"]));
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_edit_that_asked_no_leave_does_not_claim_its_file_during_a_later_wait() {
    let mut stage = with_agent();
    let edit = vec![json!(["shell", "sed -i s/9/nine/ notes"]), reported(edit_call("notes"))];
    let id =
        stage.peer.start_task(&script(json!([asked("true"), edit, asked("touch made")].concat())), json!({}));
    stage.peer.decide(&id, true);
    wait_until("it asks again", || stage.peer.task(&id)["pendingAsk"]["text"] == "touch made");
    stage.peer.fails("DeleteTask", json!({ "taskId": id }), "conflict");
    stage.sh("sed -i s/1/one/ notes");
    stage.peer.decide(&id, true);
    stage.peer.ending(&id).unwrap();
    stage.undo(&id);
    assert_eq!(stage.read("notes"), LINES.replace('1', "one"));
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn work_that_no_checkpoint_saw_is_not_taken_for_the_users() {
    let mut stage = with_agent();
    let unseen = vec![json!(["shell", "touch unseen"]), json!(["stall"])];
    let id =
        stage.peer.start_task(&script(json!([asked("true"), thinking("pause"), unseen].concat())), json!({}));
    stage.peer.decide(&id, true);
    while_thinking(&mut stage, &id, "pause", "true");
    wait_until("it has worked", || stage.sandbox.path("work/unseen").exists());
    stage.sandbox.kill_all();
    stage.restart();
    stage.assert_undo_refused(&id, "use force");
    assert_eq!(stage.peer.ok("UndoTask", json!({ "taskId": id, "force": true }))["files"], json!(["unseen"]));

    let id = stage.peer.start_task(&script(json!(asked("touch late"))), json!({ "checkpointTimeout": 3 }));
    stage.peer.pending_ask(&id);
    stage.peer.fails("DeleteTask", json!({ "taskId": id }), "conflict");
    let vault =
        stage.sandbox.data_dir().join("files/checkpoints/1").read_dir().unwrap().next().unwrap().unwrap();
    let lock = std::fs::File::open(vault.path().join("lock")).unwrap();
    lock.lock().unwrap();
    stage.peer.decide(&id, true);
    stage.peer.ending(&id).unwrap();
    drop(lock);
    stage.assert_undo_refused(&id, "use force");
    assert_eq!(stage.peer.ok("UndoTask", json!({ "taskId": id, "force": true }))["files"], json!(["late"]));
}

const STUBBORN: &str = "trap '' TERM; n=0; while :; do n=$((n + 1)); touch made-$n; sleep 0.02; done";

fn assert_stop_leaves_nothing(mut stage: Stage, prompt: &str, configuration: &Value) {
    for cap in [None, Some(1)] {
        let mut configuration = configuration.clone();
        configuration["commandExecutionTimeout"] = json!(cap.unwrap_or(0));
        let id = stage.peer.start_task(prompt, configuration);
        wait_until("it writes", || stage.sandbox.path("work/made-1").exists());
        if cap.is_none() {
            stage.peer.send("CancelTask", json!({ "taskId": id }));
        }
        stage.peer.ok("WaitTask", json!({ "taskId": id }));
        stage.undo(&id);
        wait_until("it has gone", || stage.sandbox.count_named("sh") == 0);
        assert_eq!(stage.sh("find . -name 'made-*'"), "");
    }
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn what_a_command_writes_while_it_is_being_ended_is_undone_too() {
    assert_stop_leaves_nothing(
        Stage::new(),
        STUBBORN,
        &json!({ "runner": "shell", "enableCheckpoints": true }),
    );
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn what_an_agents_command_writes_while_it_is_being_ended_is_undone_too() {
    assert_stop_leaves_nothing(with_agent(), &script(json!(asked(STUBBORN))), &unattended(json!({})));
}

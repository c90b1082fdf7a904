//! Removal destroys nothing that it has not named.

use super::Stage;
use crate::support::*;

impl Stage {
    fn check_removal(&mut self) -> Value {
        self.peer.ok("CheckWorktreeRemoval", json!({ "name": "w" }))
    }

    #[track_caller]
    fn assert_outdated(&mut self, checked: &Value, part: &str) {
        assert_contains(self.peer.fails("RemoveWorktree", confirming(checked), "conflict"), part);
        assert_eq!(self.names(), ["w"]);
    }
}

fn confirming(checked: &Value) -> Value {
    json!({ "name": "w", "force": true, "mark": checked["mark"] })
}

#[track_caller]
fn items(checked: &Value, what: &str) -> Vec<String> {
    let mut losses = checked["losses"].as_array().unwrap().iter();
    let loss = losses.find(|loss| text(&loss["what"]).contains(what));
    loss.map_or_else(Vec::new, |loss| loss["items"].as_array().unwrap().iter().map(text).collect())
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn every_loss_is_named_at_once_and_any_change_makes_it_ask_again() {
    let mut stage = Stage::new();
    stage.work(
        "w",
        "echo c > c; git add c; git commit -qm 'on the branch'; git checkout -q --detach
        git commit -qm adrift --allow-empty; echo n > n; mkdir logs; touch logs/a.log logs/b.log",
    );
    let mut checked = stage.check_removal();
    assert_eq!(items(&checked, "lacks"), ["c", "n"]);
    assert_eq!(items(&checked, "ignored"), ["logs/a.log", "logs/b.log"]);
    let commits = items(&checked, "commits");
    assert!(commits.len() == 2 && commits[0].ends_with(" adrift") && commits[1].ends_with(" on the branch"));
    for part in ["lacks, in c, n; it", "logs/a.log", "adrift"] {
        stage.assert_remove_refused("w", part);
    }
    for change in ["echo more >> n", "touch late", "touch late.log", "git commit -qm late --allow-empty"] {
        stage.work("w", change);
        stage.assert_outdated(&checked, "has changed");
        checked = stage.check_removal();
    }
    stage.peer.ok("RemoveWorktree", confirming(&checked));
    assert_eq!((stage.names().len(), stage.branches()), (0, String::new()));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_task_may_go_on_writing_to_named_files_but_a_new_one_is_never_lost_unnamed() {
    let mut stage = Stage::new();
    // Git runs the filter as it reads `busy`, which is after it has listed the files.
    stage.sh("echo 'busy filter=f' > .git/info/attributes; git config filter.f.clean 'cat; [ ! -e ../../now ] || touch parting'");
    stage.work("w", "touch busy");
    let idle = stage.check_removal();
    let script = "while :; do echo x >> busy; sleep 0.01; done";
    let task = stage.peer.start_task(script, json!({ "runner": "shell", "worktree": "w" }));
    wait_until("it writes", || !stage.sh("cat .hotplate-worktrees/w/busy").is_empty());
    stage.assert_outdated(&idle, "has changed");
    assert_eq!(stage.peer.task(&task)["status"], "running");
    let checked = stage.check_removal();
    assert_contains(&items(&checked, "tasks")[0], &task);
    stage.sh("touch now");
    stage.assert_outdated(&checked, "its tasks have been cancelled");
    let checked = stage.check_removal();
    assert_eq!(items(&checked, "lacks"), ["busy", "parting"]);
    stage.peer.ok("RemoveWorktree", confirming(&checked));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn what_needs_no_force_is_named_too_and_force_then_takes_no_more() {
    let mut stage = Stage::new();
    stage.sandbox.install("libhotplate_terminal.so", "libhotplate_terminal.so");
    wait_until("it has loaded", || stage.peer.plugin("terminal")["state"] == "active");
    stage.work("w", "echo h > h; git add h; git commit -qm h; rm h; touch x.log");
    stage.work("w2", "touch y.log");
    for (directory, program) in [("w/sub", "cat"), ("w2", "sh")] {
        stage.peer.directory = Some(format!(".hotplate-worktrees/{directory}"));
        stage.peer.ok("OpenTerminal", json!({ "command": [program] }));
    }
    stage.peer.directory = None;
    let checked = stage.check_removal();
    assert_eq!((&checked["needsForce"], items(&checked, "ignored")), (&json!(false), vec!["x.log".into()]));
    assert!(matches!(&items(&checked, "terminals")[..], [only] if only.starts_with("cat (")));
    assert_contains(stage.peer.fails("RemoveWorktree", json!({ "name": 5 }), "invalid_data"), "name: ");
    stage.peer.ok("RemoveWorktree", confirming(&checked));
    let removed = stage.sandbox.run(&["worktree", "remove", "w2"]);
    ["deleted with it: y.log", "open terminals: sh ("]
        .iter()
        .for_each(|part| assert_contains(&removed.stderr, part));
    assert_eq!(stage.branches(), "hotplate/w\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_worktree_that_git_has_forgotten_can_be_checked_and_discarded() {
    let mut stage = Stage::new();
    stage.work("w", "git commit -qm own --allow-empty");
    stage.sh("rm -r .git/worktrees/w");
    let checked = stage.check_removal();
    assert!(items(&checked, "cannot be compared").contains(&"notes".into()));
    assert_eq!(items(&checked, "commits").len(), 1);
    stage.peer.ok("RemoveWorktree", confirming(&checked));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_conflict_names_each_file_once() {
    let mut stage = Stage::new();
    stage.work("w", "sed -i s/1/one/ notes; ln -s notes cart.py");
    stage.sh("sed -i s/1/uno/ notes; echo mine > cart.py");
    stage.assert_apply_refused("w", "in: cart.py, notes");
    stage.assert_remove_refused("w", "lacks, in cart.py, notes;");
}

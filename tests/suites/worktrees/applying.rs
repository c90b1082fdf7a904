//! An apply is all or nothing.

use std::fs;

use super::Stage;
use crate::support::*;

/// Returns the repository's fingerprint, with an uncommitted change to a file that the work changes too.
fn change_many(stage: &mut Stage) -> String {
    stage.sh("for n in $(seq 300); do echo old $n > sub/$n; done; git add .; git commit -qm many");
    stage.work(
        "w",
        "for n in $(seq 200); do echo new $n > sub/$n; done; rm sub/2??; sed -i s/1/one/ notes; touch added",
    );
    stage.sh("sed -i s/9/nine/ notes");
    stage.fingerprint()
}

/// And starts the host again.
fn kill_an_apply(stage: &mut Stage) {
    stage.sandbox.hold_git_at("checkout-index", || stage.peer.send("ApplyWorktree", json!({ "name": "w" })));
    let store = stage.sandbox.lock_store();
    stage.sandbox.release_git();
    let first = stage.sandbox.path("work/sub/1");
    wait_until("files are being replaced", || fs::read_to_string(&first).unwrap() == "new 1\n");
    stage.sandbox.kill_all();
    drop(store);
    stage.host = stage.sandbox.serve();
    stage.peer = stage.host.connect();
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn an_apply_that_is_killed_is_taken_back_and_can_be_done_again() {
    let mut stage = Stage::new();
    let before = change_many(&mut stage);
    kill_an_apply(&mut stage);
    stage.assert_remove_refused("w", "has work that the repository lacks");
    assert_eq!(stage.fingerprint(), before);
    assert_eq!(stage.apply("w").as_array().unwrap().len(), 301);
    assert_eq!(stage.sh("diff -r sub .hotplate-worktrees/w/sub; sed -n '1p;9p' notes"), "one\nnine\n");
    assert_eq!(stage.sh(&format!("ls -A {:?}/files/worktrees/applying", stage.sandbox.data_dir())), "");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_killed_apply_that_the_user_has_finished_by_hand_is_not_taken_back() {
    let mut stage = Stage::new();
    change_many(&mut stage);
    kill_an_apply(&mut stage);
    stage.sh("git checkout -q .; rm -f sub/*; cp .hotplate-worktrees/w/sub/* sub; git commit -qam 'By hand'");
    // As a kill between a copy and its rename leaves it.
    stage.sh("touch sub/.hotplate-incoming");
    stage.peer.ok("ListWorktrees", json!({}));
    assert_eq!(
        stage.sh("git status --short --untracked-files=no; diff -r sub .hotplate-worktrees/w/sub"),
        ""
    );
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_file_that_is_edited_during_an_apply_stops_all_of_it() {
    let mut stage = Stage::new();
    change_many(&mut stage);
    let apply = stage
        .sandbox
        .hold_git_at("checkout-index", || stage.peer.send("ApplyWorktree", json!({ "name": "w" })));
    stage.sh("echo mine >> sub/150");
    let edited = stage.fingerprint();
    stage.sandbox.release_git();
    assert_contains(
        stage.peer.failure(apply, "conflict"),
        "nothing was applied: something else has just changed sub/150",
    );
    assert_eq!(stage.fingerprint(), edited);
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn no_merge_driver_can_drop_work() {
    let mut stage = Stage::new();
    stage.sh(r"printf 'conf merge=ours\nnotes merge=ours\nblob merge=ours\n' > .gitattributes
        echo base > conf; printf '\0base' > blob; git add .; git commit -qm conf; git config merge.ours.driver true");
    for (name, script) in [("conf", "echo SIDE > conf"), ("blob", r"printf '\0SIDE' > blob")] {
        stage.work(name, &script.replace("SIDE", "theirs"));
        stage.sh(&script.replace("SIDE", "ours"));
        stage.assert_apply_refused(name, &format!("conflicts with the repository in: {name}"));
        stage.assert_remove_refused(name, &format!("lacks, in {name}"));
    }
    stage.work("apart", "sed -i s/1/one/ notes");
    stage.sh("sed -i s/9/nine/ notes; git config merge.default ours");
    stage.assert_remove_refused("apart", "lacks, in notes");
    stage.apply("apart");
    assert_eq!(stage.sh("sed -n '1p;9p' notes"), "one\nnine\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn files_are_written_by_the_attributes_that_come_with_them() {
    let mut stage = Stage::new();
    stage.work("w", r"echo '*.bat eol=crlf' > .gitattributes; printf 'a\r\n' > run.bat");
    stage.apply("w");
    assert_eq!(stage.sh("cat run.bat"), "a\r\n");
}

//! What checkpoints take on the disk, and in a backup.

use std::fs::{self, File};

use super::{LINES, Stage};
use crate::support::*;

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_files_versions_are_packed_while_its_task_is_kept() {
    let mut stage = Stage::new();
    stage.sh("head -c 2000000 /dev/urandom > data");
    let (before, id) = (stage.fingerprint(), stage.run("echo 0 >> data"));
    (1..8).for_each(|number| stage.go_on(&id, &format!("echo {number} >> data")));
    wait_until("nine versions take the room of one", || stage.kibibytes_kept() < 3000);
    stage.peer.ok("UndoTask", json!({ "taskId": id, "turn": 1 }));
    assert_eq!(stage.fingerprint(), before);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_first_checkpoint_that_is_cut_short_keeps_its_progress_and_nothing_half_written() {
    let mut stage = Stage::new();
    stage.sh("for n in $(seq 100 199); do yes $n | head -c 400000 > $n; done");
    // The second batch stalls, with part of a pack written.
    stage.sandbox.wrap_git(
        r#"case "$*" in *bigFileThreshold*update-index*)
            if [ -e ~/first ] && [ ! -e ~/stalled ]; then
                mkdir -p "$GIT_DIR/objects/tmp_objdir-x/ab"
                echo part > "$GIT_DIR/objects/pack/tmp_pack_x"; touch "$GIT_DIR/index.lock" ~/stalled; sleep 600
            fi
            touch ~/first; tee -a ~/added | /usr/bin/git "$@"; exit
        esac"#,
    );
    let id = stage.start("true");
    wait_until("it has stalled", || stage.sandbox.path("home/stalled").exists());
    stage.peer.ok("CancelTask", json!({ "taskId": id }));
    let leftovers = format!("find {:?} -name 'tmp_*' 2>/dev/null || :", stage.sandbox.data_dir());
    wait_until("the half-written pack has gone", || stage.sh(&leftovers).is_empty());
    stage.go_on(&id, "rm 100 199");
    assert_eq!(stage.undo(&id)["files"], json!(["100", "199"]));
    let added = fs::read_to_string(stage.sandbox.path("home/added")).unwrap();
    assert!(
        added.starts_with("100\0") && added.matches("100").count() == 1 && !added.contains("199"),
        "{added}"
    );
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_task_that_is_deleted_during_a_backup_is_whole_in_it_and_is_freed_afterwards() {
    let mut stage = Stage::new();
    stage.sh("head -c 500000 /dev/urandom > data");
    let id = stage.run("rm notes");
    // The backup waits for this once it has copied the store.
    let pause = File::create(stage.sandbox.data_dir().join("files/checkpoints/lock")).unwrap();
    pause.lock().unwrap();
    let backup = start(&mut stage.sandbox.command(&["backup", "../copy"]));
    wait_until("the store is copied", || !stage.sh("ls -d ../.backup-*/files 2>/dev/null || :").is_empty());
    stage.peer.ok("DeleteTask", json!({ "taskId": id }));
    pause.unlock().unwrap();
    Finished::wait(backup).succeeded();
    wait_until("its checkpoints are freed", || stage.kibibytes_kept() < 100);
    stage.host.stop_with(Signal::TERM);
    stage.sandbox.run(&["task", "undo", &id, "--data-dir", "../copy"]).succeeded();
    assert_eq!(stage.read("notes"), LINES);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn many_new_files_are_recorded_with_a_symlink_or_an_empty_file_among_them() {
    let mut stage = Stage::new();
    stage.sh("ln -s notes .link; touch .empty; for n in $(seq 200); do echo $n > $n; done");
    let (before, id) = (stage.fingerprint(), stage.run("rm .link .empty 1"));
    stage.undo(&id);
    assert_eq!(stage.fingerprint(), before);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn many_new_files_come_back_byte_for_byte_whatever_becomes_of_their_repository_or_of_their_import() {
    // A file changes after it was imported, and an import fails.
    let (meddling, failing) =
        (r#"/usr/bin/git "$@"; cp "$GIT_WORK_TREE/../late" "$GIT_WORK_TREE/150"; exit"#, "exit 1");
    for import in [":", meddling, failing] {
        let mut stage = Stage::new();
        stage.sandbox.name_git_user();
        stage.sh(r#"for n in $(seq 100 299); do printf 'line %s\r\n' $n > $n; done; mkdir -p 'a b/c'; : > empty; ln -s 100 link
            for name in 'a b/c/"quoted"' 'back\slash' "$(printf 'two\nlines')" "$(printf '\377')"; do echo odd > "$name"; done
            chmod +x 101; head -c 5000000 /dev/urandom > large; echo late > ../late; echo '* text=auto filter=upper' > .gitattributes
            git init -q; git config filter.upper.clean 'tr a-z A-Z'; git add . 2>/dev/null; git commit -qm first"#);
        stage.sandbox.wrap_git(&format!(r#"case "$*" in *fast-import*) touch ~/imported; {import};; esac"#));
        stage.sh("cp 150 ../early; cp ../late 150; mv .git ../repository");
        let before = stage.fingerprint();
        stage.sh("mv ../repository .git");
        if import == meddling {
            stage.sh("cp ../early 150");
        }
        let id = stage.run("mv .git ../repository; find . -mindepth 1 -delete; mv ../repository .git");
        assert!(stage.sandbox.path("home/imported").exists());
        stage.sh("rm -r .git/objects/??");
        stage.undo(&id);
        stage.sh("rm -r .git");
        assert_eq!(stage.fingerprint(), before, "{import}");
        let loose = format!("find {:?} -path '*/objects/??/*' | wc -l", stage.sandbox.data_dir());
        assert!(import == failing || stage.sh(&loose).trim().parse::<u32>().unwrap() < 20);
    }
}

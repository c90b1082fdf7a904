//! The `checkpoints` plugin, with the real git.

mod authorship;
mod interruptions;
mod redoing;
mod storage;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

struct Stage {
    peer: Peer,
    host: Host,
    sandbox: Sandbox,
}

impl Stage {
    fn new() -> Self {
        Self::configured("")
    }

    fn configured(toml: &str) -> Self {
        let sandbox = Sandbox::new(&[TASKS, PROCESS, CHECKPOINTS]);
        sandbox.name_git_user();
        sandbox.write("work/notes", LINES);
        let host = sandbox.configure(toml).serve();
        Self { peer: host.connect(), host, sandbox }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.sandbox.sh(script)
    }

    fn start(&mut self, script: &str) -> String {
        self.peer.start_task(script, json!({ "runner": "shell", "enableCheckpoints": true }))
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        let id = self.start(&format!("set -e; {script}"));
        self.peer.ending(&id).unwrap();
        id
    }

    fn go_on(&mut self, id: &str, script: &str) {
        self.peer.ok("SendMessage", json!({ "taskId": id, "text": script }));
        self.peer.ending(id).unwrap();
    }

    /// The name, kind, mode, target and bytes of all but directories.
    fn fingerprint(&self) -> String {
        self.sh(r"{ find . ! -type d -printf '%y %m %p %l\0'; find . -type f -exec sha1sum -z {} +; } | sort -z | od -An -c")
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.sandbox.path("work").join(name)).unwrap()
    }

    #[track_caller]
    fn undo(&mut self, id: &str) -> Value {
        self.peer.ok("UndoTask", json!({ "taskId": id }))
    }

    #[track_caller]
    fn assert_undo_refused(&mut self, id: &str, part: &str) {
        let before = self.fingerprint();
        assert_contains(self.peer.fails("UndoTask", json!({ "taskId": id }), "conflict"), part);
        assert_eq!(self.fingerprint(), before);
    }

    #[track_caller]
    fn changed(&mut self, request: Value) -> String {
        let diff = self.peer.ok("DiffTask", request);
        let files = diff["files"].as_array().unwrap().iter();
        Vec::from_iter(files.map(|file| format!("{} {}", text(&file["status"]), text(&file["path"]))))
            .join(", ")
    }

    fn notices(&mut self, id: &str) -> String {
        self.peer.said(id, "text")[1..].concat()
    }

    fn restart(&mut self) {
        self.host = self.sandbox.serve();
        self.peer = self.host.connect();
    }

    fn kibibytes_kept(&self) -> u64 {
        let data = self.sandbox.data_dir();
        let counted = self.sh(&format!(
            "du -sk --apparent-size --exclude='store.*' --exclude=hosts --exclude=served --exclude='*.jsonl' {data:?} 2>/dev/null || :"
        ));
        counted.split('\t').next().unwrap().parse().unwrap()
    }
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn modes_symlinks_line_ends_and_odd_names_come_back_byte_for_byte() {
    let mut stage = Stage::new();
    stage.sh(r#"printf '* text=auto eol=lf ident filter=x\n' > .gitattributes
        printf 'a\r\nb\n$Id$\r' > mixed; printf '\0\1\377' > binary; : > empty
        echo s > secret; chmod 600 secret; echo x > tool; chmod 750 tool; echo r > fixed; chmod 444 fixed; echo m > mode-only
        ln -s nowhere link; ln -s notes to-file; mkdir dir; echo d > dir/in; echo f > file
        for name in '-n' ':(glob)*' 'a b' 'é' '"q\' 'Case' 'case' "$(printf 'new\nline')" "$(printf 'bad\377')" 'git~1'; do echo 1 > "./$name"; done"#);
    let before = stage.fingerprint();
    let id = stage.run(
        r#"rm -f secret tool fixed binary empty link ./-n ./:* a\ b é ./\"* Case new* bad* git~1
        chmod 640 mode-only; echo unix > mixed; rm to-file; echo plain > to-file
        rm -r dir file; ln -s /tmp dir; mkdir -p file/deep; echo new > file/deep/new; chmod 700 file/deep/new"#,
    );
    let after = stage.fingerprint();
    assert_eq!(stage.undo(&id)["restored"], false);
    assert_eq!(stage.fingerprint(), before);
    assert_eq!(stage.undo(&id)["restored"], true);
    assert_eq!(stage.fingerprint(), after);
    stage.undo(&id);
    assert_eq!(stage.fingerprint(), before);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_mode_that_changes_twice_within_a_second_is_seen() {
    let mut stage = Stage::new();
    // Most rounds lie within one second.
    for _ in 0..3 {
        stage.sh("chmod 644 notes");
        let id = stage.run("chmod 600 notes");
        stage.undo(&id);
        assert_eq!(stage.sh("stat -c %a notes"), "644\n");
    }
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn the_users_repository_is_never_touched() {
    let mut stage = Stage::new();
    stage.sh("git init -q; git add .; git commit -qm first; echo s >> notes; git stash -q; echo staged > staged; git add staged
        for hook in post-index-change reference-transaction post-checkout pre-commit; do printf '#!/bin/sh\ntouch %s/../hooked\n' $PWD > .git/hooks/$hook; done
        chmod +x .git/hooks/*; git config core.fsmonitor $PWD/.git/hooks/pre-commit; git config --global core.hooksPath $PWD/.git/hooks");
    let repository = "find .git -type f -printf '%p %T@\n' -exec cksum {} + | sort";
    let (before, files) = (stage.sh(repository), stage.fingerprint());
    let id = stage.run("echo more >> notes; rm staged");
    assert_eq!(stage.changed(json!({ "taskId": id })), "modified notes, deleted staged");
    stage.undo(&id);
    assert_eq!((stage.sh(repository), stage.fingerprint()), (before, files));
    assert!(!stage.sandbox.path("hooked").exists());
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn the_users_edits_stay_and_are_no_part_of_the_diff() {
    let mut stage = Stage::new();
    let id = stage.run("sed -i s/1/one/ notes; echo a > first");
    stage.sh("sed -i s/5/five/ notes; echo mine > between");
    stage.go_on(&id, "sed -i s/9/nine/ notes; mv first second");
    stage.sh("sed -i s/7/seven/ notes; echo mine > later");

    let whole = stage.peer.ok("DiffTask", json!({ "taskId": id }));
    let edits = text(&whole["patch"]);
    let edits = edits.lines().filter(|line| line.starts_with(['+', '-']) && !line.contains(' '));
    assert_eq!(Vec::from_iter(edits), ["-1", "+one", "-9", "+nine", "+a"]);
    assert_eq!(stage.changed(json!({ "taskId": id, "turn": 2 })), "modified notes, renamed second");
    assert_contains(stage.peer.fails("DiffTask", json!({ "taskId": id, "turn": 3 }), "not_found"), "1, 2");

    assert_eq!(stage.undo(&id)["files"], json!(["first", "notes", "second"]));
    assert_eq!(stage.read("notes"), "one\n2\n3\n4\nfive\n6\nseven\n8\n9\n");
    assert_eq!(stage.changed(json!({ "taskId": id })), "added first, modified notes");
    assert_eq!(stage.peer.ok("UndoTask", json!({ "taskId": id, "turn": 1 }))["turns"], json!([1]));
    assert_eq!(stage.read("notes"), "1\n2\n3\n4\nfive\n6\nseven\n8\n9\n");
    assert_eq!(stage.sh("ls"), "between\nlater\nnotes\n");
    assert_eq!(stage.changed(json!({ "taskId": id })), "");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_conflict_names_the_files_and_changes_nothing() {
    let mut stage = Stage::new();
    stage.sh("echo old > deleted; echo old > hidden");
    let id = stage.run("sed -i s/1/one/ notes; echo a > made; echo b > clean; rm deleted hidden");
    stage.sh("sed -i s/one/uno/ notes; echo mine >> made; echo mine > deleted");
    stage.assert_undo_refused(&id, "deleted, made, notes");
    stage.sh(
        "sed -i s/uno/one/ notes; echo a > made; rm deleted; echo hidden > .gitignore; echo mine > hidden",
    );
    stage.assert_undo_refused(&id, "files that are not recorded, at hidden");
    stage.sh("rm hidden");
    stage.undo(&id);
    assert_eq!(stage.sh("ls"), "deleted\nhidden\nnotes\n");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn what_is_left_out_is_named_and_survives_an_undo() {
    let mut stage = Stage::configured("plugins.checkpoints.max_file_size = '1 kB'");
    stage.sh("printf '.env\nbuild/\n' > .gitignore; echo key > .env; mkdir build; echo o > build/out
        seq 1000 > shrinks; git init -q nested; echo n > nested/n; mkfifo pipe");
    let id = stage.run("echo build/ > .gitignore; echo p > build/out; seq 1000 > large; echo small > shrinks; echo m > nested/n");
    let undone = stage.undo(&id);
    let left_out = undone["leftOut"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(left_out.map(|one| format!("{} {}", text(&one["reason"]), text(&one["path"])))),
        ["large large", "large shrinks", "repository nested/", "ignored .env", "ignored build/"]
    );
    assert_eq!(undone["files"], json!([".gitignore"]));
    assert_eq!(stage.sh("cat .env build/out shrinks nested/n; wc -l < large"), "key\np\nsmall\nm\n1000\n");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_directory_within_a_repository_has_that_ones_ignored_files() {
    let mut stage = Stage::new();
    stage.sh("git init -q; printf '*.log\n/app/out\n' > .gitignore; echo '*.tmp' > .git/info/exclude");
    stage.sandbox.write("home/.config/git/ignore", "*.swp\n");
    stage.peer.directory = Some(stage.sandbox.directory("work/app"));
    let id = stage.run("touch a.log out a.tmp a.swp kept");
    assert_eq!(stage.changed(json!({ "taskId": id })), "added kept");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_undo_is_refused_while_a_task_runs_there_and_warns_of_one_that_did() {
    let mut stage = Stage::new();
    let earlier = stage.run("echo e > earlier");
    let other = stage.peer.shell(&format!("echo begun; {}", until_exists("../go")));
    wait_until("it has begun", || !stage.peer.said(&other, "command_output").is_empty());
    let id = stage.run("echo a > a");
    stage.assert_undo_refused(&id, &format!("the task {other} is running there"));
    stage.sandbox.write("go", "");
    stage.peer.task_at_rest(&other);
    assert_contains(text(&stage.undo(&id)["warnings"][0]), &format!("{other} ran there at the same time"));
    assert_eq!(stage.undo(&earlier)["warnings"], json!([]));
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_turn_that_failed_was_cancelled_or_lost_its_host_can_be_undone() {
    let mut stage = Stage::new();
    let failed = stage.start("rm notes; exit 1");
    stage.peer.task_at_rest(&failed);
    assert_eq!(stage.undo(&failed)["files"], json!(["notes"]));

    let start_and_linger = |stage: &mut Stage| {
        let id = stage.start("rm notes; sleep 600");
        wait_until("it has begun", || !stage.sandbox.path("work/notes").exists());
        assert_eq!(stage.changed(json!({ "taskId": id })), "deleted notes");
        id
    };
    let cancelled = start_and_linger(&mut stage);
    stage.peer.ok("CancelTask", json!({ "taskId": cancelled }));
    stage.peer.task_at_rest(&cancelled);
    assert_eq!(stage.undo(&cancelled)["warnings"], json!([]));

    let stopped = start_and_linger(&mut stage);
    stage.host.stop_with(Signal::TERM);
    stage.sh("echo mine > later");
    stage.sandbox.run(&["task", "undo", &stopped]).succeeded();
    assert_eq!(stage.sh("ls"), "later\nnotes\n");

    stage.restart();
    let lost = start_and_linger(&mut stage);
    stage.host.stop_with(Signal::KILL);
    stage.sh("echo mine >> later");
    stage.sandbox.run(&["task", "undo", &lost]).failed_with(&["recorded late", "later, notes", "force"]);
    assert_contains(
        stage.sandbox.run(&["task", "undo", &lost, "--force"]).stderr,
        "turn 1 was recorded late",
    );
    assert_eq!(stage.read("notes"), LINES);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_file_that_a_turn_moved_in_from_where_nothing_records_it_is_not_deleted() {
    let mut stage = Stage::new();
    stage.sh("printf '.env\\ncache/\\n' > .gitignore; mkdir cache; echo a > .env; echo b > cache/db; echo c > ../far; sleep 0.1");
    let id = stage.run("mv .env env; mv cache/db ../far .; mv notes old; echo new | tee notes > made");
    let undone = stage.undo(&id);
    assert_eq!(undone["files"], json!(["made", "notes", "old"]));
    assert!(text(&undone["warnings"][0]).ends_with("db, env, far"), "{undone}");
    assert_eq!(stage.sh("cat env db far"), "a\nb\nc\n");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_file_is_no_longer_recorded_once_it_is_ignored() {
    let mut stage = Stage::new();
    stage.run("echo 1 > db");
    stage.sh("echo db > .gitignore");
    let id = stage.run("echo 2 >> db");
    assert_eq!(stage.undo(&id)["leftOut"], json!([{ "path": "db", "reason": "ignored" }]));
    assert_eq!(stage.read("db"), "1\n2\n");
    let hiding = stage.run("rm notes; echo notes >> .gitignore");
    stage.undo(&hiding);
    assert_eq!(stage.read("notes"), LINES);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn an_agent_has_checkpoints_by_default_and_is_told_of_an_undo_once() {
    let sandbox = Sandbox::with_agent(&[], "");
    [PROCESS, CHECKPOINTS].iter().for_each(|library| sandbox.install(library, library));
    sandbox.write("work/.gitignore", "agent.log");
    let host = sandbox.serve();
    let (mut peer, writing) = (host.connect(), script(json!([["write", "made", "text"], ["say", "done"]])));
    for configuration in [json!({ "enableCheckpoints": false }), json!({ "runner": "shell" })] {
        let id = peer.start_task("true", configuration);
        peer.task_at_rest(&id);
        assert_contains(peer.fails("DiffTask", json!({ "taskId": id }), "not_found"), "enableCheckpoints");
    }
    let id = peer.start_task(&writing, json!({}));
    peer.ending(&id).unwrap();
    assert_contains(
        sandbox.run(&["task", "diff", &id[28..]]).succeeded(),
        "+++ b/made\n@@ -0,0 +1 @@\n+text",
    );
    assert_eq!(sandbox.run(&["task", "undo", &id]).succeeded(), "made\n");
    let news = "The user has undone the changes of turn 1, in made.";
    assert_contains(peer.said(&id, "text").concat(), news);
    for is_told in [true, false] {
        peer.ok("SendMessage", json!({ "taskId": id, "text": writing }));
        peer.ending(&id).unwrap();
        assert_eq!(sandbox.last_prompt().contains(news), is_told);
    }
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_turn_that_can_have_no_checkpoint_runs_and_says_why() {
    let mut stage = Stage::new();
    for directory in [stage.sandbox.directory("home"), "/".to_owned()] {
        stage.peer.directory = Some(directory);
        let id = stage.run("true");
        assert_contains(stage.notices(&id), "no checkpoint: a home or root directory is not recorded");
    }
    stage.peer.directory = None;

    stage.sandbox.wrap_git("sleep 600");
    let slow = json!({ "runner": "shell", "enableCheckpoints": true, "checkpointTimeout": 3 });
    let id = stage.peer.start_task("echo ran > a", slow);
    stage.peer.ending(&id).unwrap();
    assert_contains(stage.notices(&id), "Waiting for a checkpoint");
    assert_contains(stage.notices(&id), "no checkpoint: it took more than 3 s");
    stage.sandbox.wrap_git("");
    stage.go_on(&id, "echo ran > b");
    let diff = stage.peer.ok("DiffTask", json!({ "taskId": id }));
    assert_eq!(diff["files"][0]["path"], "b");
    assert_contains(text(&diff["warnings"][0]), "turn 1 has no checkpoint");

    stage.host.stop_with(Signal::TERM);
    stage.sh("rm ../bin/git; ln -s /bin/sh ../bin/sh");
    let mut without_git = stage.sandbox.command(&["run", "--runner", "shell", "--checkpoints", "echo ran"]);
    let ran = Finished::of(without_git.env("PATH", stage.sandbox.path("bin")));
    assert_contains(ran.stdout.clone() + &ran.stderr, "This turn has no checkpoint");
    assert_contains(ran.stdout.clone() + &ran.stderr, "git");
    assert_contains(ran.succeeded(), "ran\n");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_task_that_waits_for_its_checkpoint_can_be_cancelled() {
    let mut stage = Stage::new();
    stage.sandbox.wrap_git("touch \"$HOME/begun\"; sleep 600");
    let id = stage.start("touch ran");
    wait_until("git has begun", || stage.sandbox.path("home/begun").exists());
    stage.peer.ok("CancelTask", json!({ "taskId": id }));
    assert_eq!(stage.peer.task_at_rest(&id)["status"], "cancelled");
    wait_until("git has gone", || stage.sandbox.count_named("sleep") == 0);
    assert!(!stage.sandbox.path("work/ran").exists());
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn tasks_share_a_store_and_deleting_one_frees_only_what_it_alone_needs() {
    let mut stage = Stage::new();
    stage.sh("head -c 1000000 /dev/urandom > shared");
    let large = stage.run("head -c 4000000 /dev/urandom > large");
    stage.sh("rm large");
    let small = stage.run("rm shared");
    // While a file is being packed, it is there twice.
    wait_until("each file is kept once", || (4800..5800).contains(&stage.kibibytes_kept()));
    stage.peer.ok("DeleteTask", json!({ "taskId": large }));
    wait_until("the large file has gone", || stage.kibibytes_kept() < 1800);
    assert_eq!(stage.undo(&small)["files"], json!(["shared"]));
    stage.sandbox.run(&["task", "prune", "--older-than", "0s"]).succeeded();
    wait_until("nothing is kept", || stage.kibibytes_kept() < 100);
    let again = stage.run("rm shared");
    assert_eq!(stage.changed(json!({ "taskId": again })), "deleted shared");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_backup_has_the_checkpoints_and_keeps_them_private() {
    let mut stage = Stage::new();
    let id = stage.run("rm notes");
    stage.sandbox.run(&["backup", "../copy"]).succeeded();
    stage.host.stop_with(Signal::TERM);
    fs::remove_dir_all(stage.sandbox.data_dir()).unwrap();
    stage.sandbox.run(&["task", "undo", &id, "--data-dir", "../copy"]).succeeded();
    assert_eq!(stage.read("notes"), LINES);
    assert_eq!(stage.sandbox.path("copy").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_token_for_another_directory_can_neither_see_nor_undo() {
    let mut stage = Stage::configured("listeners.tcp.address = 0");
    let id = stage.run("rm notes");
    let token = stage.sandbox.token(&["other", "--directory", &stage.sandbox.directory("elsewhere")]);
    let mut outsider = stage.host.connect_with(&token);
    for command in ["DiffTask", "UndoTask"] {
        outsider.fails(command, json!({ "taskId": id }), "not_found");
    }
    outsider.fails("PruneTasks", json!({ "olderThan": "0s" }), "forbidden");
}

#[test]
#[ignore = "needs git; run by `tests/run checkpoints`"]
fn a_tracked_file_is_recorded_though_an_ignore_rule_matches_it() {
    let mut stage = Stage::new();
    stage.sh("git init -q; printf '.env*\\nbuild/\\n' > .gitignore; mkdir build
        for file in .env .env.example build/out build/kept build/removed; do echo old > $file; done
        git add -f .gitignore .env.example build/kept build/removed; git commit -qm first");
    let id = stage.run("for file in .env .env.example build/out build/kept; do echo new > $file; done");
    assert_eq!(stage.changed(json!({ "taskId": id })), "modified .env.example, modified build/kept");
    stage.go_on(&id, "rm .env.example build/kept; git rm -q build/removed");
    let undone = stage.peer.ok("UndoTask", json!({ "taskId": id, "turn": 1 }));
    assert_eq!(undone["files"], json!([".env.example", "build/kept", "build/removed"]));
    assert_eq!(
        stage.sh("cat .env.example build/kept build/removed .env build/out"),
        "old\nold\nold\nnew\nnew\n"
    );
    stage.undo(&id);
    assert_eq!(stage.sh("ls -d .env* build/*"), ".env\nbuild/out\n");
}

//! The `worktrees` plugin, with the real git.

mod applying;
mod odd_repositories;
mod removal;

use std::fs;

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

    /// `WORK` in `toml` stands for the repository.
    fn configured(toml: &str) -> Self {
        let sandbox = Sandbox::new(&[TASKS, PROCESS, WORKTREES]);
        sandbox.name_git_user();
        let host = sandbox.configure(&toml.replace("WORK", &sandbox.directory("work"))).serve();
        let stage = Self { peer: host.connect(), host, sandbox };
        stage.sandbox.write("work/notes", LINES);
        stage.sh("mkdir sub; echo a > sub/a; echo '*.log' > .gitignore; git init -q; git add .; git commit -qm first");
        stage
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.sandbox.sh(script)
    }

    /// Makes the worktree if need be, and runs `script` there.
    #[track_caller]
    fn work(&mut self, name: &str, script: &str) {
        self.peer.ok("CreateWorktree", json!({ "name": name, "reuse": true }));
        self.sh(&format!("cd .hotplate-worktrees/{name}; {script}"));
    }

    /// The repository's own files, index and history.
    fn fingerprint(&self) -> String {
        self.sh("find . -path ./.git -prune -o -path ./.hotplate-worktrees -prune -o -type f -exec cksum {} + | sort; git ls-files -s; git rev-parse HEAD")
    }

    #[track_caller]
    fn apply(&mut self, name: &str) -> Value {
        self.peer.ok("ApplyWorktree", json!({ "name": name }))["files"].take()
    }

    #[track_caller]
    fn assert_apply_refused(&mut self, name: &str, ending: &str) {
        let before = self.fingerprint();
        let refusal = self.peer.fails("ApplyWorktree", json!({ "name": name }), "conflict");
        assert!(refusal.ends_with(ending), "{refusal}");
        assert_eq!(self.fingerprint(), before);
    }

    #[track_caller]
    fn assert_remove_refused(&mut self, name: &str, part: &str) {
        assert_contains(self.peer.fails("RemoveWorktree", json!({ "name": name }), "conflict"), part);
    }

    fn branches(&self) -> String {
        self.sh("git branch --format='%(refname:short)' --list 'hotplate/*'")
    }

    fn names(&mut self) -> Vec<String> {
        column(&self.peer.ok("ListWorktrees", json!({})), "name")
    }
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn three_tasks_edit_one_file_at_once_and_the_one_that_conflicts_is_refused_cleanly() {
    let Stage { sandbox, mut host, .. } = Stage::new();
    // With no host, each command has a private one, so only the repository's lock keeps them apart.
    host.stop_with(Signal::TERM);
    let meeting = sandbox.directory("meeting");
    let running = [("a", "s/1/one/"), ("b", "s/1/uno/"), ("c", "s/9/nine/")].map(|(name, edit)| {
        let all_are_here =
            ["a", "b", "c"].map(|other| until_exists(&format!("{meeting}/{other}"))).join("; ");
        let script = format!("sed -i {edit} notes; touch {meeting}/{name}; {all_are_here}");
        start(&mut sandbox.command(&["run", "--runner", "shell", &format!("--worktree={name}"), &script]))
    });
    running.into_iter().for_each(|run| drop(Finished::wait(run).succeeded()));
    let notes = || fs::read_to_string(sandbox.path("work/notes")).unwrap();
    assert_eq!(sandbox.run(&["worktree", "apply", "a", "--check"]).succeeded(), "notes\n");
    assert_eq!(notes(), LINES);
    assert_contains(sandbox.run(&["worktree", "diff", "b"]).succeeded(), "-1\n+uno\n");

    sandbox.run(&["worktree", "apply", "a"]).succeeded();
    sandbox.run(&["worktree", "apply", "b"]).failed_with(&["nothing was applied", "in: notes"]);
    assert_eq!(notes(), LINES.replace('1', "one"));
    sandbox.run(&["worktree", "apply", "c"]).succeeded();
    assert_eq!(notes(), LINES.replace('1', "one").replace('9', "nine"));

    sandbox.run(&["worktree", "remove", "a"]).succeeded();
    sandbox.run(&["worktree", "remove", "b"]).failed_with(&["work that the repository lacks, in notes"]);
    sandbox.run(&["worktree", "remove", "b", "--force"]).succeeded();
    assert_eq!(sandbox.run(&["worktree", "list", "--json"]).json()[0]["branch"], "hotplate/c");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn committed_staged_unstaged_and_new_work_is_shown_and_applied_and_no_index_changes() {
    let mut stage = Stage::new();
    stage.work("w", r#"git mv notes moved; git commit -qm move; echo s > staged; git add staged; rm sub/a
        echo '*.tmp' >> .gitignore; printf 'a\0b' > 'bin ary'; echo n > ./-né; chmod +x ./-né; ln -s moved link; echo i > x.log"#);
    let status = "git -C .hotplate-worktrees/w status --short";
    let before = stage.sh(status);
    let diff = stage.peer.ok("DiffWorktree", json!({ "name": "w" }));
    let added = |path| json!({ "path": path, "status": "added", "additions": 1, "deletions": 0 });
    let expected = json!([
        added("-né"),
        { "path": ".gitignore", "status": "modified", "additions": 1, "deletions": 0 },
        { "path": "bin ary", "status": "added" },
        added("link"),
        { "path": "moved", "status": "renamed", "from": "notes", "additions": 0, "deletions": 0 },
        added("staged"),
        { "path": "sub/a", "status": "deleted", "additions": 0, "deletions": 1 },
    ]);
    assert_eq!(diff["files"], expected);
    assert_contains(text(&diff["patch"]), "+++ b/staged\n@@ -0,0 +1 @@\n+s\n");

    stage.sh("sed -i s/5/five/ notes; git add notes; echo mine > untracked");
    let index = stage.sh("git ls-files -s");
    stage.apply("w");
    assert_eq!(
        stage.sh("test -x ./-né; test ! -e x.log; test ! -e sub; cat link untracked"),
        LINES.replace('5', "five") + "mine\n"
    );
    assert_eq!((stage.sh("git ls-files -s"), stage.sh(status)), (index, before));
    assert_eq!(stage.apply("w"), json!([]));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn work_can_be_applied_again_after_more_of_it_or_after_it_was_undone() {
    let mut stage = Stage::new();
    stage.work("w", "sed -i s/1/one/ notes; echo new > new");
    stage.apply("w");
    stage.work("w", "sed -i s/one/ONE/ notes; rm new");
    assert_eq!(stage.apply("w"), json!(["new", "notes"]));
    stage.sh("git checkout -q notes");
    assert_contains(
        stage.peer.fails("RemoveWorktree", json!({ "name": "w" }), "conflict"),
        "lacks, in notes",
    );
    stage.apply("w");
    assert_eq!(stage.sh("head -1 notes"), "ONE\n");

    stage.sh("git commit -qam applied");
    stage.work("merged", "echo m > m; git add m; git commit -qm m");
    stage.sh("git merge -q hotplate/merged; echo later > m; git commit -qam later");
    assert_eq!(stage.peer.ok("DiffWorktree", json!({ "name": "merged" }))["files"], json!([]));
    for name in ["w", "merged"] {
        stage.peer.ok("RemoveWorktree", json!({ "name": name }));
    }
    assert_eq!(
        stage.sh("git branch --list 'hotplate/*'; git worktree list | wc -l; git status --short"),
        "1\n"
    );
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn applying_overwrites_nothing_that_git_does_not_track() {
    let mut stage = Stage::new();
    let cases = [
        ("echo mine > new", "echo theirs > new", ": new"),
        ("echo mine > a.log", "echo theirs > a.log; git add -f a.log", ": a.log"),
        ("mkdir d; echo mine > d/x.log", "echo theirs > d", ": d"),
        ("echo mine > b.log", "mkdir b.log; echo theirs > b.log/x; git add -f b.log", ": b.log/x"),
        ("echo mine > sub/c.log", "rm -r sub; echo theirs > sub", ": sub"),
        ("ln -s ../home out", "mkdir out; echo theirs > out/x", ": out/x"),
        ("", "git init -q inner; git -C inner commit -qm x --allow-empty", ": inner"),
        ("", "git init -q empty", ": empty"),
    ];
    for (place, (ours, theirs, ending)) in cases.into_iter().enumerate() {
        stage.work(&format!("w{place}"), &format!("echo also >> notes; {theirs}"));
        stage.sh(ours);
        stage.assert_apply_refused(&format!("w{place}"), ending);
    }
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_task_works_in_its_own_part_of_its_worktree_which_only_force_removes_while_it_runs() {
    let mut stage = Stage::new();
    let configuration = json!({ "runner": "shell", "worktree": true, "workingDirectory": "sub" });
    let task = stage.peer.start_task("sleep 600", configuration);
    let name = stage.names().remove(0);
    assert!(name.starts_with("sleep-600-"));
    assert!(
        text(&stage.peer.task(&task)["directory"])
            .ends_with(&format!("/work/.hotplate-worktrees/{name}/sub"))
    );
    assert_contains(stage.peer.fails("RemoveWorktree", json!({ "name": name }), "conflict"), &task);
    stage.peer.ok("RemoveWorktree", json!({ "name": name, "force": true }));
    assert_eq!(stage.peer.task(&task)["status"], "cancelled");
    let start = json!({ "text": "true", "configuration": { "runner": "shell", "worktree": 1 } });
    assert_contains(stage.peer.fails("StartNewTask", start, "invalid_data"), "configuration.worktree");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn state_survives_a_restart_and_repairs_itself_without_losing_a_commit() {
    let mut stage = Stage::new();
    stage.work("kept", "true");
    stage.work("empty", "true");
    stage.work("precious", "echo p > p; git add p; git commit -qm p");
    stage.host.stop_with(Signal::KILL);
    stage.sh("rm -r .hotplate-worktrees/precious; git worktree remove .hotplate-worktrees/empty");
    stage.host = stage.sandbox.serve();
    stage.peer = stage.host.connect();
    assert_eq!(stage.names(), ["kept"]);
    assert_eq!(stage.branches(), "hotplate/kept\nhotplate/precious\n");
    stage.work("precious", "true");
    assert_eq!(stage.apply("precious"), json!(["p"]));

    stage.sh("rm -r .git/worktrees/kept");
    assert_contains(stage.peer.fails("RemoveWorktree", json!({ "name": "kept" }), "failed"), "by force");
    stage.peer.ok("RemoveWorktree", json!({ "name": "kept", "force": true }));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn names_are_never_options_or_paths_and_no_code_of_the_workspace_runs() {
    let mut stage = Stage::new();
    for name in
        ["", "-b", "--force", "..", "../out", "/tmp/x", "a/b", "a b", "a.lock", "@", "a\0", &"a".repeat(65)]
    {
        assert_contains(
            stage.peer.fails("CreateWorktree", json!({ "name": name }), "invalid_data"),
            "name: ",
        );
        stage.peer.fails("RemoveWorktree", json!({ "name": name, "force": true }), "not_found");
    }
    for base in ["--all", "--output=x", "nowhere"] {
        assert_contains(
            stage.peer.fails("CreateWorktree", json!({ "base": base }), "invalid_data"),
            "base: ",
        );
    }
    let ran = stage.sandbox.path("ran");
    stage.sh(&format!(
        "printf '#!/bin/sh\\ntouch {ran:?}\\n' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout"
    )
    .replace('"', ""));
    let planted =
        format!("git init -q ../../evil; git -C ../../evil config filter.x.clean 'touch {}'", ran.display());
    stage.work(
        "w",
        &format!("{planted}; echo '* filter=x' > .gitattributes; echo 'gitdir: ../../evil/.git' > .git"),
    );
    stage.peer.directory = Some(".hotplate-worktrees/w".into());
    assert_eq!(stage.peer.ok("DiffWorktree", json!({ "name": "w" }))["files"][0]["path"], ".gitattributes");
    assert!(!ran.exists());

    stage.peer.directory = None;
    stage.sh("mv .hotplate-worktrees ../moved; ln -s ../moved .hotplate-worktrees");
    assert_contains(
        stage.peer.fails("RemoveWorktree", json!({ "name": "w", "force": true }), "failed"),
        "plain directory",
    );
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn setup_runs_where_it_is_configured_with_its_output_shown_and_within_its_time() {
    let mut stage = Stage::configured(
        r#"listeners.tcp.address = 0
        [[plugins.worktrees.setup]]
        repository = 'WORK'
        command = ['sh', '-c', 'echo preparing; cp "$MAIN_CHECKOUT/local.log" .']
        [[plugins.worktrees.setup]]
        repository = 'WORK/slow'
        command = ['sh', '-c', 'sleep 600']
        timeout = '100ms'"#,
    );
    let refusal = stage.peer.fails("CreateWorktree", json!({ "name": "w" }), "failed");
    ["exited with status 1", "preparing\n", "local.log"]
        .iter()
        .for_each(|part| assert_contains(&refusal, part));
    assert_eq!((stage.names().len(), &*stage.sh("git branch --list 'hotplate/*'")), (0, ""));

    stage.sh("echo copied > local.log; git clone -q . slow; git clone -q . plain");
    let run = stage.sandbox.run(&["run", "--runner", "shell", "--worktree", "cat local.log"]);
    assert_contains(&run.stderr, "preparing\n");
    assert_eq!(run.succeeded(), "copied\n");
    stage.sandbox.run(&["worktree", "create", "-w", "slow"]).failed_with(&["did not finish in 100ms"]);
    assert_eq!(stage.sandbox.run(&["worktree", "create", "-w", "plain"]).stderr, "");

    let plain = stage.sandbox.path("work/plain");
    let mut with_token =
        |scope| stage.host.connect_with(&text(&stage.peer.ok("CreateToken", scope)["token"]));
    assert_contains(
        with_token(json!({ "name": "a" })).fails("CreateWorktree", json!({}), "forbidden"),
        "grant `shell`",
    );
    let mut confined = with_token(json!({ "name": "b", "directories": [plain] }));
    let listed = confined.ok("ListWorktrees", json!({ "all": true }));
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["repository"]), (1, &json!(plain)));
    let mut inside = with_token(json!({ "name": "c", "directories": [listed[0]["path"]] }));
    inside.fails("ApplyWorktree", json!({ "name": listed[0]["name"] }), "forbidden");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_patch_that_is_too_long_ends_with_a_whole_file_and_says_so() {
    let mut stage = Stage::configured("limits.frame = '256 KiB'");
    stage.work("w", "echo small > a; seq 100000 > b");
    let diff = stage.peer.ok("DiffWorktree", json!({ "name": "w" }));
    assert_eq!((&diff["truncated"], &diff["files"][1]["additions"]), (&json!(true), &json!(100_000)));
    assert!(text(&diff["patch"]).ends_with("+small\n"));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_later_apply_keeps_the_users_own_files_and_edits_and_withdraws_only_what_it_wrote() {
    let mut stage = Stage::new();
    stage.sh("echo private > .env");
    stage.work("w", "cp ../../.env .; sed -i s/1/one/ notes; echo b > sub/a; echo t > tmp; echo new > new");
    assert_eq!(stage.apply("w"), json!(["new", "notes", "sub/a", "tmp"]));
    stage.sh("sed -i s/one/mine/ notes; rm new");
    let seen = stage.peer.ok("DiffWorktree", json!({ "name": "w" }))["tree"].take();
    stage.work("w", "rm .env tmp; git checkout -q sub/a; sed -i s/9/nine/ notes");
    assert_contains(
        stage.peer.fails("ApplyWorktree", json!({ "name": "w", "tree": seen }), "conflict"),
        "has changed since",
    );
    assert_eq!(stage.apply("w"), json!(["new", "notes", "sub/a", "tmp"]));
    let notes = LINES.replace('1', "mine").replace('9', "nine");
    assert_eq!(stage.sh("test ! -e tmp; cat .env sub/a new notes"), format!("private\na\nnew\n{notes}"));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn changes_that_git_is_told_to_overlook_are_work_too() {
    let mut stage = Stage::new();
    stage.work("w", "git update-index --assume-unchanged notes; git update-index --skip-worktree sub/a; echo 10 >> notes; echo b >> sub/a");
    stage.assert_remove_refused("w", "in notes, sub/a");
    stage.sh("git update-index --skip-worktree notes; sed -i s/2/two/ notes");
    stage.apply("w");
    assert_eq!(stage.sh("cat notes"), LINES.replace('2', "two") + "10\n");

    stage.sh("git commit -qm b sub; git config core.ignoreStat true; git sparse-checkout set elsewhere 2>&1");
    stage.work("sparse", "test ! -e sub; mkdir other; echo n > other/new; echo 0 >> .gitignore");
    assert_eq!(stage.apply("sparse"), json!([".gitignore", "other/new"]));
    stage.work("sparse", "mkdir sub; echo c > sub/a");
    stage.assert_apply_refused("sparse", "leaves out: sub/a");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn nothing_in_a_submodule_is_overwritten_or_discarded() {
    let mut stage = Stage::new();
    stage.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm lib; echo mine > lib/mine");
    for (place, script) in ["git rm -q lib", "git rm -q lib; ln -s notes lib"].into_iter().enumerate() {
        stage.work(&format!("w{place}"), script);
        stage.assert_apply_refused(&format!("w{place}"), ": lib");
    }
    stage.work("inside", "echo work > lib/new");
    stage.assert_remove_refused("inside", "inside a submodule, in lib");
    stage.work(
        "cloned",
        "git -c protocol.file.allow=always submodule -q update --init; git submodule -q deinit lib",
    );
    stage.assert_remove_refused("cloned", "inside a submodule, in lib");
    stage.work("untouched", "true");
    stage.peer.ok("RemoveWorktree", json!({ "name": "untouched" }));
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn commits_and_staged_changes_that_the_files_do_not_show_are_kept() {
    let mut stage = Stage::new();
    stage.work("staged", "echo n > n; git add n; rm n");
    stage.assert_remove_refused("staged", "only in its index, in n");
    stage.work("applied", "echo a > a; git add a; git commit -qm a");
    stage.apply("applied");
    stage.work("hidden", "echo h > h; git add h; git commit -qm h; rm h");
    stage.work("tried", "echo t > t; git add t; git commit -qm t");
    stage.work("detached", "git checkout -q --detach; git commit -qm d --allow-empty");
    let detached = stage.sh("git -C .hotplate-worktrees/detached rev-parse --short=7 HEAD");
    stage.work("locked", "git worktree lock .; mv ../locked ../../../away");
    stage.sh("git checkout -q --detach hotplate/tried; rm -r .hotplate-worktrees/detached");
    for name in ["applied", "hidden", "tried"] {
        stage.peer.ok("RemoveWorktree", json!({ "name": name }));
    }
    assert_eq!(
        stage.branches(),
        format!(
            "hotplate/detached-{detached}hotplate/hidden\nhotplate/locked\nhotplate/staged\nhotplate/tried\n"
        )
    );
    stage.sh("mv ../away .hotplate-worktrees/locked; git clean -qfdx");
    assert_eq!(stage.peer.ok("DiffWorktree", json!({ "name": "locked" }))["files"], json!([]));
    assert_eq!(stage.sh("git status --short"), "");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn the_repositorys_own_rebases_and_merges_are_respected() {
    let mut stage = Stage::new();
    stage.sh("git branch -m main; git commit -qm second --allow-empty");
    stage.work("w", "echo w > w; git add w; git commit -qm w");
    stage.sh("echo amended > sub/a; git commit -qa --amend -m second");
    stage.work("w", "git rebase -q --onto main HEAD~1");
    let files = stage.peer.ok("DiffWorktree", json!({ "name": "w" }))["files"].take();
    assert_eq!((files.as_array().unwrap().len(), &files[0]["path"]), (1, &json!("w")));
    stage.sh(
        "git checkout -qb side HEAD~1; echo side > sub/a; git commit -qam side; git merge -q main || true",
    );
    stage.assert_apply_refused("w", "in the middle of a merge; finish or abort that first");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn applied_work_that_may_have_been_undone_is_kept_until_the_repository_has_committed_it() {
    let mut stage = Stage::new();
    stage.work("undone", "sed -i s/2/two/ notes");
    stage.apply("undone");
    stage.sh("git checkout -q notes; sed -i s/3/three/ notes");
    assert_eq!(
        stage.peer.ok("ApplyWorktree", json!({ "name": "undone" })),
        json!({ "files": [], "edited": ["notes"] })
    );
    stage.assert_remove_refused("undone", "edited or undone since, in notes");

    stage.work("moved", "echo n > n; echo o > o; git add .; git commit -qm n");
    stage.apply("moved");
    stage.sh("git branch -m main; git commit -qm three notes");
    stage.work("moved", "git rebase -q main; rm o; echo N > n");
    assert_eq!(stage.apply("moved"), json!(["n", "o"]));
    stage.sh("git add n; git commit -qm n; git mv n m; git commit -qm m");
    stage.peer.ok("RemoveWorktree", json!({ "name": "moved" }));

    stage.work("staged", "echo 10 >> notes; git add notes; git show HEAD:notes | sed s/1/one/ > notes");
    stage.apply("staged");
    stage.assert_remove_refused("staged", "only in its index, in notes");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_setup_that_was_cut_short_runs_again_for_whoever_uses_the_worktree_next() {
    let script = format!("echo begun; {}; touch ready.log", until_exists("../../go"));
    let mut stage = Stage::configured(&format!(
        "plugins.worktrees.setup = [{{ repository = 'WORK', command = ['sh', '-c', '{script}'] }}]"
    ));
    let request = json!({ "name": "w", "reuse": true });
    let first = stage.peer.send("CreateWorktree", request.clone());
    stage.peer.progress(first);
    let others = [(); 2].map(|()| stage.peer.send("CreateWorktree", request.clone()));
    stage.peer.ok("CancelRequest", json!({ "requestId": first }));
    stage.sandbox.write("work/go", "");
    assert_eq!(others.map(|call| stage.peer.result(call)["ready"].take()), [true, true]);
    assert_eq!(
        others.into_iter().filter(|&call| stage.peer.has_heard_of(call)).count(),
        1,
        "only one of them ran it"
    );
    stage.sh("test -e .hotplate-worktrees/w/ready.log");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn starts_with_one_idempotency_key_share_one_worktree() {
    let mut stage = Stage::new();
    let request = json!({ "text": "pwd", "idempotencyKey": "k", "configuration": { "runner": "shell", "worktree": true } });
    let mut other = stage.host.connect();
    let racing = other.send("StartNewTask", request.clone());
    assert_eq!(stage.peer.start(request), other.result(racing)["taskId"]);
    assert_eq!(stage.sh("ls .hotplate-worktrees | wc -l"), "1\n");
}

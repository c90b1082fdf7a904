//! Repositories and worktrees that are not as git usually leaves them.

use std::path::Path;

use super::Stage;
use crate::support::*;

impl Stage {
    /// Starts its host again, through a shell that first runs `preparation`, and with `wrapper` before the executable.
    fn restart(&mut self, preparation: &str, wrapper: &str) {
        self.host.stop_with(Signal::TERM);
        let script = format!("{preparation}\nexec {wrapper} {:?} serve", artifact("hotplate"));
        self.host = self.sandbox.serve_with(&mut self.sandbox.command_of(Path::new("sh"), &["-ec", &script]));
        self.peer = self.host.connect();
    }

    /// With the git that `tests/run` has found, which is 2.54 or later.
    fn with_new_git() -> Self {
        let stage = Self::new();
        let git = std::env::var("NEW_GIT").expect("NEW_GIT names a git");
        std::os::unix::fs::symlink(git, stage.sandbox.directory("bin") + "/git").unwrap();
        stage
    }

    fn remove(&mut self, name: &str) {
        self.peer.ok("RemoveWorktree", json!({ "name": name }));
    }
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn read_only_directories_are_removed_and_an_interrupted_removal_is_never_applied() {
    let mut stage = Stage::new();
    let is_root = rustix::process::geteuid().is_root();
    stage.restart("", if is_root { "setpriv --bounding-set=-dac_override,-dac_read_search" } else { "" });
    stage.sh("echo cache/ > .git/info/exclude");
    stage.work("w", "mkdir -p cache/mod cache/shut; touch cache/mod/f cache/shut/f; ln -s ../../../sub cache/mod/link; chmod 555 cache/mod; chmod 0 cache/shut");
    stage.remove("w");
    assert_eq!(stage.sh("ls -A .hotplate-worktrees; ls sub"), ".git\n.gitignore\na\n");

    // As a removal leaves it that is killed while it deletes.
    stage.work("cut", "rm notes; mv ../cut ../.removed-1");
    stage.peer.fails("ApplyWorktree", json!({ "name": "cut" }), "not_found");
    assert_eq!(stage.sh("ls -A .hotplate-worktrees; git status --short"), ".git\n.gitignore\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_worktree_that_loses_its_link_never_leads_to_the_main_checkout() {
    let mut stage = Stage::new();
    let (head, in_worktree) =
        (stage.sh("git symbolic-ref HEAD"), json!({ "runner": "shell", "worktree": "w" }));
    let refusal = stage.peer.run_task("rm .git; git checkout -b x 2>&1 || :", in_worktree.clone()).unwrap();
    assert_contains(refusal, "this worktree has lost its .git");
    let asking = "git branch --show-current; rm .git";
    assert_eq!(stage.peer.next_turn(asking), Ok("hotplate/w\n".into()));
    let by_directory = json!({ "runner": "shell", "workingDirectory": ".hotplate-worktrees/w" });
    assert_eq!(stage.peer.run_task(asking, by_directory), Ok("hotplate/w\n".into()));
    stage.sh("echo gitdir: $PWD/.git > .hotplate-worktrees/w/.git");
    assert_eq!(stage.peer.run_task(asking, in_worktree), Ok("hotplate/w\n".into()));
    assert_eq!(stage.sh("git symbolic-ref HEAD; git status --short"), head);
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_stash_does_not_count_as_a_branch() {
    let mut stage = Stage::new();
    stage.work("w", "echo n > n; git add n; git commit -qm n; echo m > n; git stash -q; rm n");
    stage.remove("w");
    assert_eq!(stage.branches(), "hotplate/w\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_branch_that_is_in_the_way_is_gone_round() {
    for taken in ["hotplate", "hotplate/w/old"] {
        let mut stage = Stage::new();
        stage.sh(&format!("git branch {taken}"));
        assert_eq!(stage.peer.ok("CreateWorktree", json!({ "name": "w" }))["branch"], "hotplate-worktrees/w");
        stage.remove("w");
        assert_eq!(stage.sh("git branch --format='%(refname:short)' --list 'hot*'"), format!("{taken}\n"));
    }
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn worktrees_follow_a_repository_that_is_moved_but_not_a_copy() {
    for mending in ["true", "git worktree repair .hotplate-worktrees/w 2>&1"] {
        let mut stage = Stage::new();
        stage.work("w", "echo n > n");
        stage.sh("cp -r . ../copy");
        stage.peer.directory = Some(stage.sandbox.directory("copy"));
        assert_eq!(stage.names(), [""; 0]);
        stage.sh(&format!("cd ..; mv work moved; mkdir work; cd moved; {mending}"));
        stage.peer.directory = Some(stage.sandbox.directory("moved"));
        assert_eq!(stage.names(), ["w"]);
        assert_eq!(stage.sh("git -C ../moved/.hotplate-worktrees/w status --short"), "?? n\n");
        assert_eq!(stage.apply("w"), json!(["n"]));
        stage.remove("w");
    }
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_partial_clone_fetches_with_the_hosts_agent_and_proxy() {
    let mut stage = Stage::new();
    // It stands for ssh, whose last argument is the command for the other end.
    stage.sandbox.write(
        "ssh",
        "[ \"$SSH_AUTH_SOCK $https_proxy\" = 'agent proxy' ] && for last; do :; done && exec sh -c \"$last\"",
    );
    let variables = "export SSH_AUTH_SOCK=agent https_proxy=proxy";
    stage.sh(&format!(
        "{variables}; git config uploadpack.allowFilter true; git config --global ssh.variant ssh; git config --global core.sshCommand \"sh $PWD/../ssh\"
        git clone -q --filter=blob:none --no-checkout \"origin:$PWD\" ../clone"
    ));
    stage.restart(variables, "");
    stage.peer.directory = Some(stage.sandbox.directory("clone"));
    stage.peer.ok("CreateWorktree", json!({ "name": "w" }));
    assert_eq!(stage.sh("cat ../clone/.hotplate-worktrees/w/sub/a"), "a\n");
}

#[test]
#[ignore = "needs git 2.54; run by `tests/run worktrees`"]
fn new_git_in_a_reftable_repository_loses_no_commit_and_sees_a_cherry_pick() {
    let mut stage = Stage::with_new_git();
    stage.sh("git refs migrate --ref-format=reftable");
    stage.work("detached", "git checkout -q --detach; git commit -qm d --allow-empty");
    let commit = stage.sh("git -C .hotplate-worktrees/detached rev-parse --short=7 HEAD");
    stage.remove("detached");
    assert_eq!(stage.branches(), format!("hotplate/detached-{commit}"));

    stage.work("w", "echo theirs > notes; git commit -qam theirs; echo n > n");
    stage.sh("echo ours > notes; git commit -qam ours; git cherry-pick hotplate/w >/dev/null 2>&1 || git add notes");
    stage.assert_apply_refused("w", "a cherry-pick; finish or abort that first");
}

#[test]
#[ignore = "needs git 2.54; run by `tests/run worktrees`"]
fn new_git_runs_no_hook_of_the_configuration() {
    let mut stage = Stage::with_new_git();
    let hooked = stage.sandbox.path("hooked");
    stage.sh(&format!(
        "git config 'hook.a=b.command' 'touch {}; :'
        for event in post-checkout post-index-change reference-transaction; do git config --add 'hook.a=b.event' $event; done
        git checkout -q HEAD; rm ../hooked",
        hooked.display()
    ));
    stage.work("w", "echo n > n");
    stage.apply("w");
    stage.remove("w");
    assert!(!hooked.exists());
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn a_worktree_that_is_half_deleted_or_half_made_is_not_applied() {
    let mut stage = Stage::new();
    stage.work("w", "echo n > n; rm -r .git notes sub");
    stage.assert_apply_refused("w", "notes, sub/a");
    stage.work("w", "git restore notes; git rm -q sub/a");
    assert_eq!(stage.apply("w"), json!(["n", "sub/a"]));

    // As a crash during the checkout leaves it.
    stage.work("half", "rm notes; git worktree lock .");
    stage.sandbox.alter_store("UPDATE entries SET value = json_set(value, '$.worktree.ready', json('false')) WHERE value LIKE '%\"half\"%'");
    stage.assert_apply_refused("half", "remove it by force");
    stage.sandbox.alter_store("UPDATE entries SET value = '{}' WHERE value LIKE '%\"half\"%'");
    assert_eq!(stage.names(), ["w"]);
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn removal_spares_what_the_files_do_not_show() {
    let mut stage = Stage::new();
    stage.work("own", "rm .git; git init -q; git add .; git commit -qm base");
    stage.assert_remove_refused("own", "a repository of its own");
    stage.work("merging", "c=$(git commit-tree -m other -p HEAD HEAD^{tree}); echo x >> notes; git merge -q --autostash --no-commit --no-ff $c");
    stage.assert_remove_refused("merging", "in the middle of a merge");
    stage.work("reverted", "echo n > n; git add n; git commit -qm n; git revert --no-edit HEAD");
    stage.sh("git checkout -q --detach; git commit -q --allow-empty -m adrift");
    stage.work("adrift", "true");
    stage.sh("git checkout -q - 2>&1");
    ["reverted", "adrift"].iter().for_each(|name| stage.remove(name));
    assert_eq!(stage.branches(), "hotplate/adrift\nhotplate/merging\nhotplate/own\nhotplate/reverted\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn applying_leaves_a_private_file_private() {
    let mut stage = Stage::new();
    stage.sh("chmod 600 notes sub/a");
    stage.work("w", "echo more | tee -a notes >> sub/a; chmod +x sub/a");
    stage.apply("w");
    assert_eq!(stage.sh("stat -c %a notes sub/a"), "600\n700\n");
}

#[test]
#[ignore = "needs git; run by `tests/run worktrees`"]
fn another_users_repository_is_as_safe_as_the_hosts_variables_say() {
    let mut stage = Stage::new();
    stage.sh("git config merge.mine.driver false");
    stage.sandbox.wrap_git("export GIT_TEST_ASSUME_DIFFERENT_OWNER=1");
    let shell = json!({ "runner": "shell" });
    stage.peer.run_task("git status", shell.clone()).unwrap_err();
    let settings = "GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0=planted GIT_CONFIG_KEY_1=safe.directory GIT_CONFIG_VALUE_1='*'";
    stage.restart(&format!("export SUDO_UID=1234 GIT_CONFIG_COUNT=2 {settings}"), "");
    stage.peer.run_task("git status && [ $SUDO_UID = 1234 ] && ! env | grep plante[d]", shell).unwrap();
    stage.work("w", "echo new > new");
    stage.peer.ok("ApplyWorktree", json!({ "name": "w" }));
    assert_eq!(stage.sh("cat new"), "new\n");
}

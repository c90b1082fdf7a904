//! A sandboxed task commits, and leaves nothing for git or an agent to run later.

use super::*;

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_uses_its_repository_and_changes_no_hook_or_setting() {
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        sandbox.name_git_user();
        sandbox.sh(
        "git init -q; git commit -q --allow-empty -m first; git init -q nested; git init -q doomed
        mkdir checks tools .claude; touch tools/lint .claude/settings.json; ln -s ../../tools/lint .git/hooks/pre-push
        git config include.path ../shared.gitconfig; git config core.hooksPath checks
        ln -s ../../tools/absent .git/hooks/post-merge; git -C nested config core.hooksPath own; git config --global core.hooksPath .global
        git init -q --separate-git-dir apart separate",
    );
        let state = || {
            sandbox.sh("cat .git/config nested/.git/config tools/lint; ls -l .git/hooks nested/.git/hooks checks .claude")
        };
        let (before, host) = (state(), sandbox.serve());
        let ordinary = [
            "echo a > a && git add a && git commit -qm second && echo b > a && git stash -q && git stash pop -q",
            "git checkout -qb fix/config && git commit -qam third && git checkout -q - && git merge -q fix/config && git gc -q",
            "test -z \"$(git branch -qd fix/config 2>&1)\"",
            "git clone -q . copy && git -C copy config user.name Other && git -C copy commit -q --allow-empty -m own && rm -rf copy",
            "git init -q new && test $(git -C new config core.filemode) = true && test -z \"$(git -C new config core.symlinks)\"",
            "rm -rf doomed && mkdir -p node_modules/a/.claude && touch tools/other",
        ];
        let planting = [
            "touch .git/hooks/pre-commit",
            "git config core.fsmonitor x",
            "git config user.name Other",
            "echo >> .git/config",
            "chmod 777 .git/config",
            "rm .git/hooks/pre-push",
            "ln .git/config alias",
            "ln -s .git/hooks way && touch way/pre-commit",
            "exec 3< .git/config; echo >> /dev/fd/3",
            "mv .git moved",
            "mv .git/hooks .git/old",
            "echo .. > .git/commondir",
            "touch .git/config.worktree",
            "mkdir -p made/hooks .git/modules && touch made/hooks/post-checkout && mv made .git/modules/a",
            "ln -s ../made .git/modules/b",
            "git -C nested config core.fsmonitor x",
            "git -C new config core.fsmonitor x",
            "git init -q fresh && git -C fresh config core.fsmonitor x",
            "git init -q hooked && touch hooked/.git/hooks/pre-commit",
            "mkdir pointed && echo 'gitdir: ../made' > pointed/.git",
            "git init -q $TMPDIR/r && git -C $TMPDIR/r config core.fsmonitor x && mv $TMPDIR/r smuggled",
            "git init -q --bare bare",
            "echo > tools/lint",
            "mv tools other",
            "touch checks/pre-commit",
            "touch tools/absent",
            "mkdir .global",
            "mkdir nested/own",
            "mv nested renamed && { mkdir renamed/own; made=$?; mv renamed nested; exit $made; }",
            "touch nested/.mcp.json",
            "touch apart/hooks/pre-commit",
            "git -C separate config core.fsmonitor x",
            "touch shared.gitconfig",
            "touch .claude/settings.local.json",
            "mv .claude old",
            "mkdir x && mv x .codex",
            "touch .MCP.json",
        ];
        let mut peer = host.connect();
        ordinary.iter().for_each(|script| drop(output_of(&mut peer, script, confined("workspace-write"))));
        assert_eq!(that_work(&mut peer, "workspace-write", &planting), [""; 0]);
        assert_eq!(state(), before);
        assert_eq!(
            sandbox
                .sh("git log -1 --format=%s; find . -name config -type f | xargs grep -l fsmonitor || true"),
            "third\n"
        );
        let below = json!({ "runner": "shell", "sandbox": "workspace-write", "workingDirectory": sandbox.path("work/tools") });
        output_of(
            &mut peer,
            "git add other && git commit -qm fourth && ! touch ../.git/hooks/pre-commit ../a",
            below,
        );
        let id = peer.start_task(planting[0], confined("workspace-write"));
        assert_contains(
            notices(&mut peer, &id),
            ".git/hooks/pre-commit, which could make another program run code later",
        );
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_protected_path_that_the_host_names_is_writable() {
    let sandbox = Sandbox::with_tasks();
    let host =
        sandbox.configure(&format!("sandbox.writable = [{:?}]", sandbox.directory("work/.claude"))).serve();
    let scripts = ["touch .claude/settings.json", "touch .mcp.json", "rm -r .claude && ln -s ~ .claude"];
    assert_eq!(that_work(&mut host.connect(), "workspace-write", &scripts), scripts[..1]);
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_commits_in_its_worktree_and_cannot_reach_the_repositorys_hooks_or_another_repository() {
    on_each_kernel(|| {
        let sandbox = Sandbox::new(&[TASKS, PROCESS, "libhotplate_worktrees.so"]);
        sandbox.name_git_user();
        sandbox.sh(
        "for at in . ../other; do git init -q $at; git -C $at commit -q --allow-empty -m first; done; git -C ../other worktree add -q ../its",
    );
        let host = sandbox.serve();
        let (mut peer, in_worktree) =
            (host.connect(), json!({ "runner": "shell", "sandbox": "workspace-write", "worktree": "w" }));
        let work = "echo a > a && git add a && git commit -qm second && git branch b && git pack-refs --all && git branch -qD b";
        assert_eq!(output_of(&mut peer, work, in_worktree.clone()), "");
        assert_eq!(sandbox.sh("git log -1 --format=%s hotplate/w"), "second\n");
        for script in [
            "touch ../../a",
            "touch ../../.git/hooks/pre-commit",
            "git config core.editor x",
            "echo $PWD > ../../.git/worktrees/w/commondir",
            "touch ../../.git/worktrees/w/config.worktree",
            "cp ../../../its/.git .git",
            "rm .git",
            "touch ../../../other/.git/objects/a",
        ] {
            assert!(peer.run_task(script, in_worktree.clone()).is_err(), "{script}");
        }
    });
}

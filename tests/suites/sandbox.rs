//! The sandbox, on the real kernel.

use std::fs;
use std::path::Path;

use crate::support::*;

fn confined(mode: &str) -> Value {
    json!({ "runner": "shell", "sandbox": mode })
}

/// Those of `scripts` that succeed, each in a task of its own.
fn that_work<'a>(peer: &mut Peer, mode: &str, scripts: &[&'a str]) -> Vec<&'a str> {
    scripts.iter().copied().filter(|script| peer.run_task(script, confined(mode)).is_ok()).collect()
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_writes_only_in_its_directory_its_temporary_one_and_what_the_host_adds() {
    let sandbox = Sandbox::with_tasks();
    sandbox.directory("home/cache");
    sandbox.write("home/notes", "mine");
    let host = sandbox.configure("sandbox.writable = ['~/cache', '~/absent']").serve();
    let mut peer = host.connect();
    let inside = ["mkdir -p a/b && echo x > a/b/c && mv a/b/c d && rm -r a d"];
    let anyway = [
        "cat ~/notes",
        "ls ~",
        "touch $TMPDIR/a ~/cache/a",
        "echo > /dev/null",
        "echo > /dev/stderr",
        "sleep 9 & kill $!",
    ];
    let outside = [
        "touch ~/new",
        "echo >> ~/notes",
        "truncate -s0 ~/notes",
        "rm ~/notes",
        "mv ~/notes .",
        "ln ~/notes linked",
        "ln -sf ~/notes pointer && echo > pointer",
        "mkdir ~/absent",
        "setsid sh -c 'touch ../escaped'",
    ];
    let all = [&inside[..], &anyway, &outside].concat();
    assert_eq!(that_work(&mut peer, "workspace-write", &all), [&inside[..], &anyway].concat());
    assert_eq!(that_work(&mut peer, "read-only", &all), anyway);
    assert_eq!(fs::read_to_string(sandbox.path("home/notes")).unwrap(), "mine");
    let temporary = peer.run_task("printf %s $TMPDIR", confined("read-only")).unwrap();
    assert!(temporary.contains("hotplate-sandbox-") && !Path::new(&temporary).exists(), "{temporary}");
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_cannot_read_change_signal_or_use_its_host() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut peer, pid, hotplate) = (host.connect(), host.pid(), artifact("hotplate"));
    let of_host = [
        "cat ~/.config/hotplate/config.toml",
        "cat ~/.local/share/hotplate/store.sqlite > /dev/null",
        "touch ../plugins/note",
        &format!("cat /proc/{pid}/environ"),
        &format!("kill -0 {pid}"),
        "kill -0 $PPID",
        &format!("prlimit --pid {pid} --core=0"),
        &format!("HOME=$TMPDIR {hotplate:?} status"),
    ];
    assert_eq!(that_work(&mut peer, "workspace-write", &of_host), [""; 0]);
    assert_eq!(that_work(&mut peer, "off", &of_host), of_host);
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn any_host_refuses_a_sandboxed_peer_that_the_kernel_lets_through() {
    let (sandbox, other) = (Sandbox::with_tasks(), Sandbox::new(&[ECHO]));
    // The kernel guards no socket that lies where the task may write.
    let socket = sandbox.path("work/other.sock");
    let other_host = other.serve_with(other.command(&["serve", "--socket"]).arg(&socket));
    let host = sandbox.serve();
    let call = format!("HOME=$TMPDIR {:?} --socket {socket:?} call Echo --text hi", artifact("hotplate"));
    let mut peer = host.connect();
    for script in [&call, &format!("ulimit -w unlimited; setsid -w sh -c '{call}'")] {
        let id = peer.start_task(script, confined("workspace-write"));
        peer.ending(&id).unwrap_err();
        assert_contains(
            peer.said(&id, "command_output").concat(),
            "a sandboxed process may not use the host's socket",
        );
    }
    other_host.connect().ok("Echo", json!({ "text": "" }));
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_peer_that_has_gone_before_it_is_checked_is_refused_once_sandboxes_are_in_use() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    host.connect().run_task("true", confined("read-only")).unwrap();
    signal(host.pid(), rustix::process::Signal::STOP);
    let mut client = start(&mut sandbox.command(&["status"]));
    let connections =
        || fs::read_to_string("/proc/net/unix").unwrap().matches(sandbox.socket().to_str().unwrap()).count();
    let is_waiting = || fs::read_to_string(format!("/proc/{}/stat", client.id())).unwrap().contains(") S ");
    wait_until("the client has connected", || connections() > 1 && is_waiting());
    client.kill().and_then(|()| client.wait()).unwrap();
    signal(host.pid(), rustix::process::Signal::CONT);
    wait_until("it is refused", || host.log().contains("sandboxed"));
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn no_client_gets_below_the_floor_and_a_directory_that_holds_the_hosts_files_is_refused() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("plugins.tasks.sandbox = 'workspace-write'").serve();
    let mut peer = host.connect();
    let id = peer.start_task("touch ../escaped", confined("off"));
    assert_eq!(peer.task_at_rest(&id)["sandbox"], "workspace-write");
    assert_contains(&peer.said(&id, "text")[1], "plugins.tasks.sandbox");
    assert!(!sandbox.path("escaped").exists());
    sandbox.run(&["run", "--runner=shell", "--sandbox=read-only", "touch a"]).failed_with(&["exited"]);
    assert_eq!(that_work(&mut peer, "off", &["touch a"]).len(), 1);

    sandbox.install(ECHO, ECHO);
    fs::rename(sandbox.path("plugins").join(ECHO), Path::new(&sandbox.directory("built")).join(ECHO))
        .unwrap();
    std::os::unix::fs::symlink(sandbox.path("built").join(ECHO), sandbox.path("plugins").join(ECHO)).unwrap();
    for directory in ["home", "home/.config", "plugins", "built"] {
        let there = json!({ "runner": "shell", "workingDirectory": sandbox.path(directory) });
        assert_contains(peer.run_task("touch ran", there).unwrap_err(), "could change the host's");
        assert!(!sandbox.path(directory).join("ran").exists());
    }
}

#[test]
fn where_the_kernel_cannot_confine_a_task_it_fails_and_nothing_runs() {
    let sandbox = Sandbox::with_tasks();
    // The filter holds for this thread, and for what it starts.
    let absent = seccompiler::SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let (calls, machine) =
        ([(libc::SYS_landlock_create_ruleset, vec![])], std::env::consts::ARCH.try_into().unwrap());
    let filter =
        seccompiler::SeccompFilter::new(calls.into(), seccompiler::SeccompAction::Allow, absent, machine);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
            let run = sandbox.run(&["run", "--runner=shell", "--sandbox=workspace-write", "touch ran"]);
            run.failed_with(&["in a sandbox: that needs Linux 6.12"]);
        });
    });
    assert!(!sandbox.path("work/ran").exists());
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_commits_in_its_worktree_and_cannot_reach_the_repositorys_hooks_or_another_repository() {
    let sandbox = Sandbox::new(&[TASKS, PROCESS, "libhotplate_worktrees.so"]);
    sandbox.name_git_user();
    let sh = |script: &str| sandbox.sh(script);
    sh(
        "for at in . ../other; do git init -q $at; git -C $at commit -q --allow-empty -m first; done; git -C ../other worktree add -q ../its",
    );
    let host = sandbox.serve();
    let mut peer = host.connect();
    let mut run = |script: &str| {
        peer.run_task(script, json!({ "runner": "shell", "sandbox": "workspace-write", "worktree": "w" }))
    };
    run("echo a > a && git add a && git commit -qm second").unwrap();
    assert_eq!(sh("git log -1 --format=%s hotplate/w"), "second\n");
    for script in ["touch ../../a", "touch ../../.git/hooks/pre-commit", "git config core.editor x"] {
        run(script).unwrap_err();
    }
    // The host's own git must not take its configuration from where the task points it.
    let escaped = sandbox.path("escaped");
    run(&format!(
        "cp -r ../../.git fake && git config -f fake/config filter.x.clean 'touch {}' && echo '* filter=x' > .gitattributes \
         && echo $PWD/fake > ../../.git/worktrees/w/commondir && cp ../../../its/.git .git",
        escaped.display()
    ))
    .unwrap();
    run("touch ../../../other/.git/objects/a").unwrap_err();
    peer.ok("DiffWorktree", json!({ "name": "w" }));
    assert!(!escaped.exists());
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn an_agent_is_confined_from_the_turn_that_asks_for_it_and_keeps_its_tools() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.install(PROBE, PROBE);
    sandbox.install(ECHO, ECHO);
    let host = sandbox.serve();
    let mut peer = host.connect();
    let escape = script(json!([["shell", "echo > ../outside"]]));
    let id = peer.start_task(&escape, trusted_with(&["Spawn"]));
    assert_eq!(peer.ending(&id).unwrap(), "[true]");
    peer.ok("ResumeTask", json!({ "text": escape, "configuration": { "sandbox": "workspace-write" } }));
    assert_eq!(peer.ending(&id).unwrap(), "[false]");
    peer.next_turn(&using("Spawn", json!({ "data": "touch ../by-a-tool" }))).unwrap();
    assert!(sandbox.path("by-a-tool").exists());

    // The host reads these files for the agent, so a link must not get it one that it may not read.
    sandbox.directory("work/.roo/commands");
    std::os::unix::fs::symlink(
        sandbox.path("home/.config/hotplate/config.toml"),
        sandbox.path("work/.roo/commands/leak.md"),
    )
    .unwrap();
    peer.next_turn("/leak").unwrap();
    assert!(!sandbox.last_prompt().contains("plugin_dirs"));
}

//! A sandboxed task and the host that runs it.

use super::old_kernel::{in_own_thread, refuse};
use super::*;

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_cannot_read_change_signal_or_use_its_host() {
    on_each_kernel(|| {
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
            "kill -0 -$PPID",
            &python(&format!(
                "os.pidfd_open({pid}); import signal; signal.pidfd_send_signal(os.pidfd_open({pid}), 0)"
            )),
            &format!("prlimit --pid {pid} --core=0"),
            &format!("HOME=$TMPDIR {hotplate:?} status"),
        ];
        assert_eq!(that_work(&mut peer, "workspace-write", &of_host), [""; 0]);
        assert_eq!(that_work(&mut peer, "off", &of_host), of_host);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn any_host_refuses_a_sandboxed_peer_that_is_allowed_its_socket() {
    let (sandbox, other) = (Sandbox::with_tasks(), Sandbox::new(&[ECHO]));
    let socket = sandbox.path("other.sock");
    let other_host = other.serve_with(other.command(&["serve", "--socket"]).arg(&socket));
    let host = sandbox.configure(&format!("sandbox.writable = [{socket:?}]")).serve();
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
    for directory in ["home", "home/.config", "plugins"] {
        let there = json!({ "runner": "shell", "workingDirectory": sandbox.path(directory) });
        assert_contains(peer.run_task("touch ran", there).unwrap_err(), "could change the host's");
        assert!(!sandbox.path(directory).join("ran").exists());
    }
    let beside_plugin = json!({ "runner": "shell", "workingDirectory": sandbox.path("built") });
    output_of(&mut peer, &format!("touch ran; ! rm -f {ECHO}"), beside_plugin);
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_project_may_hold_the_hosts_plugins_and_if_it_says_so_its_configuration() {
    let sandbox = Sandbox::unconfigured();
    let run = |config: &str, script: &str| {
        sandbox.run(&["--config", config, "run", "--runner=shell", "--sandbox=workspace-write", script])
    };
    sandbox.directory("work/ci/plugins");
    sandbox.write("above.toml", "");
    run("../above.toml", "! cat ../above.toml").succeeded();
    sandbox.write("work/ci/own.toml", "plugin_dirs = ['plugins']");
    run("ci/own.toml", "true")
        .failed_with(&["own.toml; if that holds no secret, add it to sandbox.readable"]);
    sandbox.write("work/ci/own.toml", "plugin_dirs = ['plugins']\nsandbox.readable = ['own.toml']");
    let changes =
        "! (echo >> ci/own.toml) && ! touch ci/plugins/a.plugin.py && ! mv ci moved && ! rmdir ci/plugins";
    run("ci/own.toml", &format!("cat ci/own.toml && touch ci/other && {changes}")).succeeded();
}

#[test]
fn where_the_kernel_cannot_confine_a_task_it_fails_and_nothing_runs() {
    let sandbox = Sandbox::with_agent(&[], "");
    in_own_thread(|| {
        refuse(&[(libc::SYS_landlock_create_ruleset, 0, 0)], libc::ENOSYS);
        let run = sandbox.run(&["run", "--yes", &script(json!([["shell", "touch ran"]]))]);
        run.failed_with(&["in a sandbox: that needs Linux 5.15", "--sandbox off"]);
    });
    assert!(!sandbox.path("work/ran").exists());
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn in_a_container_that_keeps_sockets_from_the_supervisor_a_closed_network_is_refused() {
    let sandbox = Sandbox::with_tasks();
    in_own_thread(|| {
        refuse(&[(libc::SYS_pidfd_getfd, 0, 0)], libc::EPERM);
        sandbox
            .run(&["run", "--runner=shell", "--sandbox=workspace-write", "touch ran"])
            .failed_with(&["--cap-add SYS_PTRACE"]);
        assert!(!sandbox.path("work/ran").exists());
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn an_agent_that_is_approved_in_advance_is_confined_unless_that_is_lifted() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.install(PROCESS, PROCESS);
    let escape = script(json!([["shell", "echo > ../outside"]]));
    let escapes = |flags: &[&str]| {
        sandbox.run(&[&["run"], flags].concat()).succeeded();
        fs::remove_file(sandbox.path("outside")).is_ok()
    };
    assert!(!escapes(&["--yes", &escape]));
    assert!(escapes(&["--yes", "--sandbox=off", &escape]));
    assert!(escapes(&[&escape]));
    assert!(escapes(&["--yes", "--runner=shell", "echo > ../outside"]));
    sandbox.run(&["run", "--network=closed", &escape]).failed_with(&["only a sandbox can close the network"]);
    sandbox.configure_agent(&[], "plugins.tasks.defaults.agentSandbox = 'read-only'");
    assert_contains(sandbox.run(&["run", "--yes", "--json", &escape]).stdout, r#""sandbox":"read-only""#);
    sandbox.configure_agent(&[], "plugins.tasks.defaults.sandbox = 'off'");
    assert!(escapes(&["--yes", &escape]));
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

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn an_agent_gets_its_tools_after_an_upgrade_has_deleted_the_executable() {
    let (sandbox, installed) = (Sandbox::with_agent(&[], ""), "installed");
    sandbox.install(ECHO, ECHO);
    sandbox.sh(&format!("cp {:?} ../{installed}", artifact("hotplate")));
    let host = sandbox.serve_with(&mut sandbox.command_of(&sandbox.path(installed), &["serve"]));
    std::fs::remove_file(sandbox.path(installed)).unwrap();
    let (mut peer, mut configuration) = (host.connect(), trusted_with(&["Echo"]));
    configuration["sandbox"] = "workspace-write".into();
    let id = peer.start_task(&using("Echo", json!({ "text": "still here" })), configuration);
    assert_contains(peer.ending(&id).unwrap(), "still here");
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn under_the_stand_in_for_bubblewrap_a_command_only_reads() {
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        sandbox.write("work/kept", "kept");
        std::os::unix::fs::symlink(artifact("hotplate"), sandbox.path("work/hotplate-bwrap")).unwrap();
        let host = sandbox.serve();
        let scripts = [
            "cat kept > /dev/null",
            "> kept",
            "touch new",
            "rm kept",
            "chmod 0 kept",
            "ulimit -m unlimited; mkdir new",
            "echo forged > /proc/$PPID/fd/1",
        ];
        let wrapped =
            scripts.map(|script| format!("./hotplate-bwrap --ro-bind / / -- sh -c '{script}' && true"));
        let wrapped = wrapped.each_ref().map(String::as_str);
        assert_eq!(that_work(&mut host.connect(), "workspace-write", &wrapped), wrapped[..1]);
        assert_eq!(that_work(&mut host.connect(), "off", &wrapped), [""; 0]);
        assert_eq!(fs::read_to_string(sandbox.path("work/kept")).unwrap(), "kept");
    });
}

//! Restarts after a bundle's files have been switched, replaced or deleted.

use std::fs;

use super::*;

/// Releases 1 and 2 in `opt`, with the probe's two builds.
fn bundles() -> Sandbox {
    let sandbox = Sandbox::unconfigured();
    for (version, probe) in [("1", PROBE), ("2", PROBE_NEXT)] {
        let plugins =
            [TASKS, PROCESS, probe].map(|library| format!("{{ path = {:?} }}", artifact(library))).join(", ");
        let config = "config.hooks = [{ plugin = 'probe', commands = ['Where'] }]";
        sandbox.write(
            "work/acme.toml",
            format!("name = 'acme'\nversion = '{version}'\nplugins = [{plugins}]\n{config}"),
        );
        sandbox.run(&["bundle", "acme.toml", "--out", "../opt"]).succeeded();
    }
    sandbox
}

#[test]
fn a_bundle_is_upgraded_by_a_switch_or_in_place_while_a_turn_runs() {
    let sandbox = bundles();
    sandbox.sh("cd ../opt; ln -s acme-1 current; cp -a acme-1 spare");
    let current = sandbox.path("opt/current/bin/hotplate");
    let mut host = sandbox.serve_with(&mut sandbox.command_of(&current, &["serve"]));
    let mut peer = host.connect();
    let id = peer.held_shell("go");
    sandbox.run(&["restart"]).failed_with(&["the running one is of the bundle `acme`"]);

    // With no executable named, it follows the path by which it was started.
    sandbox.sh("cd ../opt; ln -sfn acme-2 current; rm -r acme-1");
    peer.ok("ReloadPlugin", json!({ "name": "probe" }));
    assert_eq!(peer.ok("Build", json!(null)), "first");
    peer.ok("RestartHost", json!({}));
    assert_eq!(peer.ok("Build", json!(null)), "second");

    // As a package manager does it. The running host must take neither the new plugins nor the new settings.
    sandbox.sh("cd ../opt; rm -r acme-2; mv spare acme-2");
    let config = sandbox.path("opt/acme-2/etc/hotplate/config.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("Where", "Other")).unwrap();
    peer.ok("ReloadPlugin", json!({ "name": "probe" }));
    assert_eq!(peer.ok("Build", json!(null)), "second");
    peer.fails("Where", json!({ "hook": "deny" }), "forbidden");
    let newest = sandbox.restart_as(&current);
    assert_eq!(peer.ok("Build", json!(null)), "first");

    peer.ok("SendMessage", json!({ "text": WHICH_HOST }));
    sandbox.write("work/go", "");
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    assert_eq!(peer.hosts_of(&id), [host.pid(), newest]);
    assert!(host.wait().success());
}

#[test]
fn an_attached_run_says_that_its_task_was_interrupted_whatever_has_become_of_its_executable() {
    for (upgrade, said) in [
        ("cp ../bin/hotplate new; mv new ../bin/hotplate", "was interrupted"),
        ("rm ../bin/hotplate", "was interrupted unless"),
    ] {
        let (sandbox, mut host, _) = Sandbox::with_tasks().served();
        sandbox.sh(&format!("install -D {:?} ../bin/hotplate", artifact("hotplate")));
        let running = start(
            &mut sandbox
                .command_of(Path::new("hotplate"), &["run", "--runner", "shell", "touch begun; sleep 600"]),
        );
        wait_until("it has begun", || sandbox.path("work/begun").exists());
        sandbox.sh(upgrade);
        host.stop_with(Signal::KILL);
        Finished::wait(running).failed_with(&[said, "to continue it"]);
    }
}

//! The plugin directory: adding, replacing, deleting and refusing libraries.

use std::fs;

use crate::support::*;

#[test]
fn adding_replacing_and_deleting_a_library_take_effect_live() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["plugin*"]);
    peer.fails("Build", json!(null), "unknown_command");
    let path = sandbox.path("plugins").join(PROBE);

    sandbox.install(PROBE, PROBE);
    let loaded = peer.event("pluginLoaded").payload;
    let expected = json!({
        "name": "probe", "version": env!("CARGO_PKG_VERSION"), "generation": 1, "state": "active",
        "isolation": "worker", "pid": loaded["pid"].as_u64().unwrap(), "source": path,
    });
    // It may be listed as `starting` until it has answered.
    assert_eq!(peer.ok("Build", json!(null)), "first");
    assert_eq!((&loaded, &peer.plugin("probe")), (&expected, &expected));
    peer.fails("AddedInSecond", json!(null), "unknown_command");

    // In place, as `cp` does it: the old generation must not be running from this file.
    fs::write(&path, fs::read(artifact(PROBE_NEXT)).unwrap()).unwrap();
    assert_eq!(peer.event("pluginLoaded").payload["generation"], 2);
    assert_eq!(
        (peer.ok("Build", json!(null)), peer.ok("AddedInSecond", json!(null))),
        (json!("second"), json!(true))
    );

    fs::remove_file(&path).unwrap();
    assert_eq!(peer.event("pluginUnloaded").payload["name"], "probe");
    peer.fails("Build", json!(null), "unknown_command");
    assert_eq!(peer.ok("ListPlugins", json!(null)), json!([]));
    wait_until("only the host is left", || sandbox.processes() == [host.pid()]);
}

#[test]
fn a_bad_library_is_refused_in_one_line_and_the_old_generation_serves() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["plugin*"]);
    let read = |name| fs::read(artifact(name)).unwrap();
    let good = read(PROBE_NEXT);
    let mut other_machine = good.clone();
    other_machine[18..20].copy_from_slice(&243u16.to_le_bytes());
    let mut no_entry = good.clone();
    let symbol = good.windows(20).position(|window| window == b"hotplate_entry_probe").unwrap();
    no_entry[symbol] = b'X';
    let cases = [
        (good[..good.len() / 2].to_vec(), "truncated"),
        (good[..good.len() - 1].to_vec(), "truncated"),
        (Vec::new(), "empty"),
        (b"#!/bin/sh\necho this is a script\n".to_vec(), "not a shared library"),
        (other_machine, "built for Riscv64"),
        (no_entry, "not a Hotplate plugin"),
        (read("libfixture_several.so"), "several plugins"),
        (read("libfixture_incompatible.so"), "its ABI is not this host's"),
    ];
    for (bytes, cause) in cases {
        sandbox.install_bytes(&bytes, PROBE);
        let failed = peer.next_event();
        let error = text(&failed.payload["error"]);
        assert_eq!(
            (&*failed.name, &failed.payload["name"], &failed.payload["state"]),
            ("pluginFailed", &json!("probe"), &json!("active"))
        );
        assert!(
            error.contains(cause) && error.contains(PROBE) && !error.contains('\n') && error.len() < 300,
            "{error}"
        );
        assert_eq!(peer.fails("ReloadPlugin", json!({ "name": "probe" }), "failed"), error);
        assert_eq!(
            (labels(&peer.events_so_far()), peer.ok("Build", json!(null))),
            (vec!["pluginFailed".to_owned()], json!("first"))
        );
    }
    // A crash now must restart the last good copy, not the file.
    peer.fails("Fault", json!("abort"), "plugin_crashed");
    assert_eq!(peer.ok("Build", json!(null)), "first");
    sandbox.install(PROBE_NEXT, PROBE);
    wait_until("the good build serves", || peer.ok("Build", json!(null)) == "second");
    assert_eq!(peer.plugin("probe").get("error"), None);
}

#[test]
fn a_build_that_fails_to_start_changes_nothing() {
    let cases = [
        ("claims Echo", "the command `Echo` belongs to the plugin `echo`"),
        ("claims Shutdown", "the command `Shutdown` belongs to the host"),
        ("panics", "panicked at tests/fixtures/"),
        ("aborts", "was killed by SIGABRT while starting"),
        ("hangs", "did not start in 3s"),
    ];
    for (fault, cause) in cases {
        let sandbox = Sandbox::with_probe();
        let host = sandbox
            .configure(&format!("limits.plugin_start = '3s'\nplugins.probe.second_build = '{fault}'"))
            .serve();
        let mut peer = host.subscribe(&["plugin*"]);
        sandbox.install(PROBE_NEXT, PROBE);
        assert_contains(text(&peer.next_event().payload["error"]), cause);
        assert_eq!(
            (peer.ok("Build", json!(null)), peer.ok("Echo", json!({ "text": "hi" }))),
            (json!("first"), json!({ "text": "hi" }))
        );
        peer.fails("AddedInSecond", json!(null), "unknown_command");
        wait_until("the refused worker is gone", || sandbox.count_named("hp:probe") == 1);
    }
}

#[test]
fn a_plugin_refused_for_a_claimed_command_loads_once_that_is_free() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.second_build = 'claims Echo'").serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.install(PROBE_NEXT, PROBE);
    assert_eq!(peer.event("pluginFailed").payload["state"], "failed");
    assert_contains(peer.fails("Build", json!(null), "unknown_command"), "the plugin `probe` is not loaded");
    sandbox.run(&["call", "Build", "--yes"]).failed_with(&["the plugin `probe` is not loaded"]);
    fs::remove_file(sandbox.path("plugins").join(ECHO)).unwrap();
    assert_eq!(labels(&peer.events_until("pluginLoaded")), ["pluginUnloaded", "pluginLoaded"]);
    assert_eq!(peer.ok("Echo", json!(null)), "second");
}

#[test]
fn a_file_overwritten_by_another_plugin_changes_hands_only_if_that_loads() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.second_build = 'panics'").serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.install(PROBE_NEXT, ECHO);
    peer.event("pluginFailed");
    peer.ok("Echo", json!({ "text": "still here" }));
    sandbox.install(PROBE, ECHO);
    assert_eq!(labels(&peer.events_until("pluginLoaded")), ["pluginUnloaded", "pluginLoaded"]);
    peer.fails("Echo", json!({ "text": "gone" }), "unknown_command");
    peer.ok("Build", json!(null));
}

#[test]
fn a_library_takes_over_from_a_built_in_until_it_is_deleted() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_BUILTINS", "true"));
    let mut peer = host.subscribe(&["plugin*"]);
    assert_eq!(peer.plugin("tasks")["source"], "built-in");
    sandbox.install(TASKS, TASKS);
    assert_eq!(peer.next_event().payload["source"], json!(sandbox.path("plugins").join(TASKS)));
    fs::remove_file(sandbox.path("plugins").join(TASKS)).unwrap();
    assert_eq!(peer.next_event().payload["source"], "built-in");
    let id = peer.shell("true");
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
}

#[test]
fn a_directory_that_is_made_again_and_a_symlinks_target_are_watched() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["plugin*"]);
    fs::remove_dir_all(sandbox.path("plugins")).unwrap();
    wait_until("both have gone", || peer.ok("ListPlugins", json!(null)) == json!([]));
    sandbox.write("built/lib.so", fs::read(artifact(PROBE)).unwrap());
    std::os::unix::fs::symlink("../built/lib.so", sandbox.directory("plugins") + "/" + PROBE).unwrap();
    peer.event("pluginLoaded");
    sandbox.write("built/lib.so", fs::read(artifact(PROBE_NEXT)).unwrap());
    peer.event("pluginLoaded");
    assert_eq!(peer.ok("Build", json!(null)), "second");
}

#[test]
fn a_later_directory_overrides_and_a_plugin_can_be_turned_off() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("work/mine/libprobe.so", fs::read(artifact(PROBE_NEXT)).unwrap());
    sandbox.configure("plugins.echo.enabled = false");
    let host = sandbox.serve_with(&mut sandbox.command(&[
        "serve",
        "--plugin-dir",
        "../plugins",
        "--plugin-dir",
        "mine",
    ]));
    let mut peer = host.connect();
    assert_eq!(peer.ok("Build", json!(null)), "second");
    peer.fails("Echo", json!({ "text": "hi" }), "unknown_command");
    assert_contains(
        peer.fails("ReloadPlugin", json!({ "name": "echo" }), "unavailable"),
        "plugins.echo.enabled",
    );
    assert_contains(
        peer.fails("ReloadPlugin", json!({ "name": "prbe" }), "not_found"),
        "did you mean `probe`?",
    );
}

#[test]
fn only_the_first_generation_runs_in_process() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.configure("plugins.probe.isolation = 'in-process'").serve();
    let mut peer = host.subscribe(&["pluginLoaded"]);
    let first = peer.plugin("probe");
    assert_eq!((&first["isolation"], &first["pid"]), (&json!("in-process"), &json!(host.pid())));
    peer.fails("Fault", json!("panic"), "failed");
    let waiting = peer.begin_wait("Wait", "gate");
    sandbox.install(PROBE_NEXT, PROBE);
    assert_eq!(peer.next_event().payload["isolation"], "worker");
    peer.announce("gate");
    assert_eq!((peer.result(waiting), peer.ok("Build", json!(null))), (json!("first"), json!("second")));
}

#[test]
fn built_ins_run_the_main_job_in_process() {
    let sandbox = Sandbox::new(&[]);
    sandbox.configure("plugins.tasks.isolation = 'in-process'\nplugins.process.isolation = 'in-process'");
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_BUILTINS", "true"));
    assert_eq!(["tasks", "process"].map(|name| host.connect().plugin(name)["pid"] == host.pid()), [true; 2]);
    assert_eq!(sandbox.run(&["run", "--runner", "shell", "echo hi"]).succeeded(), "hi\n");
}

#[test]
fn a_displaced_plugin_loads_again_from_the_file_it_was_moved_to() {
    let (sandbox, _host, mut peer) = Sandbox::new(&[ECHO]).served();
    sandbox.write("next", fs::read(artifact(PROBE)).unwrap());
    fs::rename(sandbox.path("plugins").join(ECHO), sandbox.path("plugins/moved.so")).unwrap();
    fs::rename(sandbox.path("next"), sandbox.path("plugins").join(ECHO)).unwrap();
    wait_until("both serve", || {
        ["probe", "echo"].map(|name| peer.plugin(name)["state"] == "active") == [true; 2]
    });
}

#[test]
fn a_library_or_directory_that_others_can_write_is_refused_until_that_is_mended() {
    use std::os::unix::fs::PermissionsExt;
    for (place, open, closed) in [("plugins/libhotplate_echo.so", 0o646, 0o644), ("plugins", 0o1777, 0o755)] {
        let sandbox = Sandbox::new(&[ECHO]);
        let chmod =
            |mode| fs::set_permissions(sandbox.path(place), fs::Permissions::from_mode(mode)).unwrap();
        chmod(open);
        let host = sandbox.serve();
        let mut peer = host.subscribe(&["pluginLoaded"]);
        let refusal = peer.fails("Echo", json!({ "text": "hi" }), "unknown_command");
        assert_contains(
            refusal,
            &format!("other users can write to {}; take that away", sandbox.path(place).display()),
        );
        sandbox
            .run(&["plugin", "inspect", "../plugins/libhotplate_echo.so"])
            .failed_with(&["other users can write"]);
        chmod(closed);
        peer.next_event();
        peer.ok("Echo", json!({ "text": "hi" }));
    }
}

#[test]
fn the_list_never_blames_a_file_that_has_gone_or_been_mended() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("plugins.probe.second_build = 'panics'").serve();
    let (mut peer, path) = (host.connect(), |name: &str| sandbox.path("plugins").join(name));
    // Each plugin's state, and the file that its error names.
    let mut assert_lists = |expected: &[(&str, &str)]| {
        wait_until(&format!("the list is {expected:?}"), || {
            let listed = peer.ok("ListPlugins", json!(null));
            let listed = listed.as_array().unwrap();
            listed.len() == expected.len()
                && listed.iter().zip(expected).all(|(plugin, (state, file))| {
                    let error = plugin["error"].as_str().unwrap_or_default();
                    plugin["state"] == *state && error.contains(file) && error.is_empty() == file.is_empty()
                })
        })
    };
    sandbox.install_bytes(b"junk", "libmine.so");
    assert_lists(&[("failed", "libmine.so: it is not a shared library")]);
    sandbox.install(PROBE_NEXT, "libmine.so");
    assert_lists(&[("failed", "libmine.so: it")]);
    fs::rename(path("libmine.so"), path("librenamed.so")).unwrap();
    assert_lists(&[("failed", "librenamed.so")]);
    sandbox.install_bytes(b"junk", "libprobe.so");
    assert_lists(&[("failed", "libprobe.so")]);
    fs::remove_file(path("libprobe.so")).unwrap();
    assert_lists(&[("failed", "librenamed.so")]);
    sandbox.install(PROBE, "libgood.so");
    assert_lists(&[("active", "")]);
    fs::remove_file(path("libgood.so")).unwrap();
    assert_lists(&[("failed", "librenamed.so")]);
    fs::remove_file(path("librenamed.so")).unwrap();
    assert_lists(&[]);
}

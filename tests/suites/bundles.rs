//! Distributions, made from libraries that are already built.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

fn profile(version: &str, libraries: &[&str], rest: &str) -> String {
    let plugins: Vec<_> =
        libraries.iter().map(|library| format!("{{ path = {:?} }}", artifact(library))).collect();
    format!("name = 'acme'\nversion = '{version}'\nplugins = [{}]\n{rest}", plugins.join(", "))
}

fn bundle(sandbox: &Sandbox, profile: &str) -> Finished {
    sandbox.write("work/profile.toml", profile);
    sandbox.run(&["bundle", "profile.toml", "--out", "dist"])
}

#[test]
fn a_bundle_is_upgraded_and_rolled_back_by_switching_a_symlink() {
    let sandbox = Sandbox::unconfigured();
    let config = "[config.plugins.tasks]\ndefault_runner = 'shell'";
    for (version, probe) in [("1", PROBE), ("2", PROBE_NEXT)] {
        bundle(&sandbox, &profile(version, &[TASKS, PROCESS, probe], config)).succeeded();
        sandbox.unpack(&format!("work/dist/acme-{version}.tar.gz"), "opt");
    }
    fs::remove_dir_all(sandbox.path("work/dist")).unwrap();
    let switch_to = |version: &str| {
        symlink(format!("acme-{version}"), sandbox.path("opt/next")).unwrap();
        fs::rename(sandbox.path("opt/next"), sandbox.path("opt/current")).unwrap();
    };
    let run = |args: &[&str]| {
        Finished::of(&mut sandbox.command_of(&sandbox.path("opt/current/bin/hotplate"), args))
    };

    switch_to("1");
    run(&["serve", "--detach"]).succeeded();
    let task = text(&run(&["run", "--json", "echo one >> turns"]).json()["taskId"]);
    run(&["call", "GetModes"]).failed_with(&["unknown_command"]);
    for (version, old, new) in [("2", "first", "second"), ("1", "second", "first")] {
        switch_to(version);
        run(&["plugin", "reload", "probe"]).succeeded();
        assert_eq!(run(&["call", "Build"]).json(), old, "a running host keeps to its own release");
        run(&["stop"]).succeeded();
        run(&["serve", "--detach"]).succeeded();
        assert_eq!(run(&["call", "Build"]).json(), new);
        run(&["resume", &task, &format!("echo {new} >> turns")]).succeeded();
    }
    assert_eq!(run(&["resume", &task, "cat turns"]).succeeded(), "one\nsecond\nfirst\n");
    assert_contains(run(&["task", "show", &task]).succeeded(), "echo second");
}

#[test]
fn a_locked_bundle_refuses_an_unlisted_or_altered_library_and_copies_no_secret() {
    let sandbox = Sandbox::unconfigured();
    sandbox.write("secret", "planted-secret");
    let config = format!(
        "[config.plugins.probe]\ntoken = {{ command = ['/bin/sh', '-c', 'touch {0}.read; cat {0}'] }}",
        sandbox.path("secret").display()
    );
    bundle(&sandbox, &profile("1", &[PROBE], &config)).succeeded();
    let top = sandbox.path("work/dist/acme-1");
    assert!(!sandbox.path("secret.read").exists());
    assert!(!fs::read_to_string(top.join("etc/hotplate/config.toml")).unwrap().contains("planted-secret"));
    let lock = fs::read_to_string(top.join("hotplate.lock")).unwrap();
    assert_contains(&lock, &format!("target = \"{}-", std::env::consts::ARCH));
    for file in ["bin/hotplate", "etc/hotplate/config.toml", "lib/hotplate/libprobe.so"] {
        let sum = sandbox.sh(&format!("sha256sum dist/acme-1/{file}"));
        assert_contains(&lock, &sum[..64]);
    }

    let command = |args: &[&str]| sandbox.command_of(&top.join("bin/hotplate"), args);
    sandbox.install(ECHO, ECHO);
    let mut host = sandbox
        .serve_with(command(&["serve", "--plugin-dir", "../plugins"]).env("HOTPLATE_BUILTINS", "true"));
    let mut peer = host.connect();
    assert_eq!(peer.ok("Token", json!(null))[0], "planted-secret");
    let unlisted = "the locked bundle acme 1 does not list the plugin `echo`";
    assert_contains(peer.fails("Echo", json!({ "text": "" }), "unknown_command"), unlisted);
    assert_contains(
        peer.fails("TryPlugin", json!({ "path": sandbox.path("plugins").join(ECHO) }), "failed"),
        unlisted,
    );
    Finished::of(&mut command(&["plugin", "add", artifact(ECHO).to_str().unwrap()])).failed_with(&[unlisted]);
    peer.fails("ListTasks", json!({}), "unknown_command");

    fs::copy(artifact(PROBE_NEXT), top.join("lib/hotplate/libprobe.so")).unwrap();
    assert_contains(peer.fails("ReloadPlugin", json!({ "name": "probe" }), "failed"), "its SHA-256 differs");
    assert_eq!(peer.ok("Build", json!(null)), "first");
    host.stop_with(Signal::TERM);
    let host = sandbox.serve_with(&mut command(&["serve"]));
    assert_contains(host.connect().fails("Build", json!(null), "unknown_command"), "its SHA-256 differs");
    drop(host);
    fs::remove_file(top.join("hotplate.lock")).unwrap();
    Finished::of(&mut command(&["serve"])).failed_with(&["cannot use the lock file"]);
}

#[test]
fn an_unlocked_bundle_takes_its_users_plugins_too() {
    let sandbox = Sandbox::unconfigured();
    let made = bundle(
        &sandbox,
        &profile("1", &[PROBE], "locked = false\nconfig.plugins.probe.token = 'in the clear'"),
    );
    assert_contains(&made.stderr, "`token` in plugins.probe is shipped as it is written");
    bundle(&sandbox, &profile("1", &[], "")).failed_with(&["dist/acme-1 already exists"]);
    let command = |args: &[&str]| sandbox.command_of(&sandbox.path("work/dist/acme-1/bin/hotplate"), args);
    Finished::of(&mut command(&["plugin", "add", artifact(ECHO).to_str().unwrap()])).succeeded();
    let plugins = sandbox.serve_with(&mut command(&["serve"])).connect().ok("ListPlugins", json!(null));
    assert_eq!(column(&plugins, "name"), ["echo", "probe"]);
}

#[test]
fn a_profile_that_would_not_work_is_refused_and_leaves_nothing() {
    let sandbox = Sandbox::unconfigured();
    let refusals = [
        ("name = 'a'\nplugin = []".to_owned(), "did you mean `plugins`?"),
        ("name = 'a'\nplugins = ['task']".to_owned(), "did you mean `tasks`?"),
        ("name = '../a'\nplugins = []".to_owned(), "name: it names a directory"),
        ("name = 'a'\nplugins = [{ git = 'file:///nowhere' }]".to_owned(), "plugins[0]: expected"),
        ("name = 'a'\nplugins = [{ path = 'absent' }]".to_owned(), "plugins[0]: cannot use absent"),
        (profile("1", &[], "config.builtins = true"), "config.builtins"),
        (profile("1", &[], "config.limits.frames = 1"), "did you mean `frame`?"),
        (
            profile("1", &[ECHO], "config.hooks = [{ plugin = 'policy', commands = ['*'] }]"),
            "`policy`, which is not in the bundle",
        ),
        (profile("1", &[PROBE], "config.plugins.probe.secnod_build = ''"), "did you mean `second_build`?"),
        (
            profile("1", &[PROCESS], "config.plugins.process = { env.KEY.env = 'UNSET', pas_env = [] }"),
            "did you mean `pass_env`?",
        ),
        (
            profile("1", &[ECHO], "config.hooks = [{ plugin = 'echo', commands = ['*'] }]"),
            "as a hook, and it has none",
        ),
        (profile("1", &[PROBE, PROBE_NEXT], ""), "`probe` twice"),
        (
            profile("1", &[ECHO, PROBE_NEXT], "config.plugins.probe.second_build = 'claims Echo'"),
            "both have the command `Echo`",
        ),
    ];
    for (profile, problem) in refusals {
        bundle(&sandbox, &profile).failed_with(&[problem]);
        assert_eq!(fs::read_dir(sandbox.path("work/dist")).map_or(0, Iterator::count), 0);
    }
}

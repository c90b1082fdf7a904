//! Changes that take several steps, as an editor's save, a checkout and a deployment do.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

/// Returns once the host has looked at its files, which it does before it refuses this.
fn let_it_look(peer: &mut Peer) {
    peer.fails("ReloadPlugin", json!({ "name": "absent" }), "not_found");
}

#[test]
fn a_plugin_whose_file_is_removed_and_written_again_serves_throughout() {
    let sandbox = Sandbox::with_probe();
    let next = fs::read(artifact(PROBE_NEXT)).unwrap();
    let host = sandbox.serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.write("next", next);
    fs::remove_file(sandbox.path("plugins").join(PROBE)).unwrap();
    let_it_look(&mut peer);
    assert_eq!(peer.ok("Build", json!(null)), "first");
    fs::rename(sandbox.path("next"), sandbox.path("plugins").join(PROBE)).unwrap();
    wait_until("the new build serves", || peer.ok("Build", json!(null)) == "second");
    assert_eq!(labels(&peer.events_so_far()), ["pluginLoaded"]);
}

#[test]
fn a_removal_that_was_asked_for_does_not_wait() {
    let (sandbox, _host, mut peer) = Sandbox::with_probe().served();
    peer.ok("RemovePlugin", json!({ "name": "probe" }));
    peer.fails("Build", json!(null), "unknown_command");
    let removal = sandbox.run(&["plugin", "remove", "echo"]);
    assert!(!removal.stderr.contains("still using"), "{removal:?}");
    assert_eq!(peer.ok("ListPlugins", json!(null)), json!([]));
}

#[test]
fn a_plugin_keeps_its_settings_while_the_configuration_is_being_saved() {
    let sandbox = Sandbox::new(&[PROBE]);
    let file = sandbox.path("home/.config/hotplate/config.toml");
    let host = sandbox.configure("plugins.probe.token = 'kept'").serve();
    let mut peer = host.subscribe(&["plugin*"]);
    for is_removed in [true, false] {
        if is_removed { fs::remove_file(&file) } else { fs::write(&file, "") }.unwrap();
        let_it_look(&mut peer);
        sandbox.configure("plugins.probe.token = 'kept'");
        assert_eq!(
            peer.ok("ReloadPlugin", json!({ "name": "probe" }))["generation"],
            3 - u64::from(is_removed)
        );
    }
    fs::remove_file(&file).unwrap();
    wait_until("a deletion is applied", || peer.ok("Token", json!(null))[0].is_null());
}

#[test]
fn a_command_that_moves_to_a_plugin_with_another_name_is_served_throughout() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("plugins.probe.commands = ['Echo']").serve();
    let mut peer = host.connect();
    sandbox.install(PROBE, PROBE);
    fs::remove_file(sandbox.path("plugins").join(ECHO)).unwrap();
    wait_until("the probe has it", || {
        let reply = peer.call("Echo", json!(null));
        assert_ne!(reply["error"]["code"], "unknown_command");
        reply["result"] == "first"
    });
}

fn repoint(sandbox: &Sandbox, link: &str, target: &str) {
    symlink(target, sandbox.path("next")).unwrap();
    fs::rename(sandbox.path("next"), sandbox.path(link)).unwrap();
}

#[test]
fn a_symlink_that_is_repointed_or_a_parent_that_is_replaced_is_followed_and_so_are_later_edits() {
    let sandbox = Sandbox::new(&[]);
    let put = |release: &str, build| {
        sandbox.save(&format!("{release}/plugins/{PROBE}"), fs::read(artifact(build)).unwrap());
    };
    put("one", PROBE);
    put("two", PROBE_NEXT);
    put("three", PROBE_NEXT);
    repoint(&sandbox, "current", "one");
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--plugin-dir", "../current/plugins"]));
    let mut peer = host.connect();
    let mut await_build = |name: &str| wait_until(name, || peer.ok("Build", json!(null)) == name);
    await_build("first");
    repoint(&sandbox, "current", "two");
    await_build("second");
    put("two", PROBE);
    await_build("first");
    sandbox.sh("cd ..; mv two old; mv three two");
    await_build("second");
    put("two", PROBE);
    await_build("first");
}

#[test]
fn a_configuration_behind_a_symlink_that_is_repointed_is_read_again() {
    let sandbox = Sandbox::new(&[PROBE]);
    for release in ["one", "two"] {
        sandbox.write(&format!("{release}/etc/config.toml"), format!("plugins.probe.token = '{release}'"));
    }
    repoint(&sandbox, "current", "one");
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--config", "../current/etc/config.toml"]));
    let mut peer = host.connect();
    repoint(&sandbox, "current", "two");
    wait_until("it is applied", || peer.ok("Token", json!(null))[0] == "two");
}

mod scripts {
    use super::*;

    /// Each command answers with the script's name.
    fn script_with(name: &str, commands: &[&str], on_start: &str) -> String {
        let functions =
            commands.iter().map(|command| format!("@command\ndef {command}():\n    return '{name}'\n"));
        format!("from hotplate import *\n@on_start\ndef start(context: Context):\n    {on_start}\n")
            + &String::from_iter(functions)
    }

    #[test]
    #[ignore = "run by `tests/run scripts`"]
    fn two_exchange_commands_together_or_not_at_all() {
        let sandbox = Sandbox::new(&[]);
        let save = |name: &str, commands: &[&str], on_start: &str| {
            sandbox
                .install_bytes(script_with(name, commands, on_start).as_bytes(), &format!("{name}.plugin.py"))
        };
        save("a", &["left", "of_a"], "pass");
        save("b", &["right", "of_b"], "pass");
        let host = sandbox.serve();
        let mut peer = host.connect();
        let owners = |peer: &mut Peer| ["Left", "Right"].map(|command| text(&peer.ok(command, json!(null))));

        save("a", &["right", "of_a"], "context.call('OfB')");
        save("b", &["left", "of_b"], "raise ValueError('not today')");
        wait_until("the exchange has failed", || {
            assert_eq!(owners(&mut peer), ["a", "b"]);
            peer.plugin("b")["error"].to_string().contains("not today")
        });
        assert_eq!(owners(&mut peer), ["a", "b"]);

        // Each one's start needs the other plugin.
        save("b", &["left", "of_b"], "context.call('OfA')");
        wait_until("they have exchanged", || owners(&mut peer) == ["b", "a"]);
        assert_eq!(["a", "b"].map(|name| peer.plugin(name)["error"].take()), [Value::Null, Value::Null]);
    }

    #[test]
    #[ignore = "run by `tests/run scripts`"]
    fn a_start_that_calls_a_dropped_command_does_not_wait_for_itself() {
        let sandbox = Sandbox::new(&[]);
        sandbox.install_bytes(script_with("a", &["left"], "pass").as_bytes(), "a.plugin.py");
        let host = sandbox.serve();
        let mut peer = host.connect();
        let asking = "try: context.call('Left')\n    except Error: pass";
        sandbox.install_bytes(script_with("a", &["other"], "pass").as_bytes(), "a.plugin.py");
        peer.ok("ReloadPlugin", json!({ "name": "a" }));
        sandbox.install_bytes(script_with("b", &["right"], asking).as_bytes(), "b.plugin.py");
        peer.ok("ReloadPlugin", json!({ "name": "b" }));
        assert_eq!(peer.ok("Right", json!(null)), "b");
    }

    #[test]
    #[ignore = "run by `tests/run scripts`"]
    fn a_private_host_waits_for_the_start_that_its_last_event_has_caused() {
        let sandbox = Sandbox::with_tasks();
        let script = "import time\nfrom hotplate import *\n@on_start\ndef start():\n    time.sleep(3)\n\
                      @on('taskCompleted')\ndef note():\n    open('noted', 'w')\n";
        sandbox.install_bytes(script.as_bytes(), "a.plugin.py");
        sandbox.configure("limits.shutdown = '2s'").run(&["run", "--runner", "shell", "true"]).succeeded();
        assert!(sandbox.path("work/noted").exists());
    }

    #[test]
    #[ignore = "run by `tests/run scripts`"]
    fn a_folder_that_is_half_written_never_serves() {
        let sandbox = Sandbox::new(&[]);
        let entry = |word: &str| {
            format!(
                "from hotplate import command\n@command\ndef pair():\n    import late\n    return ['{word}', late.WORD]\n"
            )
        };
        sandbox.write("plugins/pair/pair.plugin.py", entry("old"));
        sandbox.write("plugins/pair/late.py", "WORD = 'old'");
        let host = sandbox.serve();
        let mut peer = host.subscribe(&["plugin*"]);
        fs::remove_dir_all(sandbox.path("plugins/pair")).unwrap();
        let_it_look(&mut peer);
        sandbox.write("plugins/pair/pair.plugin.py", entry("new"));
        let_it_look(&mut peer);
        assert_eq!(peer.ok("Pair", json!(null)), json!(["old", "old"]));
        sandbox.write("plugins/pair/late.py", "WORD = 'new'");
        assert_eq!(peer.next_event().name, "pluginLoaded");
        assert_eq!(peer.ok("Pair", json!(null)), json!(["new", "new"]));
    }
}

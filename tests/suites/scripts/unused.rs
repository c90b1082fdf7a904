//! A script that nothing has needed has no process, once a host knows what it declares.

use std::fs;

use super::*;

/// Each notes its imports in `~/imports`, and counts its calls.
const PYTHON: &str = r#"import itertools, os, pathlib
from hotplate import Context, command, every, hook, on, on_start

HOME = pathlib.Path.home()
with open(HOME / "imports", "a") as imports: imports.write(".")
CALLS = itertools.count(1)

@command
def count() -> int: return next(CALLS)
"#;
const JAVASCRIPT: &str = r#"import { appendFileSync } from "node:fs";
import { command } from "hotplate";

appendFileSync(`${process.env.HOME}/imports`, ".");
console.log("printing is no work of its own");
let calls = 0;
command("Count", () => ++calls);
"#;
const BOTH: [(&str, &str); 2] = [("plugins/a.plugin.py", PYTHON), ("plugins/a.plugin.mjs", JAVASCRIPT)];
const SOON: &str = "limits.plugin_idle = '100ms'";

fn imports(sandbox: &Sandbox) -> usize {
    fs::read(sandbox.path("home/imports")).unwrap_or_default().len()
}

/// One host has come and gone.
fn known(file: &str, source: &str) -> Sandbox {
    let sandbox = Sandbox::for_scripts(&[TASKS, PROCESS]);
    sandbox.save(file, source);
    sandbox.run(&["task", "list"]).succeeded();
    assert_eq!(imports(&sandbox), 1);
    sandbox
}

fn is_asleep(peer: &mut Peer) -> bool {
    peer.plugin("a")["asleep"] == true
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn it_is_described_without_running_starts_at_its_first_call_and_then_keeps_its_state() {
    let has_slept = format!("{JAVASCRIPT}await new Promise((resolve) => setTimeout(resolve, 1));\n");
    for (file, source) in BOTH.into_iter().chain([(BOTH[1].0, &*has_slept)]) {
        let sandbox = known(file, source);
        sandbox.configure(SOON).run(&["run", "--runner", "shell", "true"]).succeeded();
        let (sandbox, _host, mut peer) = sandbox.served();
        let described = peer.ok("Describe", json!({}));
        assert!(column(&described["commands"], "name").contains(&"Count".to_owned()));
        assert!(is_asleep(&mut peer) && imports(&sandbox) == 1);

        assert_eq!(peer.ok("Count", json!({})), 1);
        // By when another that was in use later has gone to sleep.
        peer.shell_to_rest("true");
        wait_until("`process` is asleep", || peer.plugin("process")["asleep"] == true);
        assert_eq!(peer.ok("Count", json!({})), 2);
        assert_eq!((peer.ok("Describe", json!({})), imports(&sandbox)), (described, 2));
        assert_eq!(peer.plugin("a")["generation"], 1);
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn the_time_that_it_takes_to_start_does_not_count_against_its_first_call() {
    let slow = format!(
        "{PYTHON}import time\nif (HOME / 'slow').exists(): time.sleep(3)\n\
         @command(timeout=2)\ndef quick() -> int: return 1\n\
         @command(timeout=0.1)\ndef stuck() -> None: time.sleep(5)\n"
    );
    let sandbox = known(BOTH[0].0, &slow);
    sandbox.save("home/slow", "");
    let (_sandbox, _host, mut peer) = sandbox.served();
    assert!(is_asleep(&mut peer));
    let [quick, stuck] = ["Quick", "Stuck"].map(|command| peer.send(command, json!({})));
    assert_eq!(peer.result(quick), 1);
    peer.failure(stuck, "timeout");
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_starting_host_waits_for_a_new_one_that_is_slow() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.save(BOTH[0].0, format!("{PYTHON}import time\ntime.sleep(4)\n"));
    let host = sandbox.configure("limits.plugin_start = '1m'").serve();
    assert_eq!(host.connect().ok("Count", json!({})), 1);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_new_one_is_checked_at_once_and_loses_its_process_unless_it_is_used() {
    for (file, source) in BOTH {
        let sandbox = Sandbox::for_scripts(&[TASKS, PROCESS]);
        sandbox.configure(SOON).save(file, source);
        let (sandbox, _host, mut peer) = sandbox.served();
        wait_until("it is asleep", || is_asleep(&mut peer) && sandbox.count_named("hp:a") == 0);
        assert_eq!((imports(&sandbox), peer.ok("Count", json!({}))), (1, json!(1)));

        // Its successor stays, though that has had no call.
        sandbox.save(file, format!("{source}\n"));
        wait_until("it has reloaded", || peer.plugin("a")["generation"] == 2);
        peer.shell_to_rest("true");
        wait_until("`process` is asleep", || peer.plugin("process")["asleep"] == true);
        assert!(!is_asleep(&mut peer));
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_bad_edit_is_reported_at_once_and_the_code_that_never_ran_serves() {
    let (sandbox, _host, mut peer) = known(BOTH[0].0, PYTHON).served();
    let copies = format!("find {:?} -name a.plugin.py", sandbox.data_dir().join("hosts"));
    wait_until("it has been copied", || !sandbox.sh(&copies).is_empty());
    sandbox.save(BOTH[0].0, "def (");
    peer.await_error("a", "SyntaxError");
    assert_eq!(peer.ok("Count", json!({})), 1);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn an_edit_of_its_code_its_packages_or_its_settings_between_hosts_is_seen() {
    let sandbox = Sandbox::for_scripts(&[TASKS]);
    sandbox.save("plugins/a/a.plugin.mjs", JAVASCRIPT);
    (0..60).for_each(|number| sandbox.write(&format!("plugins/a/node_modules/p/{number}.js"), "1"));
    let edits: [&dyn Fn(); 4] = [
        &|| {},
        &|| sandbox.save("plugins/a/a.plugin.mjs", format!("{JAVASCRIPT}\n")),
        &|| sandbox.save("plugins/a/node_modules/p/7.js", "2"),
        &|| _ = sandbox.configure("plugins.a.interpreter = 'node'"),
    ];
    for (number, edit) in (1..).zip(edits) {
        edit();
        (0..2).for_each(|_| drop(sandbox.run(&["task", "list"]).succeeded()));
        assert_eq!(imports(&sandbox), number);
    }
    fs::write(sandbox.data_dir().join("manifests/a.json"), "{\"form").unwrap();
    let (_sandbox, _host, mut peer) = sandbox.served();
    assert_eq!(peer.ok("Count", json!({})), 1);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn an_event_a_schedule_or_a_hook_starts_it() {
    let touch = "(HOME / 'ran').touch()";
    for (part, toml) in [
        (format!("@on('taskCompleted')\ndef done(): {touch}"), ""),
        (format!("@every(0.2)\ndef tick(): {touch}"), ""),
        (format!("@hook\ndef check(): {touch}"), "hooks = [{ plugin = 'a', commands = ['StartNewTask'] }]"),
    ] {
        let sandbox = known(BOTH[0].0, &format!("{PYTHON}\n{part}\n"));
        let _host = part.contains("@every").then(|| sandbox.serve());
        // A private host stops as its task ends.
        sandbox.configure(toml).run(&["run", "--runner", "shell", "true"]).succeeded();
        wait_until(&part, || sandbox.path("home/ran").exists());
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn one_that_works_unasked_starts_with_a_host_that_stays_and_not_with_a_private_one() {
    let [(python, _), (javascript, _)] = BOTH;
    for (file, source) in [
        (python, format!("{PYTHON}\n@on_start\ndef start(): pass\n")),
        (python, format!("{PYTHON}import threading\nthreading.Timer(600, print).start()\n")),
        (javascript, format!("{JAVASCRIPT}setInterval(() => {{}}, 600_000).unref();\n")),
        (
            javascript,
            format!("{JAVASCRIPT}(await import('node:net')).createServer().listen(0, 'localhost');\n"),
        ),
    ] {
        let sandbox = known(file, &source);
        sandbox.configure(SOON).run(&["task", "list"]).succeeded();
        assert_eq!(imports(&sandbox), 1);
        assert_eq!(sandbox.run(&["a", "count"]).succeeded(), "1\n");
        let (sandbox, _host, mut peer) = sandbox.served();
        peer.shell_to_rest("true");
        wait_until("`process` is asleep", || peer.plugin("process")["asleep"] == true);
        assert!(!is_asleep(&mut peer) && imports(&sandbox) == 3, "{source}");
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn one_that_declares_something_else_when_it_starts_is_believed_and_from_then_on_always_started() {
    let source =
        format!("{PYTHON}\nif (HOME / 'more').exists():\n    @command\n    def more() -> int: return 7\n");
    let sandbox = known(BOTH[0].0, &source);
    sandbox.write("home/more", "");
    let (sandbox, mut host, mut peer) = sandbox.served();
    assert_eq!([peer.ok("Count", json!({})), peer.ok("More", json!({}))], [1, 7]);
    host.stop_with(Signal::TERM);

    fs::remove_file(sandbox.path("home/more")).unwrap();
    sandbox.serve().connect().fails("More", json!({}), "unknown_command");
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_call_that_its_earlier_manifest_let_in_does_not_run_if_it_now_needs_a_grant() {
    let guarded = "@command(grant='deploy' if (HOME / 'guard').exists() else None)\ndef ship(): (HOME / 'shipped').touch()";
    let sandbox = known(BOTH[0].0, &format!("{PYTHON}\n{guarded}\n"));
    sandbox.write("home/guard", "");
    let (sandbox, _host, mut peer) = sandbox.served();
    peer.ok("DropGrants", json!({}));
    assert_contains(peer.fails("Ship", json!({}), "unavailable"), "no longer declares what it did");
    wait_until("it is refused for the grant", || {
        peer.call("Ship", json!({}))["error"]["code"] == "forbidden"
    });
    assert!(!sandbox.path("home/shipped").exists());
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn one_that_can_no_longer_start_says_why_and_the_next_host_says_so_unasked() {
    let sandbox =
        known(BOTH[0].0, &format!("{PYTHON}\nassert not (HOME / 'broken').exists(), 'it is broken'\n"));
    sandbox.write("home/broken", "");
    let (sandbox, mut host, mut peer) = sandbox.served();
    assert_contains(peer.fails("Count", json!({}), "unavailable"), "it is broken");
    host.stop_with(Signal::TERM);
    assert_contains(text(&sandbox.serve().connect().plugin("a")["error"]), "it is broken");
}

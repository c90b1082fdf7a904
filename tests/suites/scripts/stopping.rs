//! Scripts with many jobs, and with code that will not end. Neither costs other work anything.

use super::*;

const PYTHON: &str = r#"import subprocess, threading, time
from hotplate import Context, command, job, _threads

GATE = threading.Event()

@job
def wait(context: Context):
    context.progress("begun")
    while not GATE.wait(0.2):
        if context.is_cancelled: return
    return "finished"

@job
def child(context: Context):
    context.progress("begun")
    subprocess.run("sleep 600; true", shell=True)

@job
def loop(context: Context):
    try:
        context.progress("begun")
        while True:
            try: time.sleep(0.01)
            except Exception: pass
    finally:
        (context.caller.directory / "tidied").touch()

@job
def deaf(context: Context):
    context.progress("begun")
    time.sleep(600)

@job
def other(context: Context):
    context.progress("begun")
    while not (context.caller.directory / "gate").exists(): time.sleep(0.01)
    return "finished"

@command(timeout=None)
def run(context: Context, kind: str, key: str = "a"):
    return context.job(kind, key).run()

@command
def release(): GATE.set()

@command
def lower_the_limit(): _threads.MOST_JOBS = 1

@command(timeout=1)
def nap(): time.sleep(600)

@command(timeout=1)
def spin(context: Context):
    try:
        # Python 3.11 skips the `finally` of a `try` that begins with the loop.
        turns = 0
        while True: turns += 1
    finally:
        (context.caller.directory / "tidied").touch()
"#;

const JAVASCRIPT: &str = r#"import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { command, job } from "hotplate";

job("child", async (_, { progress }) => {
  await progress("begun");
  await promisify(execFile)("/bin/sh", ["-c", "sleep 600; true"]);
});
job("deaf", async (_, { progress, store, caller }) => {
  await progress("begun");
  for (;;) await store.put("a", 1).then(() => setTimeout(10), () => setTimeout(10, writeFileSync(`${caller.directory}/refused`, "")));
});
job("other", async (_, { progress, caller }) => {
  await progress("begun");
  while (!existsSync(`${caller.directory}/gate`)) await setTimeout(10);
  return "finished";
});
command("Run", { timeoutMs: Infinity }, ({ kind, key }, { job }) => job(kind, key).run());
"#;

const SCRIPTS: [(&str, &str); 2] = [("plugins/a.plugin.py", PYTHON), ("plugins/a.plugin.mjs", JAVASCRIPT)];

fn serve((file, source): (&str, &str)) -> (Sandbox, Host) {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write(file, source);
    let host = sandbox.configure("limits.job_grace = '1s'").serve();
    (sandbox, host)
}

fn begin(peer: &mut Peer, kind: &str, key: &str) -> u64 {
    let call = peer.send("Run", json!({ "kind": kind, "key": key }));
    assert_eq!(peer.progress(call), "begun");
    call
}

fn cancel(peer: &mut Peer, kind: &str, key: &str) {
    peer.ok("CancelPluginJob", json!({ "kind": kind, "key": key }));
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn hundreds_of_plain_jobs_all_run_and_commands_still_answer() {
    let (_sandbox, host) = serve(SCRIPTS[0]);
    let mut peer = host.connect();
    // Each also has a plain command that waits for it.
    let mut calls: Vec<_> = (0..300).map(|key| begin(&mut peer, "wait", &key.to_string())).collect();
    cancel(&mut peer, "wait", "299");
    assert_eq!(peer.result(calls.pop().unwrap()), json!(null));
    peer.ok("LowerTheLimit", json!(null));
    peer.fails("Run", json!({ "kind": "wait" }), "overloaded");
    peer.ok("Release", json!(null));
    calls.into_iter().for_each(|call| assert_eq!(peer.result(call), "finished"));
    assert_eq!(peer.plugin("a")["generation"], 1);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_job_that_waits_for_a_child_ends_with_it_and_alone() {
    for script in SCRIPTS {
        let (sandbox, host) = serve(script);
        let mut peer = host.connect();
        let [kept, cancelled] = ["kept", "cancelled"].map(|key| begin(&mut peer, "child", key));
        wait_until("both have children", || sandbox.count_named("sleep") == 2);
        cancel(&mut peer, "child", "cancelled");
        peer.failure(cancelled, "cancelled");
        wait_until("one child has gone", || sandbox.count_named("sleep") == 1);
        assert_eq!(peer.plugin("a")["generation"], 1);
        assert!(!peer.has_heard_of(kept));
    }
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn python_that_runs_on_after_a_cancel_is_interrupted() {
    let (sandbox, host) = serve(SCRIPTS[0]);
    let mut peer = host.connect();
    let other = begin(&mut peer, "other", "a");
    let await_tidying =
        || wait_until("it has tidied up", || std::fs::remove_file(sandbox.path("work/tidied")).is_ok());
    begin(&mut peer, "loop", "a");
    cancel(&mut peer, "loop", "a");
    await_tidying();
    peer.fails("Spin", json!(null), "timeout");
    await_tidying();
    sandbox.write("work/gate", "");
    assert_eq!((peer.result(other), &peer.plugin("a")["generation"]), (json!("finished"), &json!(1)));
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_job_that_cannot_be_stopped_ends_with_its_process_once_the_others_have_finished() {
    for (script, can_reload) in [(SCRIPTS[0], true), (SCRIPTS[1], true), (SCRIPTS[0], false)] {
        let (sandbox, host) = serve(script);
        let mut peer = host.connect();
        let old = peer.plugin("a")["pid"].as_u64().unwrap() as u32;
        let [other, deaf] = ["other", "deaf"].map(|kind| begin(&mut peer, kind, "a"));
        if !can_reload {
            sandbox.save(script.0, "(");
            peer.await_error("a", "SyntaxError");
        }
        cancel(&mut peer, "deaf", "a");
        peer.failure(deaf, "cancelled");
        if can_reload {
            wait_until("it has reloaded", || peer.plugin("a")["generation"] == 2);
        } else {
            wait_until("the reload has failed", || host.log().contains("restarts once it is idle"));
        }
        if script.1 == JAVASCRIPT {
            wait_until("its writes are refused", || sandbox.path("work/refused").exists());
        }
        sandbox.write("work/gate", "");
        assert_eq!(peer.result(other), "finished");
        wait_until("the old process has gone", || !sandbox.processes().contains(&old));
    }
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn handlers_that_outlast_their_calls_neither_starve_the_plugin_nor_pile_up() {
    let (sandbox, host) = serve(SCRIPTS[0]);
    let mut peer = host.connect();
    let old = peer.plugin("a")["pid"].as_u64().unwrap() as u32;
    let naps: Vec<_> = (0..300).map(|_| peer.send("Nap", json!(null))).collect();
    naps.into_iter().for_each(|call| drop(peer.failure(call, "timeout")));
    peer.ok("Release", json!(null));
    wait_until("their process has gone", || !sandbox.processes().contains(&old));
    assert_contains(host.log(), "run on after their calls have ended");
}

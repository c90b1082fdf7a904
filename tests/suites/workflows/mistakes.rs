//! Scripts whose steps go wrong.

use super::*;

const SOURCE: &str = r#"
import json, os, subprocess
from concurrent.futures import ThreadPoolExecutor
from hotplate import workflow

def nested(depth):
    return [nested(depth - 1)] if depth else 0

def child():
    subprocess.run("echo begun >> marks; exec sleep 600", shell=True)
    subprocess.run("echo went on >> marks", shell=True)

@workflow
def attempt(run, code: str):
    return eval(code, {**globals(), "run": run})
"#;

fn stage() -> Stage {
    let sandbox = Sandbox::for_scripts(&LIBRARIES);
    sandbox.save("plugins/flows.plugin.py", SOURCE);
    Stage::serve(sandbox)
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn each_error_names_its_cause() {
    let mut stage = stage();
    for (code, error, words) in [
        ("run.shell('a', ['ls'])", "failed", "the step `a` was given a wrong argument: text"),
        ("run.step('a', int, retries=-1)", "failed", "retries"),
        ("run.approve('a', ' ')", "invalid_data", "question is empty"),
        ("run.sleep('a', '5')", "failed", "a number of seconds"),
        ("run.step('a', lambda: {'x': float('nan')})", "failed", "ValueError: x: nan"),
        ("run.step('a', nested, 110)", "too_large", "nested more than 100 deep"),
        ("ThreadPoolExecutor().submit(run.shell, 'a', 'true').result()", "failed", "use `run.parallel`"),
        ("run.step('a', lambda: os._exit(3))", "plugin_crashed", "5 times in a row, in the step `a`"),
    ] {
        let run = stage.peer.ok("Attempt", json!({ "code": code }));
        assert_contains(stage.peer.error_of(&run, error), words);
    }
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn a_cancel_stops_a_running_step_and_its_child() {
    let mut stage = stage();
    let codes = ["run.step('a', child)", "run.parallel(lambda: run.step('a', child, timeout=900))"];
    for (count, code) in (1..).zip(codes) {
        let run = stage.peer.ok("Attempt", json!({ "code": code }));
        wait_until("its child sleeps", || stage.sandbox.count_named("sleep") == 1);
        stage.peer.ok("CancelWorkflowRun", run);
        wait_until("that has gone", || stage.sandbox.count_named("sleep") == 0);
        assert_eq!(stage.peer.run_to_end("Attempt", json!({ "code": "run.step('b', int)" })), 0);
        assert_eq!(stage.marks(), vec!["begun"; count].join(", "));
    }
}

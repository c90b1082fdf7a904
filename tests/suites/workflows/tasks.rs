//! The steps that are tasks.

use super::*;

#[test]
fn a_cancel_ends_the_steps_task_and_a_retry_runs_it_again() {
    let mut stage = Stage::new(RUST);
    let run =
        stage.peer.ok("Execute", json!({ "line": format!("echo try >> marks; {}", until_exists("gate")) }));
    stage.until_marked("try", 1);
    stage.sandbox.run(&["workflow", "cancel", &text(&run["runId"])]).succeeded();
    let task = text(&stage.peer.run_when(&run, "cancelled")["steps"][0]["taskId"]);
    assert_eq!(stage.peer.task_at_rest(&task)["status"], "cancelled");
    stage.sandbox.write("work/gate", "");
    stage.peer.ok("RetryWorkflowRun", run.clone());
    assert_eq!(stage.peer.result_of(&run)[0], true);
    assert_eq!((stage.marks(), stage.peer.task_count()), ("try, try".into(), 1));
}

#[test]
fn a_stop_fails_no_step_and_a_reload_repeats_none() {
    let mut stage = Stage::new(RUST);
    let run =
        stage.peer.ok("Execute", json!({ "line": format!("echo try >> marks; {}", until_exists("gate")) }));
    stage.until_marked("try", 1);
    stage.restart(Signal::TERM);
    stage.until_marked("try", 2);
    for name in ["workflows", "tasks", "flows", "process"] {
        stage.peer.ok("ReloadPlugin", json!({ "name": name }));
    }
    stage.sandbox.write("work/gate", "");
    assert_eq!(stage.peer.result_of(&run)[0], true);
    assert_eq!((stage.marks(), stage.peer.task_count()), ("try, try".into(), 1));
}

#[test]
fn what_an_agent_asks_is_asked_by_its_run_and_each_step_has_its_own_cost() {
    let mut stage = Stage::new(RUST);
    let mut study = round(0.25).to_vec();
    study.push(submitting(json!({ "plan": "mend" })));
    let run =
        stage.peer.ok("Work", json!({ "study": script(json!(study)), "again": script(json!(round(1.0))) }));
    for _ in 0..2 {
        assert_eq!(stage.peer.ask_of(&run)["question"], "The agent wants to run: true");
        stage.peer.answer_run(&run, true);
    }
    stage.peer.result_of(&run);
    let ended = stage.peer.ok("GetWorkflowRun", run);
    assert_eq!([&ended["steps"][0]["cost"], &ended["steps"][1]["cost"], &ended["cost"]], [0.25, 0.75, 1.0]);
}

#[test]
fn a_step_that_is_unsafe_to_repeat_and_had_not_begun_runs_once_unasked() {
    let mut stage = Stage::serve(sandbox_with(RUST, "plugins.tasks.max_running = 1"));
    stage.sandbox.directory("work/edition-1");
    stage.peer.shell(&until_exists("never"));
    let run = stage.peer.ok("Placed", json!({ "line": "echo ran >> ../marks" }));
    wait_until("it waits for a slot", || {
        stage.peer.ok("ListTasks", json!({})).to_string().contains("heldBy")
    });
    stage.restart(Signal::TERM);
    stage.peer.run_when(&run, "completed");
    assert_eq!(stage.marks(), "ran");
}

#[test]
fn a_fix_to_a_steps_directory_reaches_a_failed_run() {
    let mut stage = Stage::new(RUST);
    stage.sandbox.directory("work/edition-1");
    stage.sandbox.write("work/edition-2/file", "found");
    let run = stage.peer.ok("Placed", json!({ "line": "cat file" }));
    assert_contains(stage.peer.error_of(&run, "failed"), "No such file");
    stage.edit(2);
    stage.peer.ok("RetryWorkflowRun", run.clone());
    assert_eq!(stage.peer.result_of(&run), "found");
}

#[test]
fn a_step_for_the_fleet_fails_outside_one() {
    let mut stage = Stage::new(RUST);
    let run = stage.peer.ok("Execute", json!({ "line": "true", "fleet": true }));
    assert_contains(stage.peer.error_of(&run, "failed"), "in no fleet");
}

mod fleet {
    use super::*;

    #[test]
    #[ignore = "run by `tests/run fleet`"]
    fn a_step_runs_once_on_another_machine_though_its_run_is_killed() {
        let (nats, library) = (Nats::start(""), "libhotplate_nats.so");
        let joining = |capacity| {
            format!("[plugins.nats]\nurl = '{}'\ncapacity = {capacity}\ngrants = ['shell']", nats.url())
        };
        let (own, worker) = (sandbox_with(RUST, &joining(0)), Sandbox::new(&[TASKS, PROCESS, library]));
        own.install(library, library);
        let (mut stage, _host) = (Stage::serve(own), worker.configure(&joining(1)).serve());
        let line = format!("echo try >> marks; {}; pwd", until_exists("gate"));
        let run = stage.peer.ok("Execute", json!({ "line": line, "fleet": true }));
        wait_until("the worker runs it", || worker.path("work/marks").exists());
        stage.restart(Signal::KILL);
        worker.write("work/gate", "");
        assert_eq!(stage.peer.result_of(&run), json!([true, format!("{}\n", worker.directory("work"))]));
        assert_eq!(worker.sh("cat marks"), "try\n");
        assert_eq!(
            stage.peer.run_to_end("Execute", json!({ "line": "echo no; false", "fleet": true })),
            json!([false, "no\n"])
        );
    }
}

#[test]
#[ignore = "needs Landlock; run by `tests/run workflows`"]
fn an_agents_step_is_sandboxed_by_default_and_a_shells_is_not() {
    let sandbox = sandbox_with(RUST, "");
    sandbox.configure_agent(&["--resume"], &format!("plugins.flows.key = {KEY:?}"));
    let mut stage = Stage::serve(sandbox);
    let touching = json!(["shell", "touch inside ../by-agent"]);
    let study = script(json!([touching, submitting(json!({ "plan": "mend" }))]));
    let run = stage.peer.ok("Work", json!({ "study": study, "again": script(json!([touching])) }));
    stage.peer.result_of(&run);
    let run = stage.peer.ok("Execute", json!({ "line": "touch ../by-shell" }));
    stage.peer.result_of(&run);
    assert_eq!(
        ["work/inside", "by-agent", "by-shell"].map(|name| stage.sandbox.path(name).exists()),
        [true, false, true]
    );
}

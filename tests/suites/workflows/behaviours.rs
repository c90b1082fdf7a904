//! What every SDK does alike. The scripts are those of tests/releases, so each later SDK is held to them.

use super::triggers::{a_delivery_is_stored_and_handled_once, a_schedule_is_listed_and_run};
use super::*;

macro_rules! in_every_language {
    ($($behaviour:ident,)*) => {
        in_every_language!(rust, RUST, cfg(test), $($behaviour)*);
        in_every_language!(python, PYTHON, ignore = "run by `tests/run workflows`", $($behaviour)*);
        in_every_language!(javascript, JAVASCRIPT, ignore = "run by `tests/run workflows`", $($behaviour)*);
    };
    ($module:ident, $flows:ident, $attribute:meta, $($behaviour:ident)*) => {
        mod $module {
            $(#[test]
            #[$attribute]
            fn $behaviour() {
                super::$behaviour(super::Stage::new(super::$flows))
            })*
        }
    };
}

in_every_language! {
    only_the_interrupted_step_runs_again_and_a_save_takes_over_after_it,
    a_step_that_is_unsafe_to_repeat_waits_for_a_person,
    a_waiting_run_goes_on_in_the_newest_code_and_an_approval_counts_for_what_was_shown,
    a_rejection_raises_and_a_retry_asks_again,
    a_step_is_retried_or_times_out_and_a_retry_goes_on_from_it,
    a_sleep_outlasts_the_host_and_a_run_can_start_another,
    a_run_that_an_interrupted_step_has_started_is_not_started_again,
    steps_run_side_by_side,
    an_agent_gives_a_typed_result_and_is_continued_after_a_kill,
    a_command_can_tell_which_task_called_it,
    a_run_has_its_starters_rights_or_its_own,
    secrets_stay_out_of_the_store,
    a_result_that_no_longer_fits_fails_the_run_until_that_is_fixed,
    a_delivery_is_stored_and_handled_once,
    a_schedule_is_listed_and_run,
}

fn only_the_interrupted_step_runs_again_and_a_save_takes_over_after_it(mut stage: Stage) {
    let run = stage.peer.ok("Count", json!({}));
    let faults: [fn(&mut Stage); 4] = [
        |stage| stage.restart(Signal::KILL),
        |stage| stage.restart(Signal::TERM),
        |stage| stage.peer.kill_plugin("flows"),
        |stage| stage.peer.kill_plugin("workflows"),
    ];
    for (tries, fault) in (1..).zip(faults) {
        stage.until_marked("gate", tries);
        fault(&mut stage);
    }
    stage.until_marked("gate", 5);
    stage.edit(2);
    stage.sandbox.write("work/gate", "");
    assert_eq!(stage.peer.result_of(&run), json!([1, 2, 3, 5, 1]));
    assert_eq!(stage.marks(), "add, add, add, gate, gate, gate, gate, gate, edition 2");
    let steps = stage.peer.ok("GetWorkflowRun", run)["steps"].take();
    assert_eq!(column(&steps, "name"), ["add", "add#2", "add#3", "held", "last"]);
    assert!(steps[3]["startedAt"].as_u64().unwrap() < steps[3]["endedAt"].as_u64().unwrap());
}

fn a_step_that_is_unsafe_to_repeat_waits_for_a_person(mut stage: Stage) {
    let run = stage.peer.ok("Count", json!({ "once": true }));
    stage.until_marked("gate", 1);
    stage.restart(Signal::KILL);
    assert_contains(text(&stage.peer.ask_of(&run)["question"]), "`held` was interrupted");
    stage.sandbox.write("work/gate", "");
    stage.peer.answer_run(&run, false);
    assert_contains(stage.peer.error_of(&run, "forbidden"), "rejected");
    stage.peer.ok("RetryWorkflowRun", run.clone());
    stage.peer.ask_of(&run);
    assert_eq!(stage.marks(), "add, add, add, gate");
    stage.peer.answer_run(&run, true);
    assert_eq!(stage.peer.result_of(&run), json!([1, 2, 3, 2, 1]));
}

fn a_waiting_run_goes_on_in_the_newest_code_and_an_approval_counts_for_what_was_shown(mut stage: Stage) {
    let run = stage.peer.ok("Review", json!({}));
    let first = stage.peer.ask_of(&run);
    assert_eq!((&first["question"], &first["detail"]), (&json!("Merge?"), &json!("some")));
    wait_until("it holds nothing", || {
        !column(&stage.peer.ok("ListPluginJobs", json!({})), "key").contains(&text(&run["runId"]))
    });
    stage.restart(Signal::KILL);
    stage.edit(3);
    stage.peer.answer_run(&run, true);
    assert_eq!(stage.peer.ask_of(&run)["detail"], "more");
    let stale = json!({ "runId": run["runId"], "approve": true, "askId": first["askId"] });
    assert_contains(stage.peer.fails("AnswerWorkflowRun", stale, "conflict"), "no longer");
    assert_eq!(stage.marks(), "draft, added");

    assert_contains(
        stage.connect_as(&["guest"]).fails("AnswerWorkflowRun", answer(&run, true), "forbidden"),
        "merge",
    );
    stage.connect_as(&["lead", "--grant", "merge"]).answer_run(&run, true);
    assert_eq!(stage.peer.result_of(&run), "token lead");
    assert_eq!(stage.marks(), "draft, added, merged");
    assert_eq!(stage.peer.ok("GetWorkflowRun", run.clone())["steps"][1]["ask"]["answer"]["by"], "token lead");
    stage.peer.fails("AnswerWorkflowRun", answer(&run, false), "conflict");
}

fn a_rejection_raises_and_a_retry_asks_again(Stage { mut peer, host: _host, sandbox }: Stage) {
    let forgiving = peer.ok("Review", json!({ "forgiving": true }));
    peer.answer_run(&forgiving, false);
    assert_eq!(peer.result_of(&forgiving), "dropped");

    let run = peer.ok("Review", json!({}));
    peer.ask_of(&run);
    sandbox.run(&["workflow", "reject", &text(&run["runId"]), "too risky"]).succeeded();
    assert_eq!(peer.error_of(&run, "forbidden"), "the step `merge` was rejected by owner: too risky");
    sandbox.run(&["workflow", "retry", &text(&run["runId"])]).succeeded();
    peer.answer_run(&run, true);
    assert_eq!(peer.result_of(&run), "owner");
    assert_eq!(sandbox.sh("cat marks"), "draft\ndraft\ncaught\nmerged\n");
}

fn a_step_is_retried_or_times_out_and_a_retry_goes_on_from_it(mut stage: Stage) {
    stage.peer.fails("Flaky", json!({ "failures": "many" }), "invalid_data");
    assert_eq!(stage.peer.runs(json!({})), [""; 0]);
    let run = stage.peer.ok("Flaky", json!({ "failures": 4 }));
    assert_eq!(stage.peer.error_of(&run, "conflict"), "the step `try` failed: try 3");
    stage.peer.ok("RetryWorkflowRun", run.clone());
    assert_eq!(stage.peer.result_of(&run), 5);
    assert_eq!(stage.marks(), "before, try, try, try, try, try");
    stage.peer.fails("RetryWorkflowRun", run, "conflict");
    assert_eq!(stage.peer.run_to_end("Slow", json!({})), "timeout");
}

fn a_sleep_outlasts_the_host_and_a_run_can_start_another(mut stage: Stage) {
    let (day, moment) =
        (stage.peer.ok("Nap", json!({ "ms": 86_400_000 })), stage.peer.ok("Nap", json!({ "ms": 1500 })));
    let before = stage.peer.run_when(&day, "waiting");
    stage.restart(Signal::KILL);
    assert_eq!(stage.peer.result_of(&moment), 1);
    let nap = stage.peer.ok("GetWorkflowRun", moment)["steps"][0].take();
    assert!(nap["endedAt"].as_u64().unwrap() >= nap["startedAt"].as_u64().unwrap() + 1500);
    assert_eq!(stage.peer.ok("GetWorkflowRun", day.clone()), before);
    assert_eq!(before["waitingFor"], "the end of the sleep `nap`");
    stage.peer.ok("CancelWorkflowRun", day.clone());
    assert_eq!(stage.peer.ok("WaitWorkflowRun", day)["status"], "cancelled");
    assert_eq!(stage.peer.run_to_end("Parent", json!({})), 2);
}

fn a_run_that_an_interrupted_step_has_started_is_not_started_again(mut stage: Stage) {
    let run = stage.peer.ok("Spawner", json!({}));
    stage.until_marked("gate", 1);
    stage.restart(Signal::KILL);
    stage.sandbox.write("work/gate", "");
    stage.peer.result_of(&run);
    assert_eq!(stage.peer.runs(json!({ "workflow": "Nap" })).len(), 1);
}

/// Python has no race.
fn a_race_keeps_its_winner_and_its_loser_holds_nothing_up(mut stage: Stage) {
    let [hasty, patient, unanswered] =
        [1500, 86_400_000, 1].map(|ms| stage.peer.ok("Race", json!({ "ms": ms })));
    for run in [&hasty, &patient] {
        wait_until("it is answered or over", || {
            stage.peer.call("AnswerWorkflowRun", answer(run, true))["error"].is_null()
                || stage.peer.ok("GetWorkflowRun", run.clone())["status"] == "completed"
        });
    }
    let winner = stage.peer.result_of(&hasty);
    let steps = stage.peer.ok("GetWorkflowRun", hasty)["steps"].take();
    // On a busy machine the timer may have been first after all.
    let was_in_time =
        steps[1]["ask"]["answer"]["at"].as_u64().is_some_and(|at| Some(at) < steps[0]["endedAt"].as_u64());
    assert_eq!(winner, if was_in_time { "person" } else { "timer" });
    assert_eq!([stage.peer.result_of(&patient), stage.peer.result_of(&unanswered)], ["person", "timer"]);
}

#[test]
fn a_race_in_rust() {
    a_race_keeps_its_winner_and_its_loser_holds_nothing_up(Stage::new(RUST));
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn a_race_in_javascript() {
    a_race_keeps_its_winner_and_its_loser_holds_nothing_up(Stage::new(JAVASCRIPT));
}

fn steps_run_side_by_side(mut stage: Stage) {
    let run = stage.peer.ok("Together", json!({}));
    stage.peer.answer_run(&run, true);
    assert_eq!(stage.peer.result_of(&run), json!([1, "right\n", 1]));
    assert_eq!(stage.peer.task_count(), 1);
}

fn an_agent_gives_a_typed_result_and_is_continued_after_a_kill(mut stage: Stage) {
    let study =
        script(json!([["say", "begun"], ["await file", "gate"], submitting(json!({ "plan": "mend" }))]));
    let run = stage.peer.ok("Work", json!({ "study": study, "again": script(json!([["say", "mended"]])) }));
    stage.peer.events_until_one(|event| event.message()["text"] == "begun");
    stage.restart(Signal::KILL);
    wait_until("it is told to go on", || stage.sandbox.last_prompt().contains("interrupted"));
    stage.sandbox.write("work/gate", "");
    assert_eq!(stage.peer.result_of(&run), json!(["mend", "mended"]));
    let tasks = column(&stage.peer.ok("GetWorkflowRun", run)["steps"], "taskId");
    assert_eq!((&tasks[0], stage.peer.task_count()), (&tasks[1], 1));
    assert_eq!(stage.sandbox.agent_received("session/new").len(), 1);
    wait_until("no agent is left", || stage.sandbox.agents_running() == 0);
}

fn a_command_can_tell_which_task_called_it(mut stage: Stage) {
    let id = stage.peer.start_task(&using("Whose", json!({})), trusted_with(&["Whose"]));
    assert_contains(stage.peer.ending(&id).unwrap(), &id);
    assert_eq!(stage.peer.ok("Whose", json!({})), Value::Null);
}

fn a_run_has_its_starters_rights_or_its_own(mut stage: Stage) {
    let mut ci = stage.connect_as(&["ci", "--command", "Execute", "--command", "Deploy"]);
    let refused = ci.ok("Execute", json!({ "line": "touch ran" }));
    assert_contains(stage.peer.error_of(&refused, "forbidden"), "shell");
    assert!(!stage.sandbox.path("work/ran").exists());
    let run = ci.ok("Deploy", json!({}));
    ci.fails("AnswerWorkflowRun", answer(&run, true), "forbidden");
    stage.restart(Signal::TERM);
    stage.peer.answer_run(&run, true);
    assert_eq!(stage.peer.result_of(&run), "deployed\n");
    assert_eq!(
        stage.peer.run_to_end("Execute", json!({ "line": "echo no; exit 3" })),
        json!([false, "no\n"])
    );
}

fn secrets_stay_out_of_the_store(mut stage: Stage) {
    let run = stage.peer.ok("Leak", json!({}));
    assert_eq!(stage.peer.ask_of(&run)["detail"], "[redacted]");
    stage.peer.answer_run(&run, true);
    assert_contains(stage.peer.error_of(&run, "invalid_data"), "holds a secret");
    assert_eq!(stage.peer.ok("GetWorkflowRun", run)["steps"][0]["result"]["header"], "Bearer [redacted]");
    let stored =
        stage.sandbox.sh(&format!("cat {}/store.sqlite* | tr -cd ' -~'", stage.sandbox.data_dir().display()));
    assert!(stored.contains("Bearer [redacted]") && !stored.contains(KEY) && !stage.host.log().contains(KEY));
}

fn a_result_that_no_longer_fits_fails_the_run_until_that_is_fixed(mut stage: Stage) {
    let run = stage.peer.ok("Typed", json!({}));
    stage.peer.ask_of(&run);
    stage.edit(2);
    stage.peer.answer_run(&run, true);
    assert_contains(
        stage.peer.error_of(&run, "failed"),
        "the stored result of the step `value` does not fit",
    );
    stage.edit(3);
    stage.peer.ok("RetryWorkflowRun", run.clone());
    assert_eq!(stage.peer.result_of(&run), 1);
}

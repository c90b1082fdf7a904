//! Who may see, start and answer a run.

use super::*;

#[test]
fn a_token_sees_only_its_directories_runs() {
    let mut stage = Stage::new(RUST);
    let theirs = stage.sandbox.directory("work/theirs");
    let mut guest = stage.connect_as(&["guest", "--directory", &theirs, "--grant", "merge"]);
    guest.directory = Some(theirs);
    let (own, other) = (guest.ok("Review", json!({})), stage.peer.ok("Review", json!({})));
    stage.peer.ask_of(&other);
    assert_eq!(guest.runs(json!({})), [text(&own["runId"])]);
    for command in ["GetWorkflowRun", "WaitWorkflowRun", "CancelWorkflowRun", "RetryWorkflowRun"] {
        guest.fails(command, other.clone(), "not_found");
        guest.fails(command, json!({ "runId": text(&other["runId"])[28..] }), "not_found");
    }
    guest.fails("AnswerWorkflowRun", answer(&other, true), "not_found");
    guest.fails("PruneWorkflowRuns", json!({ "olderThan": "1ms" }), "forbidden");
    guest.fails("workflows.start", json!({ "workflow": "Execute", "rights": ["shell"] }), "forbidden");

    guest.ok("Subscribe", json!({ "events": ["workflowRunChanged"] }));
    guest.ask_of(&own);
    for run in [&other, &own] {
        stage.peer.answer_run(run, true);
        stage.peer.result_of(run);
    }
    let heard = guest.events_until_one(|event| event.payload["status"] == "completed");
    assert!(heard.iter().all(|event| event.payload["runId"] == own["runId"]), "{heard:?}");
}

#[test]
fn a_revoked_tokens_run_fails_until_someone_takes_it_over() {
    let mut stage = Stage::new(RUST);
    let run = stage.connect_as(&["gone"]).ok("Review", json!({}));
    stage.peer.ask_of(&run);
    stage.sandbox.run(&["token", "revoke", "gone"]).succeeded();
    stage.peer.answer_run(&run, true);
    stage.peer.error_of(&run, "unauthenticated");
    assert_eq!(stage.marks(), "draft");
    stage.peer.ok("RetryWorkflowRun", run.clone());
    assert_eq!(stage.peer.result_of(&run), "owner");
}

#[test]
fn no_agent_can_answer_a_run() {
    let mut stage = Stage::new(RUST);
    let run = stage.peer.ok("Review", json!({}));
    stage.peer.ask_of(&run);
    let steps = json!([["list tools"], ["tool", "AnswerWorkflowRun", answer(&run, true)]]);
    let said = stage.peer.run_task(&script(steps), trusted_with(&["*WorkflowRun"])).unwrap();
    assert!(said.contains("GetWorkflowRun") && !said.split('[').next().unwrap().contains("Answer"), "{said}");
    assert_eq!(stage.peer.ok("GetWorkflowRun", run)["steps"][1]["ask"]["answer"], Value::Null);
}

#[test]
fn a_workflows_own_rights_neither_hide_an_agent_nor_outlast_a_token() {
    let mut stage = Stage::new(RUST);
    let (review, deploy) =
        (stage.peer.ok("Review", json!({})), stage.connect_as(&["gone"]).ok("Deploy", json!({})));
    stage.peer.ask_of(&review);
    let input = json!({ "name": review["runId"] });
    stage.peer.run_task(&using("Answerer", input.clone()), trusted_with(&["Answerer"])).unwrap();
    let by_agent = json!({ "runId": stage.peer.runs(json!({ "workflow": "Answerer" }))[0] });
    assert_contains(stage.peer.error_of(&by_agent, "forbidden"), "agent");
    stage.connect_as(&["lead"]).run_to_end("Answerer", input);
    assert_eq!(stage.peer.result_of(&review), "token lead");

    stage.peer.ask_of(&deploy);
    stage.sandbox.run(&["token", "revoke", "gone"]).succeeded();
    stage.peer.answer_run(&deploy, true);
    stage.peer.error_of(&deploy, "unauthenticated");
}

#[test]
fn a_retry_needs_the_starters_grants() {
    let mut stage = Stage::new(RUST);
    let mut starter = stage.connect_as(&["starter", "--grant", "shell"]);
    let runs = [starter.ok("Review", json!({})), stage.peer.ok("Review", json!({}))];
    runs.iter().for_each(|run| _ = stage.peer.ok("CancelWorkflowRun", run.clone()));
    assert_contains(
        stage.connect_as(&["weak"]).fails("RetryWorkflowRun", runs[0].clone(), "forbidden"),
        "shell",
    );
    assert_contains(starter.fails("RetryWorkflowRun", runs[1].clone(), "forbidden"), "admin");
    starter.ok("RetryWorkflowRun", runs[0].clone());
}

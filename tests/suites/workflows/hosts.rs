//! Which host runs a run, and what becomes of stored runs.

use super::*;

#[test]
fn only_serve_resumes_a_run() {
    let Stage { mut peer, mut host, sandbox } = Stage::new(RUST);
    let run = peer.ok("Review", json!({}));
    peer.ask_of(&run);
    host.stop_with(Signal::TERM);
    let id = &text(&run["runId"])[28..];
    assert_contains(sandbox.run(&["workflow", "show", id]).succeeded(), "Merge?\nsome");
    let approved = sandbox.run(&["workflow", "approve", id]);
    assert_contains(&approved.stderr, "once `hotplate serve` is running");
    approved.succeeded();
    assert_contains(
        sandbox.run(&["workflow", "list", "--status", "Waiting"]).succeeded(),
        "only `hotplate serve`",
    );
    assert_eq!(sandbox.sh("cat marks"), "draft\n");
    assert_eq!(Stage::serve(sandbox).peer.result_of(&run), "owner");
}

#[test]
fn two_hosts_never_run_one_run_and_one_takes_over_from_the_other() {
    let mut stage = Stage::new(RUST);
    let socket = stage.sandbox.path("run/other.sock");
    let other = stage.sandbox.serve_with(&mut stage.sandbox.command(&[
        "serve",
        "--socket",
        socket.to_str().unwrap(),
    ]));
    let (mut second, run) = (other.connect(), stage.peer.ok("Count", json!({})));
    stage.until_marked("gate", 1);
    // Both hosts find these due at the same moment.
    let naps = [(); 20].map(|()| second.ok("Nap", json!({ "ms": 2500 })));
    naps.iter().for_each(|nap| _ = stage.peer.result_of(nap));
    assert_eq!(stage.marks(), format!("add, add, add, gate{}", ", woke".repeat(20)));
    assert!(second.ok("GetWorkflowRun", run.clone())["host"].is_string());

    stage.host.stop_with(Signal::KILL);
    stage.until_marked("gate", 2);
    stage.sandbox.write("work/gate", "");
    assert_eq!(second.result_of(&run), json!([1, 2, 3, 2, 1]));
}

#[test]
fn the_runs_of_a_removed_workflow_wait_and_say_why() {
    let mut stage = Stage::new(RUST);
    let run = stage.peer.ok("Review", json!({}));
    stage.peer.ask_of(&run);
    std::fs::remove_file(stage.sandbox.path("plugins").join(RUST)).unwrap();
    wait_until("it has gone", || stage.peer.plugin("flows").is_null());
    stage.peer.answer_run(&run, true);
    assert_contains(
        text(&stage.peer.run_when(&run, "waiting")["waitingFor"]),
        "no plugin that is loaded has the workflow `Review`",
    );
    stage.sandbox.install(RUST, RUST);
    assert_eq!(stage.peer.result_of(&run), "owner");
}

#[test]
fn runs_are_listed_backed_up_and_pruned() {
    let Stage { mut peer, host, sandbox } = Stage::new(RUST);
    let (done, waiting) = (peer.ok("Nap", json!({})), peer.ok("Review", json!({})));
    peer.result_of(&done);
    peer.ask_of(&waiting);
    let ids = [&waiting, &done].map(|run| text(&run["runId"]));
    assert_eq!(peer.runs(json!({})), ids);
    assert_eq!(peer.runs(json!({ "status": "waiting" })), ids[..1]);
    assert_eq!(peer.runs(json!({ "workflow": "nap" })), ids[1..]);
    let next = peer.ok("ListWorkflowRuns", json!({ "limit": 1 }))["next"].take();
    assert_eq!(peer.runs(json!({ "cursor": next })), ids[1..]);

    sandbox.run(&["backup", "../copy"]).succeeded();
    let prune = |flags: &[&str]| {
        sandbox.run(&[&["--json", "workflow", "prune", "--older-than"], flags].concat()).json()["runs"].take()
    };
    assert_eq!([prune(&["1h"]), prune(&["1ms", "--dry-run"]), prune(&["1ms"])], [0, 1, 1]);
    assert_eq!(peer.runs(json!({})), ids[..1]);
    peer.fails("GetWorkflowRun", done.clone(), "not_found");
    drop(host);

    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--data-dir", "../copy"]));
    let mut peer = host.connect();
    peer.answer_run(&waiting, true);
    assert_eq!([peer.result_of(&done), peer.result_of(&waiting)], [json!(1), json!("owner")]);
}

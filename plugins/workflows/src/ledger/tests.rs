use hotplate_workflow::wire::StepRequest;

use super::*;

const RUN: Ruling = Ruling::Tell(Verdict::Run);

fn begun() -> Ledger {
    let record = json!({
        "format": 1, "id": "r", "workflow": "W", "starter": { "directory": "/" }, "firstHost": "h", "status": "running",
        "createdAt": 0, "updatedAt": 0, "isActive": true, "cost": 0, "result": null,
    });
    let mut ledger = Ledger::open(serde_json::from_value(record).unwrap(), Vec::new());
    ledger.begin_pass();
    ledger
}

fn request(name: &str, kind: &str, mut options: Value) -> StepRequest {
    (options["name"], options["kind"], options["text"]) = (name.into(), kind.into(), "Well?".into());
    serde_json::from_value(options).unwrap()
}

fn failure() -> Result<Value, Failure> {
    Err(Failure::new(ErrorCode::Failed, "no"))
}

#[track_caller]
fn refusal(ruling: Ruling) -> String {
    let Ruling::Tell(Verdict::Failed { error }) = ruling else { panic!("{ruling:?}") };
    error.message
}

#[test]
fn each_pause_before_a_retry_is_twice_the_last_up_to_an_hour() {
    let (mut ledger, step) = (begun(), request("s", "step", json!({ "retries": 4, "backoffMs": 1_000_000 })));
    let (mut now, mut pauses) = (0, Vec::new());
    while ledger.reach(now, &step) == RUN && ledger.finish(now, "s", failure(), false) == Verdict::Again {
        let due = ledger.steps[0].shown.wake_at.unwrap();
        ledger.tick(due - 1);
        assert_eq!(ledger.reach(due - 1, &step), Ruling::Wait);
        pauses.push((due - now) / 1000);
        now = due;
        ledger.tick(now);
    }
    assert_eq!(pauses, [1000, 2000, 3600, 3600]);
    assert_eq!(refusal(ledger.reach(now, &step)), "the step `s` failed: no");
}

#[test]
fn only_a_step_that_is_unsafe_to_repeat_is_stored_before_it_runs() {
    for once in [false, true] {
        let mut ledger = begun();
        assert_eq!(ledger.reach(0, &request("s", "step", json!({ "once": once }))), RUN);
        assert_eq!(std::mem::take(&mut ledger.must_save), once);
        ledger.finish(0, "s", Ok(json!(1)), false);
        assert!(ledger.must_save);
    }
}

#[test]
fn a_result_past_the_limit_is_not_tried_again_and_a_step_keeps_its_kind() {
    let mut ledger = begun();
    ledger.reach(0, &request("s", "step", json!({ "retries": 3 })));
    let verdict = ledger.finish(0, "s", Ok("x".repeat(LONGEST_RESULT).into()), false);
    assert!(refusal(Ruling::Tell(verdict)).contains("1 MiB"));
    assert!(refusal(ledger.reach(0, &request("s", "approve", json!({})))).contains("rename it"));
    assert!(refusal(ledger.reach(0, &request(" ", "step", json!({})))).contains("1 to 200 bytes"));
}

#[test]
fn an_approval_times_out_and_one_that_an_edit_has_removed_is_withdrawn() {
    let mut ledger = begun();
    let (timed, removed) =
        (request("timed", "approve", json!({ "timeoutMs": 50 })), request("removed", "approve", json!({})));
    assert_eq!([ledger.reach(0, &timed), ledger.reach(0, &removed)], [Ruling::Wait, Ruling::Wait]);
    ledger.end_pass(0, Ending::Suspended { again: false });
    ledger.sum_up(0);
    assert_eq!((ledger.record.status, ledger.record.due_at()), (RunStatus::Waiting, Some(50)));

    ledger.tick(50);
    assert!(ledger.wants_pass() && ledger.begin_pass().is_empty());
    assert!(refusal(ledger.reach(50, &timed)).contains("nobody answered"));
    ledger.reach(50, &request("nap", "sleep", json!({ "durationMs": u64::MAX })));
    ledger.end_pass(50, Ending::Suspended { again: false });
    assert_eq!(ledger.steps[1].shown.status, RunStatus::Cancelled);
}

#[test]
fn a_retry_leaves_a_failure_that_the_workflow_has_gone_on_from() {
    let mut ledger = begun();
    for name in ["caught", "fatal"] {
        ledger.reach(0, &request(name, "step", json!({})));
        ledger.finish(0, name, failure(), false);
    }
    ledger.end_pass(0, Ending::Failed { error: failure().unwrap_err(), step: Some("fatal".into()) });
    ledger.retry(1, &ledger.record.starter.clone()).unwrap();
    ledger.begin_pass();
    refusal(ledger.reach(1, &request("caught", "step", json!({}))));
    assert_eq!(ledger.reach(1, &request("fatal", "step", json!({}))), RUN);
}

#[test]
fn one_retry_reopens_all_the_branches_that_failed_and_a_secret_is_masked_inside_json() {
    let (mut ledger, names) = (begun(), ["left", "right"]);
    ledger.declare(None, vec!["a \"quoted\" secret".into()]);
    names.iter().for_each(|name| _ = ledger.reach(0, &request(name, "step", json!({}))));
    names.iter().for_each(|name| _ = ledger.finish(0, name, failure(), false));
    ledger.reach(0, &request("finally", "step", json!({})));
    let verdict = ledger.finish(0, "finally", Ok(json!(["a \"quoted\" secret"]).to_string().into()), false);
    assert_eq!(verdict, Verdict::Done { result: r#"["[redacted]"]"#.into() });
    ledger.end_pass(0, Ending::Failed { error: failure().unwrap_err(), step: Some("left".into()) });
    ledger.retry(1, &ledger.record.starter.clone()).unwrap();
    assert_eq!(names.map(|name| ledger.reach(1, &request(name, "step", json!({})))), [RUN, RUN]);
}

#[test]
fn a_plugin_that_keeps_crashing_is_tried_ever_more_slowly() {
    let (mut ledger, mut now) = (begun(), 0);
    let pauses = [(); 12].map(|()| {
        ledger.set_back(now, "it crashed", None);
        ledger.sum_up(now);
        let pause = ledger.record.wake_at.map_or(0, |due| due - now);
        now += pause;
        ledger.tick(now);
        assert!(ledger.wants_pass());
        ledger.begin_pass();
        pause
    });
    assert_eq!((&pauses[..3], pauses[11]), (&[0, 100, 200][..], LONGEST_SETBACK_MS));
}

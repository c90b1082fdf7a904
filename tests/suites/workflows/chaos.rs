//! Runs through kills, stops, crashes and saves, chosen by a seed. `WORKFLOW_RUNS` and `WORKFLOW_SEED` make a long one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::*;

const RUNS_FOR_EACH_FAULT: u64 = 4;

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn strike(stage: &mut Stage, flows: &str, random: &mut fastrand::Rng) -> &'static str {
    let plugin = random.choice(["flows", "workflows", "tasks", "acp"]).unwrap();
    let fault = random.choice(["kill", "kill", "stop", "save", "save", "reload", "crash"]).unwrap();
    match (fault, flows.split_once('/')) {
        ("kill", _) => stage.restart(Signal::KILL),
        ("stop", _) => stage.restart(Signal::TERM),
        ("save", Some((_, name))) => {
            let source = std::fs::read_to_string(stage.sandbox.path("plugins").join(name)).unwrap();
            stage.sandbox.install_bytes(format!("{source}\n").as_bytes(), name);
        }
        ("save", None) => _ = stage.peer.call("ReloadPlugin", json!({ "name": "flows" })),
        ("reload", _) => _ = stage.peer.call("ReloadPlugin", json!({ "name": plugin })),
        _ => _ = stage.peer.plugin(plugin)["pid"].as_u64().inspect(|&pid| signal(pid as u32, Signal::KILL)),
    }
    fault
}

fn survive(flows: &str) {
    let (count, seed) = (variable("WORKFLOW_RUNS", 48), variable("WORKFLOW_SEED", 1));
    let (mut stage, mut random) = (Stage::new(flows), fastrand::Rng::with_seed(seed));
    let (mut runs, mut faults) = (BTreeMap::new(), BTreeMap::<_, u32>::new());
    for number in 1..=count {
        // A start that a crash has cut off may be stored all the same, so each try has its own name.
        let mut names = (0..).map(|attempt| format!("run{number}.{attempt}"));
        runs.extend([wait_for("it starts", || {
            let name = names.next()?;
            Some((name.clone(), stage.peer.call("Chain", json!({ "name": name })).get("result")?.clone()))
        })]);
        if number % RUNS_FOR_EACH_FAULT == 0 {
            std::thread::sleep(Duration::from_millis(random.u64(..500)));
            *faults.entry(strike(&mut stage, flows, &mut random)).or_default() += 1;
        }
    }
    let unfinished = json!({ "status": ["running", "waiting"] });
    wait_until("no run is left", || {
        stage.peer.call("ListWorkflowRuns", unfinished.clone())["result"]["runs"] == json!([])
    });

    let marks = stage.marks();
    let marks: Vec<Vec<_>> = marks.split(", ").map(|mark| mark.split(' ').collect()).collect();
    for (name, run) in &runs {
        let own = Vec::from_iter(marks.iter().filter(|mark| mark[0] == name));
        assert!(own.is_sorted_by_key(|mark| mark[1]), "seed {seed}: a step ran after the next one: {own:?}");
        let latest = BTreeMap::from_iter(own.iter().map(|mark| (mark[1], mark[2])));
        assert_eq!(
            stage.peer.result_of(run),
            json!(Vec::from_iter(latest.values())),
            "seed {seed}: a stored step ran again"
        );
    }
    let (mut prompts, mut cursor) = (Vec::new(), Value::Null);
    while prompts.is_empty() || !cursor.is_null() {
        let mut page = stage.peer.ok("ListTasks", json!({ "limit": 500, "cursor": cursor }));
        prompts.extend(column(&page["tasks"], "title"));
        cursor = page["next"].take();
    }
    assert_eq!(BTreeSet::from_iter(&prompts).len(), prompts.len(), "seed {seed}: an agent started twice");
    assert!(prompts.len() >= runs.len());
    println!(
        "{count} runs, {faults:?}, {} tasks, {} interrupted steps ran again",
        prompts.len(),
        marks.len() - 4 * prompts.len()
    );
}

#[test]
fn in_rust() {
    survive(RUST);
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn in_python() {
    survive(PYTHON);
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn in_javascript() {
    survive(JAVASCRIPT);
}

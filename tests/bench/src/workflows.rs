//! A workflow in Python beside the same one under DBOS on SQLite, and what waiting runs cost.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hotplate_client::Client;
use serde_json::{Value, json};

use crate::home::Home;
use crate::load::PATIENCE;
use crate::samples::{median, rounds, shown, spread};
use crate::stage::Stage;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/dbos/bin/python");
/// How many runs are started at once, and the steps of each.
const SHAPES: [(usize, usize); 2] = [(1, 500), (100, 5)];
const WAITING: usize = 10_000;
/// Python's idle threads end after 30 s.
const SETTLING: Duration = Duration::from_secs(40);

const OURS: &str = "from hotplate import Run, workflow
def add(total: int) -> int:
    return total + 1
@workflow
def count(run: Run, steps: int) -> int:
    total = 0
    for _ in range(steps):
        total = run.step('add', add, total)
    return total
@workflow
def linger(run: Run, asks: bool) -> None:
    run.step('add', add, 0)
    run.approve('ask', 'Go on?') if asks else run.sleep('sleep', 86_400)
";

/// Prints the seconds for each shape in its argument.
const THEIRS: &str = "import json, sys, time
from dbos import DBOS
DBOS(config={'name': 'bench', 'system_database_url': 'sqlite:///dbos.sqlite', 'log_level': 'ERROR'})
@DBOS.step()
def add(total):
    return total + 1
@DBOS.workflow()
def count(steps):
    total = 0
    for _ in range(steps):
        total = add(total)
    return total
def seconds(runs, steps):
    started = time.perf_counter()
    handles = [DBOS.start_workflow(count, steps) for _ in range(runs)]
    assert [handle.get_result() for handle in handles] == [steps] * runs
    return time.perf_counter() - started
DBOS.launch()
seconds(1, 5)
print(json.dumps([seconds(*shape) for shape in json.loads(sys.argv[1])]))
DBOS.destroy()
";

fn dbos() -> Result<[f64; 2]> {
    let (home, mut python) = (Home::new()?, Command::new(PYTHON));
    python
        .args(["-c", THEIRS, &json!(SHAPES).to_string()])
        .current_dir(home.path(""))
        .env("HOME", home.path(""));
    let output = python.output()?;
    ensure!(output.status.success(), "DBOS failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Starts a run, and returns it once it waits or has ended.
async fn run(client: &Client, workflow: &str, input: Value) -> Result<Value> {
    let started: Value = client.call_named(workflow, &input).await?;
    Ok(client.call_named("WaitWorkflowRun", &json!({ "runId": started["runId"], "orWaiting": true })).await?)
}

async fn seconds(client: &Client, (runs, steps): (usize, usize)) -> Result<f64> {
    let started = Instant::now();
    let ended = try_join_all((0..runs).map(|_| run(client, "Count", json!({ "steps": steps })))).await?;
    ensure!(ended.iter().all(|run| run["result"] == steps), "a run went wrong");
    Ok(started.elapsed().as_secs_f64())
}

fn new_home() -> Result<Home> {
    let home = Home::new()?;
    std::fs::create_dir_all(home.path("hotplate/plugins"))?;
    std::fs::write(home.path("hotplate/plugins/bench.plugin.py"), OURS)?;
    std::fs::create_dir_all(home.path("config/hotplate"))?;
    std::fs::write(
        home.path("config/hotplate/config.toml"),
        format!("plugins.bench.interpreter = {PYTHON:?}"),
    )?;
    Ok(home)
}

/// With the milliseconds from its start to the end of a first run.
async fn warmed(home: Home) -> Result<(Stage, f64)> {
    let started = Instant::now();
    let stage = Stage::start(home).await?;
    tokio::time::timeout(PATIENCE, seconds(&stage.client, (1, 5))).await??;
    Ok((stage, started.elapsed().as_secs_f64() * 1e3))
}

async fn beside_dbos() -> Result<()> {
    let mut samples = Vec::new();
    for _ in 0..rounds()? {
        let (stage, _) = warmed(new_home()?).await?;
        let ours = [seconds(&stage.client, SHAPES[0]).await?, seconds(&stage.client, SHAPES[1]).await?];
        drop(stage);
        samples.push([ours, dbos()?]);
    }
    println!("| Work | Hotplate | DBOS | Median ratio | Range |\n|---|---|---|---|---|");
    let rows = [("Steps/s, in one run of 500", SHAPES[0].1), ("Runs/s, for 100 of five steps", SHAPES[1].0)];
    for (at, (work, count)) in rows.into_iter().enumerate() {
        let rate =
            |side: usize| shown(median(samples.iter().map(|round| count as f64 / round[side][at]).collect()));
        let ratio = spread(samples.iter().map(|[ours, theirs]| theirs[at] / ours[at]).collect());
        println!("| {work} | {} | {} | {ratio} |", rate(0), rate(1));
    }
    println!();
    Ok(())
}

async fn settled_memory(stage: &Stage) -> f64 {
    tokio::time::sleep(SETTLING).await;
    stage.host.private_memory()
}

async fn waiting_runs() -> Result<()> {
    let (mut homes, mut memory) = (Vec::new(), Vec::new());
    for count in [0, WAITING] {
        let (stage, _) = warmed(new_home()?).await?;
        for _ in 0..count / 100 {
            let runs =
                (0..100).map(|number| run(&stage.client, "Linger", json!({ "asks": number % 2 == 0 })));
            ensure!(
                try_join_all(runs).await?.iter().all(|run| run["status"] == "waiting"),
                "a run does not wait"
            );
        }
        let (on_their_host, Stage { home, host, .. }) = (settled_memory(&stage).await, stage);
        drop(host);
        let (stage, _) = warmed(home).await?;
        memory.push([on_their_host, settled_memory(&stage).await]);
        homes.push((stage.home, Vec::new()));
    }
    for _ in 0..3 * rounds()? {
        for (home, mut starts) in std::mem::take(&mut homes) {
            let (stage, time) = warmed(home).await?;
            starts.push(time);
            homes.push((stage.home, starts));
        }
    }
    println!("| Cost | No run | {WAITING} waiting |\n|---|---|---|");
    for (at, host) in ["the host that started them", "a later host"].into_iter().enumerate() {
        println!("| Private memory of {host}, MB | {} | {} |", shown(memory[0][at]), shown(memory[1][at]));
    }
    let starts = Vec::from_iter(homes.into_iter().map(|(_, starts)| shown(median(starts))));
    println!("| From the start to the end of a new run, ms | {} |\n", starts.join(" | "));
    Ok(())
}

pub async fn measure() -> Result<()> {
    beside_dbos().await?;
    waiting_runs().await
}

//! What ten times the work costs.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hotplate_client::task::{ListTasks, ResumeTask, TaskStatus};
use serde_json::{Value, json};

use crate::load::{Line, text};
use crate::peers;
use crate::samples::{median, shown};
use crate::stage::Stage;

type Figures = Vec<(&'static str, f64)>;

const REPEATS: usize = 5;
const IDLE_SPELL: Duration = Duration::from_secs(5);
/// A little longer than limits.plugin_idle and the quiet that the host then waits for.
const SETTLING: Duration = Duration::from_secs(17);

/// Its memory after `work`, at once and when it has been left alone, and that against what it had before.
async fn memory_around(stage: &Stage, work: impl Future<Output = Result<Figures>>) -> Result<Figures> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = stage.host.private_memory();
    let mut figures = work.await?;
    figures.push(("private memory just afterwards, MB", stage.host.private_memory()));
    tokio::time::sleep(SETTLING).await;
    let after = stage.host.private_memory();
    figures
        .extend([("private memory 17 s later, MB", after), ("that, to what it had before", after / before)]);
    Ok(figures)
}

async fn milliseconds<T>(work: impl Future<Output = Result<T, impl Into<anyhow::Error>>>) -> Result<f64> {
    let started = Instant::now();
    work.await.map_err(Into::into)?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

async fn frame(megabytes: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    let request = peers::frame("Echo", json!({ "text": "x".repeat(megabytes * 1_000_000) + &text() }));
    let mut line = Line::over(UnixStream::connect(stage.home.socket())?)?;
    let times = (0..REPEATS).map(|_| Ok(line.round_trip(&request)?.as_secs_f64() * 1e3));
    Ok(vec![("`Echo`, ms", median(times.collect::<Result<_>>()?))])
}

async fn idle_clients(count: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    let before = stage.host.private_memory();
    let connect = |_| {
        let mut client = UnixStream::connect(stage.home.socket())?;
        client.read_exact(&mut [0]).map(|()| client)
    };
    let started = Instant::now();
    let _clients = (0..count).map(connect).collect::<std::io::Result<Vec<_>>>()?;
    let (connecting, mut times) = (started.elapsed().as_secs_f64() * 1e3, Vec::new());
    for _ in 0..2000 {
        times.push(
            1e3 * milliseconds(stage.client.call_named::<Value>("Echo", &json!({ "text": "" }))).await?,
        );
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    let used = stage.host.processor_time();
    tokio::time::sleep(IDLE_SPELL).await;
    let idle =
        stage.host.processor_time().saturating_sub(used).as_secs_f64() * 1e3 / IDLE_SPELL.as_secs_f64();
    Ok(vec![
        ("connecting them, ms", connecting),
        ("added private memory, MB", stage.host.private_memory() - before),
        ("another's round trip, µs", median(times)),
        ("idle processor time, ms/s", idle),
    ])
}

async fn output(megabytes: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    let script = format!(
        "seq -f 'line %.0f of the output of a long build, as wide as they usually are' inf | head -c {megabytes}000000"
    );
    let work =
        async { Ok(vec![("the task, ms", milliseconds(stage.run_tasks(1, "shell", &script)).await?)]) };
    memory_around(&stage, work).await
}

async fn stored_tasks(count: usize) -> Result<Figures> {
    const AT_ONCE: usize = 100;
    let (mut stage, mut ids) = (Stage::new().await?, Vec::new());
    let work = async {
        while ids.len() < count {
            let prompt =
                format!("Fix the login form for customer{}x, and add a test that shows the fault", ids.len());
            ids.extend(stage.run_tasks(AT_ONCE, "shout", &prompt).await?);
        }
        Ok(Vec::new())
    };
    let memory = memory_around(&stage, work).await?;
    let (mut starts, mut listings, mut resumes) = (Vec::new(), Vec::new(), Vec::new());
    let seeking = |words: &str| ListTasks { query: Some(words.to_owned()), ..ListTasks::default() };
    let mut searches = [
        ("a word of the oldest, ms", seeking("customer0x"), 50),
        ("words of them all, ms", seeking("login test fault"), 50),
        ("the start of many words, ms", seeking("cus"), 50),
        ("a word of them all and one of none, ms", seeking("login logout"), 0),
        ("a status of none, ms", ListTasks { status: vec![TaskStatus::Failed], ..ListTasks::default() }, 0),
    ]
    .map(|search| (search, Vec::new()));
    for id in ids.into_iter().step_by(count / REPEATS) {
        let Stage { host, home, .. } = stage;
        drop(host);
        let started = Instant::now();
        stage = Stage::start(home).await?;
        starts.push(started.elapsed().as_secs_f64() * 1e3);
        listings.push(milliseconds(stage.client.call(&ListTasks::default())).await?);
        for ((name, search, matches), times) in &mut searches {
            let started = Instant::now();
            ensure!(stage.client.call(&*search).await?.tasks.len() == *matches, "wrong tasks for {name}");
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        resumes.push(
            milliseconds(stage.client.call(&ResumeTask { task_id: Some(id), ..ResumeTask::default() }))
                .await?,
        );
    }
    let mut figures =
        vec![("start, ms", median(starts)), ("first page of `ListTasks`, ms", median(listings))];
    figures.extend(searches.map(|((name, ..), times)| (name, median(times))));
    figures.extend([("`ResumeTask`, ms", median(resumes))].into_iter().chain(memory));
    Ok(figures)
}

async fn tasks_at_once(count: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    Ok(vec![(
        "beyond their `sleep 1`, ms",
        milliseconds(stage.run_tasks(count, "shell", "sleep 1")).await? - 1e3,
    )])
}

async fn reloads(count: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    for _ in 0..count {
        stage.client.call_named::<Value>("ReloadPlugin", &json!({ "name": "echo" })).await?;
    }
    Ok(vec![("private memory afterwards, MB", stage.host.private_memory())])
}

async fn compare(
    what: &str,
    [small, large]: [usize; 2],
    measure: impl AsyncFn(usize) -> Result<Figures>,
) -> Result<()> {
    let (few, many) =
        (measure(small).await.context(what.to_owned())?, measure(large).await.context(what.to_owned())?);
    for ((figure, few), (_, many)) in few.into_iter().zip(many) {
        println!(
            "| {small} and {large} {what} | {figure} | {} | {} | {} |",
            shown(few),
            shown(many),
            shown(many / few)
        );
    }
    Ok(())
}

pub async fn measure() -> Result<()> {
    let mut descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    descriptors.current = descriptors.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, descriptors)?;
    println!("| Work | Cost | Small | Large | Ratio |\n|---|---|---|---|---|");
    compare("MB in a frame", [3, 30], frame).await?;
    compare("idle clients", [1000, 9000], idle_clients).await?;
    compare("MB of output", [10, 100], output).await?;
    compare("tasks at once", [20, 200], tasks_at_once).await?;
    compare("reloads", [100, 1000], reloads).await?;
    compare("stored tasks", [100, 100_000], stored_tasks).await?;
    println!();
    Ok(())
}

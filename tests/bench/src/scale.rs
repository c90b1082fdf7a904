//! What ten times the work costs.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hotplate_client::host::Subscribe;
use hotplate_client::task::{FindTasks, ListTasks, ResumeTask, StartNewTask, TaskStatus};
use hotplate_client::{Client, Received};
use serde_json::{Value, json};

use crate::home::Home;
use crate::load::{Line, PATIENCE, text};
use crate::peers;
use crate::processes::Running;
use crate::samples::{median, shown};

type Figures = Vec<(&'static str, f64)>;

const REPEATS: usize = 5;
const IDLE_SPELL: Duration = Duration::from_secs(5);

struct Stage {
    client: Client,
    host: Running,
    home: Home,
}

impl Stage {
    async fn new() -> Result<Self> {
        let home = Home::new()?;
        ["libhotplate_echo.so", "examples/libshout.so"]
            .into_iter()
            .try_for_each(|library| home.install(library))?;
        Self::start(home).await
    }

    async fn start(home: Home) -> Result<Self> {
        let (host, started) = (
            Running::start(home.hotplate(&["serve"])?.env("HOTPLATE_PLUGINS__TASKS__MAX_OUTPUT", "1 GiB"))?,
            Instant::now(),
        );
        // Not the client's own back-off, whose pauses would be measured too.
        while !home.socket().exists() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(250));
        }
        Ok(Self { client: Client::connect_within(home.socket(), PATIENCE).await?, host, home })
    }

    /// Starts them all at once, and returns their ids once they have completed.
    async fn run_tasks(&self, count: usize, runner: &str, prompt: &str) -> Result<Vec<String>> {
        let endings = ["taskCompleted", "taskAborted"].map(String::from).into();
        let mut endings =
            self.client.events(Subscribe { events: Some(endings), ..Subscribe::default() }).await?;
        let configuration = json!({ "runner": runner }).as_object().cloned();
        let task = StartNewTask {
            text: prompt.to_owned(),
            configuration,
            new_tab: Some(true),
            ..StartNewTask::default()
        };
        // A connection's task commands run one at a time.
        let start = async |_| {
            Client::connect(self.home.socket()).await?.call(&task).await.map(|started| started.task_id)
        };
        let ids = try_join_all((0..count).map(start)).await?;
        for _ in 0..count {
            ensure!(
                matches!(endings.next().await?, Received::Event(event) if event.name == "taskCompleted"),
                "a task failed"
            );
        }
        Ok(ids)
    }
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
    let before = stage.host.memory();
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
        ("added memory, MB", stage.host.memory() - before),
        ("another's round trip, µs", median(times)),
        ("idle processor time, ms/s", idle),
    ])
}

async fn output(megabytes: usize) -> Result<Figures> {
    let stage = Stage::new().await?;
    let script = format!(
        "yes 'one line of the output of a long build, as wide as they usually are' | head -c {megabytes}000000"
    );
    Ok(vec![
        ("the task, ms", milliseconds(stage.run_tasks(1, "shell", &script)).await?),
        ("memory afterwards, MB", stage.host.memory()),
    ])
}

async fn stored_tasks(count: usize) -> Result<Figures> {
    const AT_ONCE: usize = 100;
    let (mut stage, mut ids) = (Stage::new().await?, Vec::new());
    while ids.len() < count {
        let prompt =
            format!("Fix the login form for customer{}x, and add a test that shows the fault", ids.len());
        ids.extend(stage.run_tasks(AT_ONCE, "shout", &prompt).await?);
    }
    let memory = stage.host.memory();
    let (mut starts, mut listings, mut resumes) = (Vec::new(), Vec::new(), Vec::new());
    let seeking = |words: &str| FindTasks { query: Some(words.to_owned()), ..FindTasks::default() };
    let mut searches = [
        ("a word of the oldest, ms", seeking("customer0x"), 50),
        ("words of them all, ms", seeking("login test fault"), 50),
        ("the start of many words, ms", seeking("cus"), 50),
        ("a word of them all and one of none, ms", seeking("login logout"), 0),
        ("a status of none, ms", FindTasks { status: vec![TaskStatus::Failed], ..FindTasks::default() }, 0),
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
    figures.extend([("`ResumeTask`, ms", median(resumes)), ("memory after running them all, MB", memory)]);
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
    Ok(vec![("memory afterwards, MB", stage.host.memory())])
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

//! A host with a client, for the benchmarks that run tasks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hotplate_client::host::Subscribe;
use hotplate_client::task::StartNewTask;
use hotplate_client::{Client, EventStream, Received};
use serde_json::json;

use crate::home::Home;
use crate::load::PATIENCE;
use crate::processes::Running;

pub fn new_task(runner: &str, prompt: &str) -> StartNewTask {
    let configuration = json!({ "runner": runner }).as_object().cloned();
    StartNewTask { text: prompt.to_owned(), configuration, new_tab: Some(true), ..StartNewTask::default() }
}

/// The ends of turns, of any task.
pub struct Endings(EventStream);

impl Endings {
    pub async fn next_completed(&mut self) -> Result<()> {
        ensure!(
            matches!(self.0.next().await?, Received::Event(event) if event.name == "taskCompleted"),
            "a task failed"
        );
        Ok(())
    }
}

pub struct Stage {
    pub client: Client,
    pub host: Running,
    pub home: Home,
}

impl Stage {
    pub async fn new() -> Result<Self> {
        let home = Home::new()?;
        ["libhotplate_echo.so", "examples/libshout.so"]
            .into_iter()
            .try_for_each(|library| home.install(library))?;
        home.write("config/hotplate/config.toml", "plugins.tasks.max_output = '1 GiB'")?;
        Self::start(home).await
    }

    pub async fn start(home: Home) -> Result<Self> {
        let (host, started) = (Running::start(&mut home.hotplate(&["serve"])?)?, Instant::now());
        // Not the client's own back-off, whose pauses would be measured too.
        while !home.socket().exists() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(250));
        }
        Ok(Self { client: Client::connect_within(home.socket(), PATIENCE).await?, host, home })
    }

    pub async fn endings(&self) -> Result<Endings> {
        let events = Some(["taskCompleted", "taskAborted"].map(String::from).into());
        Ok(Endings(self.client.events(Subscribe { events, ..Subscribe::default() }).await?))
    }

    /// A further connection, which is sent no events.
    pub async fn deaf_client(&self) -> Result<Client> {
        let client = Client::connect(self.home.socket()).await?;
        client.call(&Subscribe { events: Some(Vec::new()), ..Subscribe::default() }).await?;
        Ok(client)
    }

    /// Starts them all at once, and returns their ids once they have completed.
    pub async fn run_tasks(&self, count: usize, runner: &str, prompt: &str) -> Result<Vec<String>> {
        let (mut endings, task) = (self.endings().await?, new_task(runner, prompt));
        let start = async |_| anyhow::Ok(self.deaf_client().await?.call(&task).await?.task_id);
        let ids = try_join_all((0..count).map(start)).await?;
        for _ in 0..count {
            endings.next_completed().await?;
        }
        Ok(ids)
    }
}

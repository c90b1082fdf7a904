//! Tasks that mostly wait, on one, two and three hosts; and how long a dead host's tasks take to reach another.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hotplate_client::Client;
use hotplate_client::fleet::GetFleet;
use hotplate_client::task::ListTasks;
use serde_json::json;

use crate::home::Home;
use crate::load::PATIENCE;
use crate::processes::Running;
use crate::samples::shown;

const CAPACITY: usize = 20;
const TASKS: usize = 360;
const SECONDS_EACH: usize = 1;

struct Member {
    client: Client,
    host: Running,
    home: Home,
}

struct Stage {
    members: Vec<Member>,
    url: String,
    _server: Running,
    _store: Home,
}

async fn until(mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
    let started = Instant::now();
    while !holds().await {
        ensure!(started.elapsed() < 2 * PATIENCE, "the fleet did not get there");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

impl Stage {
    async fn with(hosts: usize) -> Result<Self> {
        let (store, port) =
            (Home::new()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string());
        let server = Running::start(
            Command::new("nats-server")
                .args(["-js", "-a", "127.0.0.1", "-p", &port, "-sd"])
                .arg(store.path("")),
        )?;
        let mut stage = Self {
            members: Vec::new(),
            url: format!("nats://127.0.0.1:{port}"),
            _server: server,
            _store: store,
        };
        for _ in 0..hosts {
            stage.add_host().await?;
        }
        Ok(stage)
    }

    async fn add_host(&mut self) -> Result<()> {
        let home = Home::new()?;
        std::fs::create_dir_all(home.path("config/hotplate"))?;
        let table =
            format!("plugins.nats = {{ url = '{}', capacity = {CAPACITY}, grants = ['shell'] }}", self.url);
        std::fs::write(home.path("config/hotplate/config.toml"), table)?;
        let host = Running::start(&mut home.hotplate(&["serve"])?)?;
        let client = Client::connect_within(home.socket(), PATIENCE).await?;
        until(async || {
            client.call(&GetFleet {}).await.is_ok_and(|fleet| fleet.hosts.len() > self.members.len())
        })
        .await?;
        self.members.push(Member { client, host, home });
        Ok(())
    }

    fn run(&self, verb: &str) -> Result<()> {
        let output = self.members[0].home.hotplate(&["fleet", verb, "tasks.jsonl"])?.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    fn submit(&self, count: usize, seconds: usize) -> Result<()> {
        let line = |id| {
            json!({ "id": id, "text": format!("sleep {seconds}"), "configuration": { "runner": "shell" } })
                .to_string()
                + "\n"
        };
        std::fs::write(self.members[0].home.path("tasks.jsonl"), String::from_iter((0..count).map(line)))?;
        self.run("submit")
    }

    async fn until_full(&self, member: usize) -> Result<()> {
        let client = &self.members[member].client;
        until(async || {
            client.call(&ListTasks::default()).await.is_ok_and(|page| page.tasks.len() == CAPACITY)
        })
        .await
    }
}

pub async fn measure() -> Result<()> {
    println!("| Hosts | Seconds | Tasks/s | Of the most that their capacity allows |\n|---|---|---|---|");
    for hosts in 1..=3 {
        let (stage, started) = (Stage::with(hosts).await?, Instant::now());
        stage.submit(TASKS, SECONDS_EACH).and_then(|()| stage.run("wait"))?;
        let seconds = started.elapsed().as_secs_f64();
        let (rate, most) = (TASKS as f64 / seconds, (hosts * CAPACITY / SECONDS_EACH) as f64);
        println!("| {hosts} | {} | {} | {:.0}% |", shown(seconds), shown(rate), 100.0 * rate / most);
    }
    let mut stage = Stage::with(1).await?;
    stage.submit(CAPACITY, 600)?;
    stage.until_full(0).await?;
    stage.add_host().await?;
    stage.members[0].host.kill()?;
    let killed = Instant::now();
    stage.until_full(1).await?;
    println!(
        "\nA killed host's {CAPACITY} tasks had all started on another after {} s.\n",
        shown(killed.elapsed().as_secs_f64())
    );
    Ok(())
}

//! A checkpoint of a large directory, beside `git status` there.

use std::fs;
use std::process::Command;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use hotplate_client::Client;
use hotplate_client::checkpoint::DiffTask;
use hotplate_client::task::StartNewTask;
use serde_json::{Value, json};

use crate::home::Home;
use crate::samples::{median, rounds, shown, spread};
use crate::stage::Stage;

const FILES: usize = 50_000;

pub async fn measure() -> Result<()> {
    let home = Home::new()?;
    let project = home.path("project");
    for number in 0..FILES {
        let directory = project.join(format!("package{}/module{}", number / 1000, number / 20 % 50));
        fs::create_dir_all(&directory)?;
        fs::write(
            directory.join(format!("file{number}.txt")),
            format!("line of file {number}\n").repeat(50),
        )?;
    }
    let git = |args: &str| -> Result<f64> {
        let (mut git, started) = (Command::new("git"), Instant::now());
        git.args(["-c", "user.name=bench", "-c", "user.email=", "-c", "gc.auto=0"]).args(args.split(' '));
        ensure!(
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&project).output()?.status.success(),
            "git {args} failed"
        );
        Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    ["init", "add .", "commit -qm first", "status"].into_iter().try_for_each(|args| git(args).map(drop))?;

    let run = async |client: &Client, is_recorded: bool| -> Result<(f64, f64)> {
        let configuration = json!({ "runner": "shell", "workingDirectory": project, "enableCheckpoints": is_recorded, "checkpointTimeout": 600 });
        let edits = "for file in package[0-9]/module0/file*000.txt; do echo more >> $file; done";
        let (text, asked) = (format!("touch ../begun; {edits}"), SystemTime::now());
        let (task, started) = (
            StartNewTask {
                text,
                configuration: configuration.as_object().cloned(),
                ..StartNewTask::default()
            },
            Instant::now(),
        );
        let task_id = client.call(&task).await?.task_id;
        client.call_named::<Value>("WaitTask", &json!({ "taskId": task_id })).await?;
        let took = started.elapsed().as_secs_f64() * 1e3;
        if is_recorded {
            ensure!(
                client.call(&DiffTask { task_id, turn: None }).await?.diff.files.len() == 9,
                "the turn was not recorded"
            );
        }
        let waited = fs::metadata(home.path("begun"))?.modified()?.duration_since(asked).unwrap_or_default();
        Ok((waited.as_secs_f64() * 1e3, took))
    };
    let mut samples = Vec::new();
    for _ in 0..rounds()? {
        git("checkout -q .")?;
        // A new home has no checkpoint of it.
        let stage = Stage::start(Home::new()?).await?;
        let (first, _) = run(&stage.client, true).await?;
        // A turn has two.
        let later = (run(&stage.client, true).await?.1 - run(&stage.client, false).await?.1) / 2.0;
        samples.push([first, later, median((0..3).map(|_| git("status")).collect::<Result<_>>()?)]);
    }
    println!("| Checkpoint | ms | `git status`, ms | Median ratio | Range |\n|---|---|---|---|---|");
    for (at, which) in ["The first, until the turn begins", "A later one"].into_iter().enumerate() {
        let middle = |at: usize| shown(median(samples.iter().map(|sample| sample[at]).collect()));
        let ratio = spread(samples.iter().map(|sample| sample[at] / sample[2]).collect());
        println!("| {which} | {} | {} | {ratio} |", middle(at), middle(2));
    }
    println!();
    Ok(())
}

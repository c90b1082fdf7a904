//! A checkpoint of a large directory, beside `git status` there.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use hotplate_client::Client;
use hotplate_client::checkpoint::DiffTask;
use hotplate_client::task::StartNewTask;
use serde_json::{Value, json};

use crate::home::Home;
use crate::load::PATIENCE;
use crate::processes::Running;
use crate::samples::{median, rounds, shown, spread};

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

    let _host = Running::start(&mut home.hotplate(&["serve"])?)?;
    let client = Client::connect_within(home.socket(), PATIENCE).await?;
    let run = async |is_recorded: bool| -> Result<f64> {
        let configuration = json!({ "runner": "shell", "workingDirectory": project, "enableCheckpoints": is_recorded, "checkpointTimeout": 600 });
        let text = "for file in package[0-9]/module0/file*000.txt; do echo more >> $file; done".to_owned();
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
        Ok(took)
    };
    let (first, mut later, mut statuses) = (run(true).await?, Vec::new(), Vec::new());
    for _ in 0..rounds()? {
        // A turn has two.
        later.push((run(true).await? - run(false).await?) / 2.0);
        statuses.push(git("status")?);
    }
    let ratios = spread(later.iter().zip(&statuses).map(|(ours, theirs)| ours / theirs).collect());
    println!(
        "| First turn, ms | A later checkpoint, ms | `git status`, ms | Median ratio | Range |\n|---|---|---|---|---|"
    );
    println!("| {} | {} | {} | {ratios} |\n", shown(first), shown(median(later)), shown(median(statuses)));
    Ok(())
}

//! What scripts cost a host that does not use them, and what one that prints a lot leaves behind.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::home::Home;
use crate::samples::{median, rounds, shown, spread};
use crate::stage::Stage;
use crate::tasks::run_without_a_host;

const SCRIPTS: usize = 50;
const PRINTERS: [(&str, &str); 2] = [
    (
        "py",
        "from hotplate import command\n@command\ndef shout(lines: int) -> None:\n    for line in range(lines): print(f'{line:>99}')",
    ),
    (
        "mjs",
        "import { command } from 'hotplate';\ncommand('Shout', ({ lines }) => { while (lines--) console.log(`${lines}`.padStart(99)); });",
    ),
];

/// Half are Python and half JavaScript, and every fifth has a folder.
fn home_with(scripts: usize) -> Result<Home> {
    let home = Home::new()?;
    for number in 0..scripts {
        let (extension, source) = match number % 2 {
            0 => (
                "py",
                format!(
                    "from hotplate import command\n@command\ndef job{number}(name: str) -> str: return name"
                ),
            ),
            _ => (
                "mjs",
                format!(
                    "import {{ command }} from 'hotplate';\ncommand('Job{number}', ({{ name }}) => name);"
                ),
            ),
        };
        let folder = if number % 5 == 0 { format!("job{number}/") } else { String::new() };
        home.write(&format!("hotplate/plugins/{folder}job{number}.plugin.{extension}"), &source)?;
    }
    Ok(home)
}

/// To its first answer in milliseconds, and a second later in megabytes.
async fn start_and_memory(home: Home, scripts: usize) -> Result<(Home, f64, f64)> {
    let started = Instant::now();
    let Stage { client, host, home } = Stage::start(home).await?;
    let plugins: Vec<Value> = client.call_named("ListPlugins", &json!({})).await?;
    let start = started.elapsed().as_secs_f64() * 1e3;
    let loaded = plugins.iter().filter(|it| it["error"].is_null() && it["source"] != "built-in");
    ensure!(loaded.count() == scripts, "not every script has loaded");
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok((home, start, host.private_memory()))
}

async fn unused() -> Result<()> {
    let (home, first_start, _) = start_and_memory(home_with(SCRIPTS)?, SCRIPTS).await?;
    let (mut homes, mut samples) = (vec![(home_with(0)?, 0), (home, SCRIPTS)], Vec::new());
    for _ in 0..rounds()? {
        let mut round = Vec::new();
        for (home, scripts) in std::mem::take(&mut homes) {
            let run = run_without_a_host(&home)?;
            let (home, start, memory) = start_and_memory(home, scripts).await?;
            homes.push((home, scripts));
            round.push([run, start, memory]);
        }
        samples.push(round);
    }
    println!("| Cost | No scripts | {SCRIPTS} unused | Median ratio | Range |\n|---|---|---|---|---|");
    let measures = ["`hotplate run` with no host, ms", "A host's start, ms", "Its private memory, MB"];
    for (at, measure) in measures.into_iter().enumerate() {
        let middle = |side: usize| shown(median(samples.iter().map(|round| round[side][at]).collect()));
        let ratio = spread(samples.iter().map(|round| round[1][at] / round[0][at]).collect());
        println!("| {measure} | {} | {} | {ratio} |", middle(0), middle(1));
    }
    println!("\nThe very first start, which runs each of them, took {} ms.\n", shown(first_start));
    Ok(())
}

async fn printing((extension, source): (&str, &str)) -> Result<()> {
    let home = Home::new()?;
    home.write(&format!("hotplate/plugins/shout.plugin.{extension}"), source)?;
    let (stage, mut memory) = (Stage::start(home).await?, Vec::new());
    for lines in [0, 1_000_000] {
        stage.client.call_named::<()>("Shout", &json!({ "lines": lines })).await?;
        tokio::time::sleep(Duration::from_secs(6)).await;
        memory.push(shown(stage.host.private_memory()));
    }
    println!(
        "Six seconds after a .{extension} script printed 100 MB, private memory had gone from {} MB.\n",
        memory.join(" to ")
    );
    Ok(())
}

pub async fn measure() -> Result<()> {
    unused().await?;
    for printer in PRINTERS {
        printing(printer).await?;
    }
    Ok(())
}

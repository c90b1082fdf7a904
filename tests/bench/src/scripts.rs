//! A script beside the same function under FastMCP, and from saving it to its new answer.

use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hotplate_client::Client;
use serde_json::json;

use crate::edit::wait_for_greeting;
use crate::home::Home;
use crate::load::{IN_FLIGHT, Line, PATIENCE, text};
use crate::mcp::{FUNCTION, PYTHON, fastmcp, rates};
use crate::peers::frame;
use crate::processes::Running;
use crate::samples::{median, rounds, shown, spread};

const EDITS: usize = 3;

struct Script {
    label: &'static str,
    file: &'static str,
    source: String,
    /// The interpreter, and its flag for a program on the command line.
    bare: [&'static str; 2],
    /// What FastMCP is given.
    function: String,
}

fn scripts() -> [Script; 3] {
    let python = |label, function: String| Script {
        label,
        file: "greet.plugin.py",
        source: format!("from hotplate import command\n@command\n{function}"),
        bare: [PYTHON, "-c"],
        function,
    };
    let javascript = Script {
        file: "greet.plugin.mjs",
        source: "import { command } from 'hotplate';\ncommand('Greet', ({ name }) => `Hello, ${name}!`);"
            .into(),
        bare: ["node", "-e"],
        ..python("JavaScript", format!("async {FUNCTION}"))
    };
    [python("Python", FUNCTION.into()), python("Python, async", format!("async {FUNCTION}")), javascript]
}

fn milliseconds_since(moment: Instant) -> f64 {
    moment.elapsed().as_secs_f64() * 1e3
}

/// The bare interpreter's start, from a save to its answer, and the two rates.
async fn hotplate(Script { file, source, bare: [interpreter, flag], .. }: &Script) -> Result<[f64; 4]> {
    let home = Home::new()?;
    let _host =
        Running::start(home.hotplate(&["serve"])?.env("HOTPLATE_PLUGINS__GREET__INTERPRETER", interpreter))?;
    let client = Client::connect_within(home.socket(), PATIENCE).await?;
    let (mut starts, mut saves) = (Vec::new(), Vec::new());
    for edit in 0..=EDITS {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let started = Instant::now();
        ensure!(Command::new(interpreter).args([flag, ""]).status()?.success(), "{interpreter} failed");
        starts.push(milliseconds_since(started));
        let (word, saved) = (format!("Hello {edit}"), Instant::now());
        std::fs::write(home.path("hotplate/plugins").join(file), source.replace("Hello", &word))?;
        wait_for_greeting(&client, &word).await?;
        saves.push(milliseconds_since(saved));
    }
    let (line, call) = (
        Line::greeted(UnixStream::connect(home.socket())?, &(Vec::new(), "Ack"))?,
        json!({ "name": text() }),
    );
    let request = frame("Greet", call);
    let [single, many] = rates(line, |_| request.clone())?;
    // The first save is no reload.
    Ok([median(starts.split_off(1)), median(saves.split_off(1)), single, many])
}

pub async fn measure() -> Result<()> {
    let (mut saving, mut calling) = (Vec::new(), Vec::new());
    for script in scripts() {
        let mut samples = Vec::new();
        for _ in 0..rounds()? {
            let ([bare, save, single, many], [their_single, their_many]) =
                (hotplate(&script).await?, fastmcp(&script.function)?);
            samples.push([bare, save, bare * 3.0 + 150.0, single, their_single, many, their_many]);
        }
        let middle = |at: usize| shown(median(samples.iter().map(|sample| sample[at]).collect()));
        let ratio = |at: usize| spread(samples.iter().map(|sample| sample[at] / sample[at + 1]).collect());
        saving.push(format!(
            "| {} | {} | {} | {} | {} |",
            script.label,
            middle(0),
            middle(1),
            middle(2),
            ratio(1)
        ));
        for (in_flight, at) in [(1, 3), (IN_FLIGHT, 5)] {
            calling.push(format!(
                "| {} | {in_flight} | {} | {} | {} |",
                script.label,
                middle(at),
                middle(at + 1),
                ratio(at)
            ));
        }
    }
    println!(
        "| Script | Bare start, ms | Save to answer, ms | Goal, ms | Median ratio to the goal | Range |"
    );
    println!("|---|---|---|---|---|---|\n{}\n", saving.join("\n"));
    println!("| Script | In flight | Calls/s | FastMCP | Median ratio | Range |");
    println!("|---|---|---|---|---|---|\n{}\n", calling.join("\n"));
    Ok(())
}

//! A script beside the same function under FastMCP, and from saving it to its new answer.

use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hotplate_client::Client;
use serde_json::json;

use crate::edit::wait_for_greeting;
use crate::home::Home;
use crate::load::{Line, PATIENCE, text};
use crate::mcp::{FUNCTION, PYTHON, fastmcp, over_socket, rates};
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
    println!(
        "| Script | One call, µs | To a Rust worker's | Range | Calls/s | FastMCP's call, µs | Its calls/s | Save to answer, ms | Bare start, ms |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for script in scripts() {
        let (mut samples, mut ratios) = (Vec::new(), Vec::new());
        for _ in 0..rounds()? {
            let ([bare, save, single, many], [their_single, their_many], [rust_single, _]) =
                (hotplate(&script).await?, fastmcp(&script.function)?, over_socket()?);
            samples.push([1e6 / single, many, 1e6 / their_single, their_many, save, bare]);
            ratios.push(rust_single / single);
        }
        let middle = |at: usize| shown(median(samples.iter().map(|sample| sample[at]).collect()));
        let rest = Vec::from_iter((1..6).map(middle)).join(" | ");
        println!("| {} | {} | {} | {rest} |", script.label, middle(0), spread(ratios));
    }
    println!();
    Ok(())
}

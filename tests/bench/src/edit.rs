//! From saving the scaffold's source to its new answer, under `hotplate dev`.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use hotplate_client::Client;
use serde_json::json;

use crate::home::Home;
use crate::processes::Running;
use crate::samples::{median, shown};

const EDITS: usize = 20;
const BETWEEN_CALLS: Duration = Duration::from_millis(2);
/// Enough for a cold build.
const PATIENCE: Duration = Duration::from_secs(600);

pub async fn wait_for_greeting(client: &Client, word: &str) -> Result<()> {
    let (started, wanted) = (Instant::now(), format!("{word}, Ada!"));
    while client.call_named::<String>("Greet", &json!({ "name": "Ada" })).await.ok().as_ref() != Some(&wanted)
    {
        ensure!(started.elapsed() < PATIENCE, "`{wanted}` never came");
        tokio::time::sleep(BETWEEN_CALLS).await;
    }
    Ok(())
}

pub async fn measure() -> Result<()> {
    let home = Home::new()?;
    ensure!(home.hotplate(&["plugin", "new", "greet"])?.output()?.status.success(), "there is no scaffold");
    let _dev =
        Running::start(home.hotplate(&["dev", "greet"])?.env("CARGO_TARGET_DIR", home.path("target")))?;
    let client = Client::connect_within(home.socket(), PATIENCE).await?;
    wait_for_greeting(&client, "Hello").await?;

    let (path, library) =
        (home.path("greet/src/lib.rs"), format!("target/debug/libgreet{}", std::env::consts::DLL_SUFFIX));
    let source = std::fs::read_to_string(&path)?;
    let (mut whole, mut after_linking) = (Vec::new(), Vec::new());
    for edit in 0..EDITS {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let (word, saved) = (format!("Hello {edit}"), Instant::now());
        std::fs::write(&path, source.replace("Hello", &word))?;
        wait_for_greeting(&client, &word).await?;
        whole.push(saved.elapsed());
        after_linking.push(SystemTime::now().duration_since(home.path(&library).metadata()?.modified()?)?);
    }
    println!("| To the new answer, from | Median, ms | Worst, ms |\n|---|---|---|");
    for (moment, times) in [("Saving the source", whole), ("The linker's last write", after_linking)] {
        let times = || times.iter().map(|time| time.as_secs_f64() * 1e3);
        println!(
            "| {moment} | {} | {} |",
            shown(median(times().collect())),
            shown(times().fold(0.0, f64::max))
        );
    }
    Ok(())
}

//! Hotplate's benchmarks. tests/bench/run builds and starts them, and docs/performance.md has the figures.

mod checkpoints;
mod compare;
mod edit;
mod fleet;
mod home;
mod installed;
mod load;
mod mcp;
mod peers;
mod processes;
mod samples;
mod scale;
mod scripts;
mod speed;
mod stage;
mod tasks;
mod workflows;

use anyhow::{Result, bail};

const PARTS: [&str; 10] =
    ["speed", "installed", "tasks", "scale", "checkpoints", "edit", "scripts", "mcp", "fleet", "workflows"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut parts: Vec<String> = std::env::args().skip(1).collect();
    if let [role, socket] = &parts[..]
        && role == peers::FLOOR_ROLE
    {
        return peers::serve_floor(socket.as_ref());
    }
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }
    for part in parts {
        match &*part {
            "speed" => speed::measure()?,
            "installed" => installed::measure().await?,
            "tasks" => tasks::measure().await?,
            "scale" => scale::measure().await?,
            "checkpoints" => checkpoints::measure().await?,
            "edit" => edit::measure().await?,
            "scripts" => scripts::measure().await?,
            "mcp" => mcp::measure().await?,
            "fleet" => fleet::measure().await?,
            "workflows" => workflows::measure().await?,
            "compare" => compare::measure().await?,
            _ => bail!("there is no benchmark `{part}`; choose from {}, compare", PARTS.join(", ")),
        }
    }
    Ok(())
}

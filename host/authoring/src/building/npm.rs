//! Running Node's tools. Their messages go to the user as they are.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// Installs what a lock file lists, and runs none of it.
pub async fn install(directory: &Path, purpose: &str) -> Result<()> {
    run(directory, "npm", &["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"], purpose).await
}

/// `None` if the program does not run.
pub async fn version_of(program: &str) -> Option<String> {
    let mut command = Command::new(program);
    let output =
        command.arg("--version").env_remove(hotplate_client::access::TOKEN_VARIABLE).output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// `purpose` is as in "building the console".
pub async fn run(directory: &Path, program: &str, args: &[&str], purpose: &str) -> Result<()> {
    let mut command = Command::new(program);
    command.args(args).current_dir(directory).env_remove(hotplate_client::access::TOKEN_VARIABLE);
    let status = command.stdout(std::io::stderr()).kill_on_drop(true).status().await;
    let status =
        status.with_context(|| format!("cannot run `{program}`; {purpose} needs Node 20 or later"))?;
    ensure!(status.success(), "{purpose} failed, in `{program} {}`", args.join(" "));
    Ok(())
}

//! A hook that denies some calls and rewrites others.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, Ruling};

async fn check(context: Context, attempt: Attempt) -> Result<Ruling> {
    if context.directory_of(&attempt).await?.iter().any(|folder| folder == "frozen") {
        return Ok(Ruling::Deny("this directory is frozen".into()));
    }
    Ok(match &*attempt.command {
        "Hello" => Ruling::Rewrite(Attempt::new("Echo", attempt.data)),
        _ => Ruling::Allow,
    })
}

hotplate_sdk::export!(|plugin| plugin.hook(check));

#[test]
fn no_task_starts_below_a_frozen_directory() -> Result<()> {
    let plugins = [PLUGIN, hotplate_tasks::PLUGIN, hotplate_process::PLUGIN];
    let host =
        hotplate_testing::Host::configured("hooks = [{ plugin = 'gatekeeper', commands = ['*'] }]", plugins)?;
    std::fs::create_dir_all(host.workspace().join("frozen/src"))?;
    let task = |directory| json!({ "text": "true", "configuration": { "runner": "shell", "workingDirectory": directory } });
    assert_eq!(host.call("StartNewTask", task("frozen/src")).unwrap_err().code(), ErrorCode::Forbidden);
    host.call("StartNewTask", task("."))?;
    host.event("taskCompleted");
    Ok(())
}

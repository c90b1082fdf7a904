//! Running the setup scripts that the user's configuration names for a repository.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Decoder, Output, Process};
use hotplate_standard::worktree::{SetupOutput, Worktree};

use crate::settings::{Settings, Setup};

/// Of its output, for an error: a caller without a request id gets no progress.
const LAST_WORDS: usize = 2000;

pub async fn run(context: &Context, worktree: &Worktree) -> Result<()> {
    let inside = context.enter(&worktree.path).await?;
    for setup in context.state::<Settings>()?.setups_for(worktree.repository.as_ref()) {
        let mut said = String::new();
        let (code, problem) =
            match tokio::time::timeout(setup.timeout, run_one(&inside, setup, worktree, &mut said)).await {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => (ErrorCode::Failed, error.to_string()),
                Err(_) => {
                    let allowed = humantime::format_duration(setup.timeout);
                    (
                        ErrorCode::Timeout,
                        format!("it did not finish in {allowed} (`timeout` in plugins.worktrees.setup)"),
                    )
                }
            };
        let said = if said.trim().is_empty() {
            said
        } else {
            format!("; its output ended with:\n{}", said.trim_end())
        };
        let name = &worktree.name;
        return Err(Error::new(
            code,
            format_args!("the setup of the worktree `{name}` failed: {problem}{said}"),
        ));
    }
    Ok(())
}

async fn run_one(context: &Context, setup: &Setup, worktree: &Worktree, said: &mut String) -> Result<()> {
    let program = setup.command.first().map_or("", String::as_str);
    let process = Process::new(hotplate_protocol::from_home(program.as_ref()).to_string_lossy())
        .args(setup.command.iter().skip(1))
        .inherit_basic_envs()
        .inherit_envs(&setup.pass_env)
        .envs([("MAIN_CHECKOUT", &worktree.repository)])
        .envs(setup.env.iter().map(|(name, value)| (name, value.expose())))
        .merged_output();
    let (mut child, mut decoder) = (context.spawn(process).await, Decoder::default());
    loop {
        match child.next().await? {
            Output::Stdout(bytes) => {
                let output = decoder.decode(&bytes);
                said.push_str(&output);
                said.drain(..said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS)));
                context.progress(&SetupOutput { output }).await?;
            }
            Output::Exit(exit) if exit.success() => return Ok(()),
            Output::Exit(exit) => return Err(Error::failed(format_args!("`{program}` {exit}"))),
            _ => {}
        }
    }
}

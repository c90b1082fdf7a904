//! Runners that are plain programs: `shell`, and any command line named in the configuration.

#![forbid(unsafe_code)]

mod settings;
mod tail;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hotplate_runner::{Outcome, Turn, Update, runner};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Child, Decoder, Exit, Output};
use settings::{CommandLine, Settings};
use tail::Tail;

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

fn setup(mut plugin: Plugin) -> Result<Plugin> {
    for (name, line) in plugin.config::<Settings>()?.into_command_lines()? {
        let line = Arc::new(line);
        let command = runner(&name).about(format!("Runs {}.", line.program()));
        let command = line
            .grant()
            .into_iter()
            .fold(command, |command, grant| command.grant(grant).audited(&["taskId"]));
        plugin = plugin.command(command, move |context, turn| run(context, line.clone(), turn));
    }
    Ok(plugin)
}

async fn run(context: Context, line: Arc<CommandLine>, mut turn: Turn) -> Result<Outcome> {
    if line.slash_commands {
        turn.prompt = hotplate_runner::brief(&context).await?.prompt;
    }
    if !turn.images.is_empty() {
        let notice = "A command line takes no pictures, so it got only the text.";
        context.progress(&Update::Notice(notice.to_owned())).await?;
    }
    // A process whose plugin has crashed may still be cleaning up, and must not overlap the next.
    let process = line.process(&turn.prompt)?.at_most(1, &turn.task_id).ask_for_hosts();
    let stop = hotplate_runner::stop_signal(&context).await;
    let (mut child, mut answer) = (context.spawn(process).await, Tail::default());
    let input = child.input();
    let feed = async {
        // A program may exit without reading its input; its status says whether that was a failure.
        if line.reads_stdin() && input.write(turn.prompt.as_bytes()).await.is_ok() {
            let _ = input.close().await;
        }
        std::future::pending().await
    };
    let exit = tokio::select! {
        exit = relay(&context, &mut child, &turn.prompt, &mut answer) => Some(exit?),
        () = stop => None,
        never = feed => never,
    };
    let failure = match exit {
        Some(exit) if exit.success() => return Ok(Outcome::new(answer.finish())),
        Some(exit) => Error::failed(format_args!("the command {exit}")),
        None => {
            child.end().await;
            Error::new(ErrorCode::Cancelled, "the command was stopped")
        }
    };
    context.progress(&Update::PartialAnswer(answer.finish())).await?;
    Err(failure)
}

/// Reports a child's output until it exits. The answer is the end of its standard output.
async fn relay(context: &Context, child: &mut Child, prompt: &str, answer: &mut Tail) -> Result<Exit> {
    let (mut stdout, mut stderr) = (Decoder::default(), Decoder::default());
    loop {
        let (from_stdout, from_stderr, exit) = match child.next().await? {
            Output::Stdout(bytes) => (stdout.decode(&bytes), String::new(), None),
            Output::Stderr(bytes) => (String::new(), stderr.decode(&bytes), None),
            Output::Exit(exit) => (stdout.finish(), stderr.finish(), Some(exit)),
            Output::Started => {
                // Even a silent program has begun the turn, which `tasks` must then never run again.
                context.progress(&Update::Running(vec![format!("{prompt:.1000}")])).await?;
                continue;
            }
            Output::Refused(explanation) => {
                context.progress(&Update::Notice(explanation)).await?;
                continue;
            }
            Output::WantsHost(host) => {
                hotplate_runner::ask_for_host(context, child, host);
                continue;
            }
            _ => continue,
        };
        answer.push(&from_stdout);
        let text = from_stdout + &from_stderr;
        if !text.is_empty() {
            context.progress(&Update::Output(text)).await?;
        }
        if let Some(exit) = exit {
            return Ok(exit);
        }
    }
}

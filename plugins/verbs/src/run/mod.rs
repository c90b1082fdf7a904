//! `run` and `resume`: start a turn, follow it, and exit with its outcome.

mod choices;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use choices::{add_key, configuration};
use hotplate_client::Client;
use hotplate_client::host::{CLIENT_CONNECTED, GetStatus, Subscribe};
use hotplate_standard::task::{CancelTask, GetMessages, GetTask, ResumeTask, StartNewTask, Task, TaskStatus};
use hotplate_subcommand::{Global, Interrupts, Purpose, Session, output, paths};

use crate::args::{OutputFormat, Resume, Run, Turn};
use crate::follow::{Follower, usage};
use crate::worktree::call_showing_setup;

/// How long a cancel gets to be confirmed, and the last output to be written.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// The exit code of a turn that ended at a cap.
const CAPPED: u8 = 3;

enum Opening {
    Start(StartNewTask, Option<PathBuf>),
    Resume(ResumeTask),
}

pub async fn start<S: Session>(global: &Global, run: Run) -> Result<ExitCode> {
    let text = match given_prompt(&run.turn)? {
        Some(text) => text,
        None if std::io::stdin().is_terminal() => {
            bail!("there is no prompt; give it as TEXT, with --prompt-file, or on standard input")
        }
        None => read_prompt(Path::new("-"))?,
    };
    let mut configuration = configuration(&run.turn)?;
    configuration
        .extend(run.worktree.map(|name| ("worktree".to_owned(), name.map_or(true.into(), Into::into))));
    let task = StartNewTask { text, configuration: Some(configuration), ..StartNewTask::default() };
    attend::<S>(global, &run.turn, Opening::Start(task, run.workspace)).await
}

pub async fn resume<S: Session>(global: &Global, resume: Resume) -> Result<ExitCode> {
    let text = given_prompt(&resume.turn)?;
    if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
        bail!("the prompt is empty");
    }
    let task = ResumeTask {
        task_id: Some(resume.id.task),
        text,
        configuration: Some(configuration(&resume.turn)?),
        run_queued: false,
    };
    attend::<S>(global, &resume.turn, Opening::Resume(task)).await
}

fn given_prompt(turn: &Turn) -> Result<Option<String>> {
    turn.prompt_file.as_deref().map(read_prompt).or(turn.text.clone().map(Ok)).transpose()
}

/// A file's text without the marks that editors on Windows add, which a shell would take for part of a command.
fn read_prompt(path: &Path) -> Result<String> {
    let text =
        if path == "-" { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(path) };
    let text = text.with_context(|| format!("cannot read the prompt from {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

async fn attend<S: Session>(global: &Global, turn: &Turn, opening: Opening) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let session = tokio::select! {
        session = S::open(global, Purpose::RunWork) => session?,
        code = interrupts.next() => return Ok(code),
    };
    let outcome = attend_in(&session, global, turn, opening, &mut interrupts).await;
    session.close().await;
    outcome
}

async fn attend_in<S: Session>(
    session: &S,
    global: &Global,
    turn: &Turn,
    opening: Opening,
    interrupts: &mut Interrupts,
) -> Result<ExitCode> {
    if turn.wait_for_client {
        tokio::select! {
            arrived = wait_for_client(session.client()) => arrived?,
            code = interrupts.next() => return Ok(code),
        }
    }
    let format = match turn.output_format.or(global.json.then_some(OutputFormat::Json)) {
        None | Some(OutputFormat::Text) if turn.choices.output_schema.is_some() => OutputFormat::Result,
        chosen => chosen.unwrap_or(OutputFormat::Text),
    };
    // An interrupted opening is given time too: the task may exist, and only its reply names it.
    let mut interrupted = None;
    let (mut follower, must_look) = {
        let mut opening = std::pin::pin!(open_turn(session, global, opening, format, turn.yes));
        tokio::select! {
            opened = &mut opening => opened?,
            code = interrupts.next() => match tokio::time::timeout(CANCEL_TIMEOUT, opening).await {
                Ok(Ok(opened)) => {
                    interrupted = Some(code);
                    opened
                }
                _ => return Ok(code),
            },
        }
    };
    let (client, id) = (follower.client.clone(), follower.id.clone());
    let cancel = async || client.call(&CancelTask { task_id: Some(id.clone()) }).await;
    let mut following = Box::pin(follower.until_rest::<S>(global, must_look));
    let interruption = async { if let Some(code) = interrupted { code } else { interrupts.next().await } };
    let (task, interrupted) = tokio::select! {
        biased;
        code = interruption => {
            let cancelled = tokio::time::timeout(CANCEL_TIMEOUT, async { tokio::join!(cancel(), &mut following).1 });
            (cancelled.await.context("the task did not stop in time").flatten(), Some(code))
        }
        task = &mut following => (task, None),
    };
    drop(following);
    let task = match task {
        Ok(task) => task,
        Err(error) => {
            // Nobody is left to see it, as when its output was piped to `head`.
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, cancel()).await;
            say_how_to_resume(global, &id);
            return interrupted.ok_or(error);
        }
    };
    let succeeded = report(global, &task, follower.remedy());
    let failure = if task.cap.is_some() { CAPPED.into() } else { ExitCode::FAILURE };
    Ok(if succeeded { ExitCode::SUCCESS } else { interrupted.unwrap_or(failure) })
}

/// Returns whether the task did what it was asked to.
fn report(global: &Global, task: &Task, remedy: Option<&str>) -> bool {
    let id = &task.task_id;
    match task {
        Task { status: TaskStatus::Completed, .. } if let Some(remedy) = remedy => {
            output::note(format_args!("task {id} ended without what it asked for; {remedy}"));
            say_how_to_resume(global, id);
        }
        Task { status: TaskStatus::Completed, token_usage, .. } => {
            output::note(format_args!(
                "task {id} completed{}",
                usage(token_usage).map(|usage| format!(" ({usage})")).unwrap_or_default()
            ));
            return true;
        }
        Task { status: TaskStatus::Failed, error, cap, .. } => {
            output::note(format_args!("task {id} failed: {}", error.as_deref().unwrap_or_default()));
            cap.iter().for_each(|_| say_how_to_resume(global, id));
        }
        Task { status, .. } => {
            output::note(format_args!("task {id} was {status}"));
            say_how_to_resume(global, id);
        }
    }
    false
}

/// Also returns whether the task was left as it was.
async fn open_turn(
    session: &impl Session,
    global: &Global,
    opening: Opening,
    format: OutputFormat,
    yes: bool,
) -> Result<(Follower, bool)> {
    match opening {
        Opening::Start(mut task, directory) => {
            let client = session.client().clone();
            let host = client.call(&GetStatus {}).await?;
            add_key(&client, global, &host, None, task.configuration.get_or_insert_default()).await;
            let id =
                call_showing_setup(&paths::working_in(&client, directory.as_deref())?, &task).await?.task_id;
            if task.configuration.is_some_and(|configuration| configuration.contains_key("worktree")) {
                let directory = client.call(&GetTask { task_id: Some(id.clone()) }).await?.directory;
                output::note(format_args!(
                    "working in {directory}; `hotplate worktree` compares and applies it"
                ));
            }
            Ok((Follower::new(client, id, host, None, format, yes), false))
        }
        Opening::Resume(mut resume) => {
            let task = session.client().call(&GetTask { task_id: resume.task_id.clone() }).await?;
            let client = host_of(session, &task).await?;
            let id = task.task_id.clone();
            let host = client.call(&GetStatus {}).await?;
            add_key(&client, global, &host, Some(&id), resume.configuration.get_or_insert_default()).await;
            let last = client
                .call(&GetMessages { task_id: Some(id.clone()), limit: Some(1), reverse: true, cursor: None })
                .await?;
            client.call(&resume).await?;
            if yes && task.status.is_active() && task.sandbox.is_off() {
                output::note("the turn that is running began with no sandbox, and cannot be given one");
            }
            if resume.text.is_none() && !task.status.is_active() {
                output::note("no TEXT was given, so the task is reopened and nothing runs");
            }
            // A message that is still being streamed is printed from its start.
            let is_streaming = |partial| task.status.is_active() && partial == Some(true);
            let last_ts =
                last.messages.first().map(|last| last.ts.saturating_sub(is_streaming(last.partial).into()));
            Ok((Follower::new(client, id, host, last_ts, format, yes), resume.text.is_none()))
        }
    }
}

/// Any host would pass a message on, but it must not run on one that lacks this command's settings.
async fn host_of(session: &impl Session, task: &Task) -> Result<Client> {
    let is_local = session.client().endpoint().socket().is_some();
    match task.host.as_deref().and_then(|address| address.strip_prefix("unix://")).filter(|_| is_local) {
        Some(socket) => {
            session.other_host(socket.as_ref()).await.context("the task is running on another host")
        }
        None => Ok(session.client().clone()),
    }
}

async fn wait_for_client(client: &Client) -> Result<()> {
    let mut arrivals = client
        .events(Subscribe { events: Some(vec![CLIENT_CONNECTED.to_owned()]), ..Subscribe::default() })
        .await?;
    output::note(format_args!("waiting for a client to connect to {}", client.endpoint()));
    // Over the network this process is known only by its two connections.
    let own = if client.endpoint().socket().is_some() { 0 } else { 2 };
    loop {
        let clients = client.call(&GetStatus {}).await?.clients;
        ensure!(!clients.is_empty(), "--wait-for-client needs a token with the grant `admin`");
        if clients.iter().filter(|other| other.pid != Some(std::process::id())).count() > own {
            return Ok(());
        }
        tokio::select! {
            arrival = arrivals.next() => drop(arrival?),
            () = client.closed() => {}
        }
    }
}

/// Gives a command that can be pasted into a shell, with the flags that lead to the same store.
fn say_how_to_resume(global: &Global, id: &str) {
    let mut command = "hotplate".to_owned();
    command.extend(
        global.connect.iter().map(|url| format!(" --connect {}", shlex::try_quote(url).unwrap_or_default())),
    );
    for (flag, path) in global.given_paths() {
        if let Ok(path) = paths::directory(Some(path)) {
            command += &format!(" {flag} {}", shlex::try_quote(&path).unwrap_or_default());
        }
    }
    output::note(format_args!("to continue it: {command} resume {id} TEXT"));
}

//! `dev`: build on every save, and keep the result loaded in a host.

mod edits;
mod trials;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use edits::Edits;
use hotplate_client::Client;
use hotplate_core::ScriptSaves;
use hotplate_subcommand::{Interrupts, output};
use tokio::process::Child;
use tokio::sync::mpsc;
use trials::Trials;

use crate::building::cargo::{Library, Project};

/// `host` gives a client, and the host's process if it was started for this. That stops when its input is closed.
pub async fn dev(
    paths: &[PathBuf],
    polling: Option<Duration>,
    host: impl Future<Output = Result<(Client, Option<Child>)>>,
) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let (mut projects, mut scripts) = (Vec::new(), Vec::new());
    for path in paths {
        if path.exists() && hotplate_core::is_script(path) && !path.join("Cargo.toml").exists() {
            // A file's own name says what it is, even if it is a symlink.
            scripts.push(if path.is_dir() { path.canonicalize()? } else { std::path::absolute(path)? });
        } else {
            projects.push(Project::open(path, &[]).await?);
        }
    }
    let polling = polling.or_else(|| paths.iter().find_map(|path| hotplate_core::poll_interval_for(path)));
    let (client, mut own_host) = host.await?;
    // Waiting for a child would close its input, which is the host's signal to stop.
    let lifeline = own_host.as_mut().and_then(|host| host.stdin.take());
    let (built, libraries) = mpsc::unbounded_channel();
    let outcome = tokio::select! {
        code = interrupts.next() => Ok(code),
        outcome = offer_on_every_save(&scripts, polling, built.clone()), if !scripts.is_empty() => outcome.map(|()| ExitCode::SUCCESS),
        outcome = build_on_every_save(&mut projects, polling, built) => outcome.map(|()| ExitCode::SUCCESS),
        outcome = keep_loaded(client, libraries, own_host.as_mut()) => outcome.map(|()| ExitCode::SUCCESS),
    };
    drop(lifeline);
    if let Some(mut host) = own_host {
        host.wait().await?;
    }
    outcome
}

async fn offer_on_every_save(
    scripts: &[PathBuf],
    polling: Option<Duration>,
    saved: mpsc::UnboundedSender<Library>,
) -> Result<()> {
    let mut saves = ScriptSaves::of(scripts, polling);
    loop {
        for script in saves.next().await {
            saved.send(Library { manifest: script.clone(), path: script, fresh: false })?;
        }
    }
}

async fn build_on_every_save(
    projects: &mut [Project],
    polling: Option<Duration>,
    built: mpsc::UnboundedSender<Library>,
) -> Result<()> {
    let mut edits = Edits::new(polling)?;
    // The first build may take a while, and should show that it is at work.
    let mut quiet = None;
    loop {
        for project in &*projects {
            edits.watch_directory(&project.workspace_root)?;
            project.sources().iter().try_for_each(|directory| edits.watch_crate(directory))?;
        }
        let mut has_failed = false;
        for project in &mut *projects {
            if let Err(error) = project.follow_manifests().await {
                output::note(format_args!("{error:#}"));
                continue;
            }
            let build = project.build(|cargo| _ = cargo.args(quiet)).await?;
            if !build.succeeded {
                has_failed = true;
                output::note("the build failed, so what is serving stays as it is");
            }
            let inputs: Vec<PathBuf> = build.libraries.iter().map(|library| library.path.clone()).collect();
            build.libraries.into_iter().try_for_each(|library| built.send(library))?;
            tokio::task::yield_now().await;
            build.sources.iter().try_for_each(|directory| edits.watch_crate(directory))?;
            inputs.iter().try_for_each(|library| edits.watch_inputs_of(library))?;
        }
        edits.any_new_file.store(has_failed, std::sync::atomic::Ordering::Relaxed);
        quiet = Some("--quiet");
        edits.next().await;
    }
}

/// Returns if the host that this command started has stopped. Another is waited for.
async fn keep_loaded(
    mut client: Client,
    mut libraries: mpsc::UnboundedReceiver<Library>,
    own_host: Option<&mut Child>,
) -> Result<()> {
    let mut trials = Trials::default();
    loop {
        trials.offer_to(&client)?;
        tokio::select! {
            Some(library) = libraries.recv() => trials.note_build(library),
            () = client.closed() => {
                if let Some(host) = own_host {
                    let status = host.wait().await?;
                    if !status.success() {
                        bail!("the host has died ({status})");
                    }
                    output::note("the host was stopped");
                    return Ok(());
                }
                output::note("the host has gone; waiting for it to come back");
                client = Client::connect_within(client.endpoint().clone(), Duration::MAX).await?;
                trials.forget_host();
            }
        }
    }
}

//! `serve` and `stop`.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use hotplate_client::Client;
use hotplate_client::host::Shutdown;
use hotplate_core::config::{Flags, Level, Settings, create_private_dir};
use hotplate_core::{Options, Server};
use tokio::io::AsyncReadExt;

use crate::args::{Global, Role, Serve};
use crate::signals::Interrupts;
use crate::{builtins, logging, output, session};

pub async fn serve(global: &Global, serve: Serve) -> Result<()> {
    let settings = Settings::load(&Flags {
        workspace: serve.workspace.clone(),
        plugin_dirs: serve.plugin_dirs.clone(),
        ..global.flags()
    })?;
    if serve.detach {
        return detach(global, &serve, &settings.config.data_dir).await;
    }
    if serve.role == Some(Role::Detached) {
        rustix::process::setsid()?;
    }
    let private = serve.role == Some(Role::Private);
    logging::init(&settings.config.log, if private { Level::Warn } else { Level::Info });
    for variable in &settings.ignored_variables {
        tracing::info!("{variable} names no setting, and is ignored");
    }
    let mut interrupts = Interrupts::catch()?;
    let server = Server::start(Options { settings, builtins: builtins::ALL, private }).await?;
    // Whoever started the host may not be reading, which is no reason to stop.
    server.listeners().iter().for_each(|url| drop(output::line(format_args!("listening on {url}"))));
    if serve.role == Some(Role::Detached) {
        rustix::stdio::dup2_stdout(File::create("/dev/null")?)?;
    }
    let owner_has_gone = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
    let stop = async {
        tokio::select! {
            _ = interrupts.next() => {}
            _ = owner_has_gone, if private => {}
        }
    };
    server.serve(stop).await;
    Ok(())
}

async fn detach(global: &Global, serve: &Serve, data_dir: &Path) -> Result<()> {
    let path = data_dir.join("host.log");
    let open = || OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
    let mut log = create_private_dir(data_dir)
        .and_then(|()| open())
        .with_context(|| format!("cannot write {}", path.display()))?;
    log.seek(SeekFrom::End(0))?;
    let mut command = session::host_command(global)?;
    command.args(serve.plugin_dirs.iter().flat_map(|directory| [Path::new("--plugin-dir"), directory]));
    command.args(serve.workspace.iter().flat_map(|directory| [Path::new("--workspace"), directory]));
    let mut host = command
        .args(["--role", "detached"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(open()?)
        .spawn()?;
    // The host closes its output once it has named its listeners.
    let mut listeners = String::new();
    host.stdout.take().context("the host's output is missing")?.read_to_string(&mut listeners).await?;
    if listeners.is_empty() {
        host.wait().await?;
        let mut logged = String::new();
        log.read_to_string(&mut logged)?;
        bail!("{}", logged.rsplit("hotplate: error: ").next().unwrap_or_default().trim_end());
    }
    output::line(listeners.trim_end())?;
    output::note(format_args!(
        "the host's pid is {}, and its log is {}",
        host.id().unwrap_or_default(),
        path.display()
    ));
    Ok(())
}

pub async fn stop(global: &Global) -> Result<()> {
    let client = Client::connect(session::load_settings(global)?.config.socket).await?;
    client.call(&Shutdown {}).await?;
    // The host closes its connections last.
    client.closed().await;
    output::note(format_args!(
        "stopped the host at {} (pid {})",
        client.socket().display(),
        client.ack().pid
    ));
    Ok(())
}

//! Reaching a host: the running one, or a private one that lasts as long as this command.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hotplate_client::host::GetStatus;
use hotplate_client::task::{GetTask, Task};
use hotplate_client::{Client, Error};
use hotplate_core::config::{Settings, runtime_dir};
use tokio::process::{Child, Command};

use crate::args::Global;
use crate::output;

/// How long a private host may take to bind its socket. If it fails instead, that is noticed at once.
const START_PATIENCE: Duration = Duration::from_secs(30);

pub fn load_settings(global: &Global) -> Result<Settings> {
    Ok(Settings::load(&global.flags())?)
}

/// The running host, for a verb that makes no sense without one.
pub async fn running_host(global: &Global) -> Result<Client> {
    Client::connect(load_settings(global)?.config.socket).await.map_err(|error| match error {
        Error::NoHost(_) => anyhow!("{error}; start one with `hotplate serve`"),
        error => error.into(),
    })
}

/// The absolute form of `path`, or of the current directory, as the host needs it.
pub fn directory(path: Option<&Path>) -> Result<String> {
    let path =
        std::path::absolute(path.unwrap_or(Path::new("."))).context("cannot find the current directory")?;
    path.into_os_string()
        .into_string()
        .map_err(|path| anyhow!("the directory {} is not UTF-8", path.display()))
}

/// This executable again, as a host with the same configuration.
pub fn host_command(global: &Global) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this executable")?);
    command.args(global.given_paths().flat_map(|(flag, path)| [Path::new(flag), path])).arg("serve");
    Ok(command)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A task will run, so the host must not stop before it ends, and others may want to watch.
    RunTask,
    Manage,
}

pub struct Session {
    pub client: Client,
    private_host: Option<Child>,
}

impl Session {
    pub async fn open(global: &Global, purpose: Purpose) -> Result<Self> {
        let settings = load_settings(global)?;
        let socket = &settings.config.socket;
        // By a flag or a variable: a socket in a file is where the user's own host belongs.
        let is_given = !settings.is_default("socket")
            && !settings.files.iter().any(|file| file == Path::new(settings.origin("socket")));
        let mut may_claim = is_given && purpose == Purpose::RunTask;
        loop {
            match Client::connect(socket).await {
                Ok(client) => match unsuitable(&client, &settings, purpose).await? {
                    None => return Ok(Self::adopt(client, global, purpose)),
                    Some(reason) => output::note(format_args!(
                        "the host at {} {reason}, so a private one is started",
                        socket.display()
                    )),
                },
                Err(Error::NoHost(_)) if std::mem::take(&mut may_claim) => {
                    match Self::start_private(global, socket.clone()).await {
                        // Another command line may have claimed the socket at the same moment.
                        Err(_)
                            if Client::connect_within(socket, Duration::from_millis(100)).await.is_ok() =>
                        {
                            continue;
                        }
                        outcome => return outcome,
                    }
                }
                Err(Error::NoHost(_)) => {}
                Err(error) => return Err(error.into()),
            }
            let unique = format!("run-{:.12}.sock", uuid::Uuid::new_v4().simple().to_string());
            return Self::start_private(global, runtime_dir().join(unique)).await;
        }
    }

    fn adopt(client: Client, global: &Global, purpose: Purpose) -> Self {
        if purpose == Purpose::RunTask {
            let caveat =
                if global.config.is_some() { ", with the configuration that it started with" } else { "" };
            output::note(format_args!(
                "using the running host at {} (pid {}){caveat}",
                client.socket().display(),
                client.ack().pid
            ));
        }
        Self { client, private_host: None }
    }

    async fn start_private(global: &Global, socket: PathBuf) -> Result<Self> {
        let mut command = host_command(&Global { socket: Some(socket.clone()), ..global.clone() })?;
        // Its own group, so that Ctrl-C cancels the task through this process instead of stopping the host.
        command.args(["--role", "private"]).stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        let mut host = command.spawn().context("cannot start a private host")?;
        // Waiting for a child would close its input, which is the host's signal to stop.
        let lifeline = host.stdin.take();
        let client = tokio::select! {
            client = Client::connect_within(&socket, START_PATIENCE) => client?,
            _ = host.wait() => bail!("the private host could not start"),
        };
        if Some(client.ack().pid) != host.id() {
            drop(lifeline);
            host.wait().await?;
            bail!("another host has just taken {}", socket.display());
        }
        host.stdin = lifeline;
        Ok(Self { client, private_host: Some(host) })
    }

    /// A task, and a client of the host that can act on it: the one that is running it, if another is.
    pub async fn reach_task(&self, id: &str) -> Result<(Task, Client)> {
        let task = self.client.call(&GetTask { task_id: Some(id.to_owned()) }).await?;
        let client = match task.host.as_deref().and_then(|address| address.strip_prefix("unix://")) {
            Some(socket) => Client::connect(socket).await.context("the task is running on another host")?,
            None => self.client.clone(),
        };
        Ok((task, client))
    }

    /// Stops a private host, and waits until it has cleaned up.
    pub async fn close(self) {
        if let Some(mut host) = self.private_host {
            let _ = host.wait().await;
        }
    }
}

/// Why a running host will not do.
async fn unsuitable(client: &Client, settings: &Settings, purpose: Purpose) -> Result<Option<&'static str>> {
    let status = client.call(&GetStatus {}).await?;
    let same_store =
        Path::new(&status.data_dir).canonicalize().ok() == settings.config.data_dir.canonicalize().ok();
    Ok(if status.private && purpose == Purpose::RunTask {
        Some("belongs to another command and will stop with it")
    } else if !settings.is_default("data_dir") && !same_store {
        Some("has another data directory")
    } else {
        None
    })
}

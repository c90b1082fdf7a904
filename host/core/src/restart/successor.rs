//! The running host's side: the new host's process, from its start to the handover.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Input, PeerKind, RestartNews, RestartStep, Router};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::inheritance::{FORMAT, GO_ON, Inheritance, MUST_MIGRATE};
use crate::blocking::off_thread;
use crate::files::log_file;
use crate::peers::{self, Links};
use crate::store::compare_format;
use crate::transport::{Network, UnixSocket};

/// For its first answer, before which it may check every plugin.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
/// For it to exit by itself, once it has closed its socket.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_CAUSE: u64 = 16 * 1024;

/// How a host starts the one that is to replace it.
pub struct Restarting {
    /// Unless the caller names another.
    pub executable: PathBuf,
    pub args: Vec<OsString>,
    /// Where the new host logs, if not to this one's standard error.
    pub log: Option<PathBuf>,
    /// Is given the new host's pid once that has taken over.
    pub announce: fn(u32),
}

pub struct Restarter {
    /// Or else why this host cannot be replaced.
    pub how: Result<Restarting, &'static str>,
    pub steps: UnboundedReceiver<RestartStep>,
    pub peers: Links,
    pub socket_path: PathBuf,
    pub bundle: Option<String>,
}

impl Restarter {
    /// Carries out each restart that is asked for, and returns once one has succeeded.
    pub async fn until_replaced(&mut self, socket: &UnixSocket, network: &Network) {
        let router = self.peers.router.clone();
        while let Some(step) = self.steps.recv().await {
            let RestartStep::Start(executable) = step else { continue };
            let failure = match self.start(executable, socket, network).await {
                Ok((mut host, link)) => {
                    let outcome = self.attend(&mut host, link).await;
                    if router.read(Router::is_replaced) {
                        self.how.iter().zip(host.id()).for_each(|(how, pid)| (how.announce)(pid));
                        return drop(tokio::spawn(async move { host.wait().await }));
                    }
                    self.end(host, outcome).await
                }
                Err(cause) => cause,
            };
            if router.read(Router::is_replaced) {
                return;
            }
            let data_dir = PathBuf::from(&router.identity().data_dir);
            let has_migrated =
                off_thread(move || compare_format(&data_dir)).await.ok().flatten() == Some(Ordering::Greater);
            let sequel = if has_migrated {
                "has migrated the store, so this one must stop too"
            } else {
                "did not start, so nothing has changed"
            };
            let error = Error::new(ErrorCode::Failed, format_args!("the new host {sequel}: {failure}"));
            if has_migrated {
                router.handle(Input::Stop);
            }
            router.handle(Input::Restart(RestartNews::Failed(error)));
        }
    }

    async fn start(
        &self,
        executable: Option<PathBuf>,
        socket: &UnixSocket,
        network: &Network,
    ) -> Result<(Child, UnixStream), String> {
        let how = self.how.as_ref().map_err(|&refusal| refusal)?;
        let executable = executable.unwrap_or_else(|| how.executable.clone());
        let starting = async {
            let (link, theirs) = std::os::unix::net::UnixStream::pair()?;
            link.set_nonblocking(true)?;
            let link = UnixStream::from_std(link)?;
            let (line, descriptors) = self.inheritance(how, socket, network).await?;
            let mut command = Command::new(&executable);
            command.args(&how.args).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
            // Off this thread, since reading a new executable may take a while.
            let runtime = tokio::runtime::Handle::current();
            let host = off_thread(move || {
                let _entered = runtime.enter();
                command.spawn()
            });
            let host = host.await.map_err(io::Error::other)??;
            // If it has gone already, it will have said why.
            let _ = timeout(ANSWER_TIMEOUT, peers::send(&link, &line, descriptors)).await;
            Ok::<_, io::Error>((host, link))
        };
        starting.await.map_err(|error| format!("cannot run {}: {error}", executable.display()))
    }

    async fn inheritance(
        &self,
        how: &Restarting,
        socket: &UnixSocket,
        network: &Network,
    ) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let log = match &how.log {
            Some(path) => log_file::open(path)?.into(),
            None => io::stderr().as_fd().try_clone_to_owned()?,
        };
        let (listener, lock) = socket.share()?;
        let (ports, sockets): (Vec<_>, Vec<_>) = network.share()?.into_iter().unzip();
        let router = &self.peers.router;
        let inheritance = Inheritance {
            format: FORMAT,
            host_id: router.identity().id.clone(),
            data_dir: router.identity().data_dir.clone().into(),
            socket: self.socket_path.clone(),
            has_lock: lock.is_some(),
            ports,
            mcp_sessions: network.mcp_sessions.kept().await,
            bundle: self.bundle.clone(),
            plugins: router.read(Router::list_plugins),
        };
        let line = [serde_json::to_vec(&inheritance)?, b"\n".to_vec()].concat();
        Ok((line, [log, listener].into_iter().chain(lock).chain(sockets).collect()))
    }

    /// Returns once the new host has taken over or has failed, with the cause if that is not the new host's to say.
    async fn attend(&mut self, host: &mut Child, mut link: UnixStream) -> Option<&'static str> {
        let abandoned = Some("the restart was given up");
        let answer = tokio::select! {
            answer = timeout(ANSWER_TIMEOUT, link.read_u8()) => answer,
            _ = self.steps.recv() => return abandoned,
        };
        match answer {
            Ok(Ok(MUST_MIGRATE)) => {
                self.peers.router.handle(Input::Restart(RestartNews::MustMigrate));
                tokio::select! {
                    step = self.steps.recv() => if !matches!(step, Some(RestartStep::Migrate)) { return abandoned },
                    _ = host.wait() => return None,
                }
            }
            Ok(Ok(GO_ON)) => {}
            Ok(Err(_)) => return None,
            _ => return Some("it does not answer as a Hotplate host"),
        }
        link.write_u8(GO_ON).await.ok()?;
        self.peers.add(link, PeerKind::Successor);
        tokio::select! {
            biased;
            _ = self.steps.recv() => abandoned,
            _ = host.wait() => None,
        }
    }

    /// Returns the cause of its failure.
    async fn end(&self, mut host: Child, cause: Option<&str>) -> String {
        let mut said = Vec::new();
        if cause.is_none()
            && let Some(errors) = host.stderr.take()
        {
            let mut errors = errors.take(LONGEST_CAUSE);
            let _ = timeout(EXIT_TIMEOUT, async { tokio::join!(errors.read_to_end(&mut said), host.wait()) })
                .await;
        }
        let _ = host.kill().await;
        let status = host.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        match (cause, String::from_utf8_lossy(&said).trim()) {
            (Some(cause), _) => cause.to_owned(),
            (None, "") => format!("it ended without a word ({status}); see its log"),
            (None, said) => said.trim_start_matches("hotplate: error: ").to_owned(),
        }
    }
}

//! The new host's side: what it inherits, and whether it may take the running host's place.

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use hotplate_protocol::host::PluginInfo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::inheritance::{FORMAT, GO_ON, Inheritance, MUST_MIGRATE};
use crate::config::{Settings, real_path};
use crate::error::StartError;
use crate::loader::{Builtin, check_plugins};
use crate::peers::{self, Descriptors};
use crate::store::compare_format;
use crate::transport::InheritedPort;

/// The running host, to the one that it has started.
pub struct Predecessor {
    inheritance: Inheritance,
    link: UnixStream,
    descriptors: Descriptors,
}

/// What a new host starts from, once it may.
pub struct Bequest {
    pub host_id: String,
    pub link: UnixStream,
    pub socket: OwnedFd,
    pub lock: Option<OwnedFd>,
    pub ports: Vec<(InheritedPort, OwnedFd)>,
    pub mcp_sessions: Vec<hotplate_mcp::KeptSession>,
    pub plugins: Vec<PluginInfo>,
    /// The running host cannot go on afterwards.
    pub migrates: bool,
}

fn next(descriptors: &mut Descriptors) -> io::Result<OwnedFd> {
    descriptors
        .pop_front()
        .flatten()
        .ok_or_else(|| io::Error::other("a descriptor did not arrive from the running host"))
}

impl Predecessor {
    /// Reads it from standard input, and makes its log this process's standard error. Also returns where the running host
    /// reads why this one has failed.
    pub async fn hear() -> io::Result<(Self, File)> {
        let link = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        link.set_nonblocking(true)?;
        let (link, mut line, mut descriptors) = (UnixStream::from_std(link)?, Vec::new(), Descriptors::new());
        while !line.ends_with(b"\n") {
            peers::receive(&link, &mut line, &mut descriptors).await?;
        }
        if serde_json::from_slice::<serde_json::Value>(&line)?["format"] != FORMAT {
            return Err(io::Error::other(
                "this release cannot take over from that one; use `hotplate stop` and `hotplate serve`",
            ));
        }
        let complaints = io::stderr().as_fd().try_clone_to_owned()?.into();
        let (inheritance, log) = (serde_json::from_slice(&line)?, next(&mut descriptors)?);
        rustix::stdio::dup2_stderr(log)?;
        Ok((Self { inheritance, link, descriptors }, complaints))
    }

    fn check(&self, settings: &Settings) -> Result<(), String> {
        let (Inheritance { data_dir, socket, bundle, .. }, config) = (&self.inheritance, &settings.config);
        let remedy = "use `hotplate stop` and `hotplate serve` for that";
        if real_path(data_dir) != real_path(&config.data_dir) {
            return Err(format!("its data directory would be {}; {remedy}", config.data_dir.display()));
        } else if real_path(socket) != real_path(&config.socket) {
            return Err(format!("its socket would be {}; {remedy}", config.socket.display()));
        }
        // A bundle's hooks and limits must not be lost because another `hotplate` came first on the PATH.
        match bundle {
            Some(name) if settings.bundle_name().as_ref() != Some(name) => Err(format!(
                "the running one is of the bundle `{name}`, and this executable is not; use that bundle's, or else stop the host and start another"
            )),
            _ => Ok(()),
        }
    }

    /// Returns once the store may be opened, which for a migration is when the running host has no work left.
    pub(crate) async fn agree(
        mut self,
        settings: &Settings,
        builtins: &[Builtin],
    ) -> Result<Bequest, StartError> {
        self.check(settings).map_err(StartError::Restart)?;
        let migrates = compare_format(&settings.config.data_dir) == Some(Ordering::Less);
        // Its plugins cannot be started before the migration, and there is no way back after it.
        if migrates
            && let Some(problem) = check_plugins(settings.clone(), builtins, &[]).await?.problems.pop()
        {
            return Err(StartError::Restart(problem));
        }
        let agreeing = async {
            self.link.write_u8(if migrates { MUST_MIGRATE } else { GO_ON }).await?;
            self.link.read_u8().await?;
            let Self {
                inheritance: Inheritance { host_id, has_lock, ports, mcp_sessions, plugins, .. },
                link,
                mut descriptors,
            } = self;
            let socket = next(&mut descriptors)?;
            let lock = has_lock.then(|| next(&mut descriptors)).transpose()?;
            let ports = ports
                .into_iter()
                .map(|port| Ok((port, next(&mut descriptors)?)))
                .collect::<io::Result<_>>()?;
            Ok(Bequest { host_id, link, socket, lock, ports, mcp_sessions, plugins, migrates })
        };
        agreeing
            .await
            .map_err(|error: io::Error| StartError::Restart(format!("the running host has gone: {error}")))
    }
}

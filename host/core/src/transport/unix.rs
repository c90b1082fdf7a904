//! The Unix socket: claiming its path, and admitting only its owner.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use hotplate_protocol::{Error, ErrorCode};
use rustix::fs::{Mode, OFlags};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::TaskTracker;

use super::{BACKLOG, accept_forever, connection};
use crate::clients::Arrival;
use crate::state::Host;

/// `sun_path`, less its terminating zero.
const LONGEST_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

pub struct UnixSocket {
    listener: Option<UnixListener>,
    path: PathBuf,
    /// `None` if the path is a service manager's, which keeps listening for the next host.
    _claim: Option<(OwnFile, PathLock)>,
}

impl UnixSocket {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let length = path.as_os_str().len();
        if length > LONGEST_PATH {
            return Err(io::Error::other(format!(
                "its path is {length} bytes long and this system allows {LONGEST_PATH}; choose a shorter one with --socket"
            )));
        }
        if let Some(directory) = path.parent() {
            crate::config::create_private_dir(directory)
                .map_err(|problem| io::Error::other(format!("{}: {problem}", directory.display())))?;
        }
        let lock = PathLock::take(path)?;
        remove_if_dead(path)?;
        let socket = tokio::net::UnixSocket::new_stream()?;
        // Linux gives the file the mode of the unbound socket. Elsewhere only the umask can narrow it.
        let private = Mode::RUSR | Mode::WUSR;
        if cfg!(target_os = "linux") {
            rustix::fs::fchmod(&socket, private)?;
            socket.bind(path)?;
        } else {
            let umask = rustix::process::umask(!private);
            let bound = socket.bind(path);
            rustix::process::umask(umask);
            bound?;
        }
        let file = OwnFile::at(path.to_owned())?;
        Ok(Self {
            listener: Some(socket.listen(BACKLOG)?),
            path: path.to_owned(),
            _claim: Some((file, lock)),
        })
    }

    pub fn adopt(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let path = address
            .as_pathname()
            .ok_or_else(|| io::Error::other("the one that was passed in has no path"))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Some(UnixListener::from_std(listener)?), path: path.to_owned(), _claim: None })
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.path.display())
    }

    pub async fn accept(&self, host: &Host, connections: &TaskTracker) {
        let Some(listener) = &self.listener else { return };
        accept_forever(
            || listener.accept(),
            |(stream, _)| _ = connections.spawn(admit(host.clone(), stream)),
        )
        .await;
    }

    /// Refuses new connections, and keeps the path claimed.
    pub fn stop_listening(&mut self) {
        self.listener = None;
    }
}

async fn admit(host: Host, mut stream: UnixStream) {
    let peer = stream.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw());
    let (reader, writer) = stream.split();
    match peer {
        Some(peer) => {
            connection::serve(
                &host,
                reader,
                writer,
                Arrival::of_owner(peer.pid().and_then(|pid| pid.try_into().ok())),
            )
            .await
        }
        None => {
            let refusal = Error::new(ErrorCode::Forbidden, "this host serves only the user who started it");
            connection::refuse(&host, reader, writer, None, ("other_user", refusal)).await;
        }
    }
}

fn remove_if_dead(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if !metadata.file_type().is_socket() => Err(io::Error::other(
            "something that is not a socket is there; move it, or choose another path with --socket",
        )),
        Ok(_) => match std::os::unix::net::UnixStream::connect(path) {
            Ok(_) => Err(io::Error::other(
                "another program is listening on it; stop that, or choose another path with --socket",
            )),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => std::fs::remove_file(path),
            Err(error) => Err(error),
        },
    }
}

/// A file that is removed on drop, unless something else has taken its path.
struct OwnFile {
    path: PathBuf,
    inode: u64,
}

impl OwnFile {
    fn at(path: PathBuf) -> io::Result<Self> {
        Ok(Self { inode: path.symlink_metadata()?.ino(), path })
    }

    fn is_there(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| metadata.ino() == self.inode)
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        if self.is_there() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// `<socket>.lock`, without which two hosts could both find the socket dead and replace each other's.
struct PathLock {
    // Removed while it is still locked.
    _name: OwnFile,
    _locked: File,
}

impl PathLock {
    fn take(socket: &Path) -> io::Result<Self> {
        let path = socket.with_added_extension("lock");
        loop {
            let no_follow = OFlags::NOFOLLOW.bits().cast_signed();
            let file = OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .custom_flags(no_follow)
                .open(&path)?;
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other(
                    "a Hotplate host is already running on it; use that one, end it with `hotplate stop`, or choose another path with --socket",
                ),
                TryLockError::Error(error) => error,
            })?;
            // Otherwise the last holder removed the file between our opening and locking it.
            let name = OwnFile { path: path.clone(), inode: file.metadata()?.ino() };
            if name.is_there() {
                return Ok(Self { _name: name, _locked: file });
            }
        }
    }
}

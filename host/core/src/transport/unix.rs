//! The Unix socket: claiming its path, keeping it there, and admitting only its owner.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Arrival, Concern, Input};
use rustix::fs::Mode;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::accept::{BACKLOG, Room, accept_forever, out_of_descriptors, refuse_at_once};
use super::connection::{self, note_refusal, refusal_frame};
use crate::config::create_private_dir;
use crate::files::{OwnFile, SocketLock};
use crate::sandbox::mark;
use crate::shared_router::SharedRouter;
use crate::upkeep::Chore;

/// `sun_path`, less its terminating zero.
const LONGEST_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };
/// A killed host's socket closes just after its lock does.
const CLOSING: Duration = Duration::from_millis(500);

pub struct UnixSocket {
    path: PathBuf,
    listener: UnixListener,
    /// Each takes over from the last, whose file has been deleted.
    successors: mpsc::UnboundedReceiver<UnixListener>,
}

/// The socket's file and its lock, which are removed in that order on drop.
struct Claim {
    path: PathBuf,
    file: OwnFile,
    lock: SocketLock,
    successors: mpsc::UnboundedSender<UnixListener>,
}

impl UnixSocket {
    /// The chore holds the path, and listens there again if its files are deleted.
    pub fn bind(path: &Path) -> io::Result<(Self, Option<Chore>)> {
        let length = path.as_os_str().len();
        if length > LONGEST_PATH {
            return Err(io::Error::other(format!(
                "its path is {length} bytes long and this system allows {LONGEST_PATH}; choose a shorter one with --socket"
            )));
        }
        create_directory_of(path)?;
        let (lock, began) = (SocketLock::take(path)?, Instant::now());
        while lock.follows_a_crash && began.elapsed() < CLOSING && remove_if_dead(path).is_err() {
            std::thread::sleep(Duration::from_millis(2));
        }
        let ((listener, file), (sender, successors)) = (listen(path)?, mpsc::unbounded_channel());
        let mut claim = Claim { path: path.to_owned(), file, lock, successors: sender };
        let keep = move |router: &SharedRouter| {
            let problem = claim
                .restore()
                .err()
                .map(|error| format!("the socket was deleted, and cannot be made again: {error}"));
            router.handle(Input::Problem(Concern::Socket, problem));
        };
        Ok((Self { path: path.to_owned(), listener, successors }, Some(Box::new(keep))))
    }

    /// The path is a service manager's, which keeps listening for the next host.
    pub fn adopt(listener: std::os::unix::net::UnixListener) -> io::Result<(Self, Option<Chore>)> {
        let address = listener.local_addr()?;
        let path = address
            .as_pathname()
            .ok_or_else(|| io::Error::other("the one that was passed in has no path"))?;
        listener.set_nonblocking(true)?;
        let (listener, successors) = (UnixListener::from_std(listener)?, mpsc::unbounded_channel().1);
        Ok((Self { path: path.to_owned(), listener, successors }, None))
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.path.display())
    }

    /// Never completes. Dropping it refuses new connections, and leaves the path claimed.
    pub async fn accept(mut self, router: &SharedRouter, connections: &TaskTracker) {
        let admit = |stream, _, room| match room {
            Room::None => {
                let fault = out_of_descriptors();
                note_refusal(router, &fault);
                refuse_at_once(stream, &refusal_frame(None, &fault));
            }
            room => _ = connections.spawn(admit(router.clone(), stream, room)),
        };
        loop {
            self.listener = tokio::select! {
                () = accept_forever(|| self.listener.accept(), admit) => return,
                Some(successor) = self.successors.recv() => successor,
            };
        }
    }
}

impl Claim {
    fn restore(&mut self) -> io::Result<()> {
        if self.successors.is_closed() {
            return Ok(());
        }
        if !self.lock.is_there() {
            create_directory_of(&self.path)?;
            self.lock = SocketLock::try_take(&self.path)?;
        }
        if !self.file.is_there() {
            let (listener, file) = listen(&self.path)?;
            self.file = file;
            let _ = self.successors.send(listener);
            tracing::warn!("{} was deleted, and the host is listening on it again", self.path.display());
        }
        Ok(())
    }
}

fn create_directory_of(path: &Path) -> io::Result<()> {
    let Some(directory) = path.parent() else { return Ok(()) };
    create_private_dir(directory)
        .map_err(|problem| io::Error::other(format!("{}: {problem}", directory.display())))
}

fn listen(path: &Path) -> io::Result<(UnixListener, OwnFile)> {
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
    Ok((socket.listen(BACKLOG)?, file))
}

async fn admit(router: SharedRouter, mut stream: UnixStream, room: Room) {
    let peer = stream.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw());
    let (reader, writer) = stream.split();
    let fault = match peer {
        // The pid is 0 for a process outside this one's container.
        Some(peer) if peer.pid().is_some_and(|pid| pid > 0 && mark::may_be_on(pid)) => (
            "sandboxed",
            Error::new(ErrorCode::Forbidden, "a sandboxed process may not use the host's socket"),
        ),
        Some(peer) if room == Room::ToServe => {
            let arrival = Arrival::of_owner(peer.pid().and_then(|pid| pid.try_into().ok()));
            return connection::serve(&router, reader, writer, arrival).await;
        }
        Some(_) => out_of_descriptors(),
        None => {
            ("other_user", Error::new(ErrorCode::Forbidden, "this host serves only the user who started it"))
        }
    };
    connection::refuse(&router, reader, writer, None, fault).await;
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

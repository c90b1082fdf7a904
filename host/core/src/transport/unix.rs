//! The Unix socket: claiming its path, keeping it there, and admitting only its owner.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Arrival, ClientId, Concern, Fault, Input};
use parking_lot::Mutex;
use rustix::fs::Mode;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::accept::{BACKLOG, Room, accept_forever, out_of_descriptors, refuse_at_once};
use super::connection::{self, Moving, note_refusal, refusal_frame};
use super::reader::Reader;
use crate::config::create_private_dir;
use crate::files::{OwnFile, SocketLock};
use crate::sandbox::mark;
use crate::shared_router::SharedRouter;
use crate::upkeep::Chore;

/// `sun_path`, less its terminating zero.
const LONGEST_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };
/// A killed host's socket closes just after its lock does.
const CLOSING: Duration = Duration::from_millis(500);

/// Dropping it refuses new connections, and leaves the path claimed.
pub struct UnixSocket {
    path: PathBuf,
    /// It is replaced if its file is deleted.
    listener: Arc<watch::Sender<Arc<UnixListener>>>,
    /// `None` unless the path is this host's to look after.
    claim: Arc<Mutex<Option<Claim>>>,
}

/// The socket's file and its lock, which are removed in that order on drop.
struct Claim {
    file: OwnFile,
    lock: SocketLock,
}

impl UnixSocket {
    fn new(path: &Path, listener: UnixListener, claim: Option<Claim>) -> Self {
        let listener = Arc::new(watch::Sender::new(Arc::new(listener)));
        Self { path: path.to_owned(), listener, claim: Arc::new(claim.into()) }
    }

    pub fn bind(path: &Path) -> io::Result<Self> {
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
        let (listener, file) = listen(path)?;
        Ok(Self::new(path, listener, Some(Claim { file, lock })))
    }

    /// The path is a service manager's, which keeps listening for the next host, or else the running host's.
    pub fn adopt(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let path = address
            .as_pathname()
            .ok_or_else(|| io::Error::other("the one that was passed in has no path"))?;
        listener.set_nonblocking(true)?;
        Ok(Self::new(path, UnixListener::from_std(listener)?, None))
    }

    /// It holds the path, and listens there again if its files are deleted.
    pub fn chore(&self) -> Chore {
        let (path, listener, claim) = (self.path.clone(), Arc::downgrade(&self.listener), self.claim.clone());
        Box::new(move |router| {
            let restored = claim
                .lock()
                .as_mut()
                .zip(listener.upgrade())
                .map(|(claim, listener)| claim.restore(&path, &listener));
            let problem = restored
                .and_then(Result::err)
                .map(|error| format!("the socket was deleted, and cannot be made again: {error}"));
            router.handle(Input::Problem(Concern::Socket, problem));
        })
    }

    /// The listener and its lock, for a new host.
    pub fn share(&self) -> io::Result<(OwnedFd, Option<OwnedFd>)> {
        let lock = self.claim.lock().as_ref().map(|claim| claim.lock.file().as_fd().try_clone_to_owned());
        Ok((self.listener.borrow().as_fd().try_clone_to_owned()?, lock.transpose()?))
    }

    /// Looks after the files from now on, under the lock that the last host shared.
    pub fn take_over(&self, lock: OwnedFd) -> io::Result<()> {
        let lock = SocketLock::inherit(&self.path, lock.into())?;
        *self.claim.lock() = Some(Claim { file: OwnFile::at(self.path.clone())?, lock });
        Ok(())
    }

    /// Leaves the files to the host that has taken over.
    pub fn disown(&self) {
        if let Some(Claim { mut file, mut lock }) = self.claim.lock().take() {
            file.disown();
            lock.disown();
        }
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.path.display())
    }

    /// Never completes.
    pub async fn accept(&self, router: &SharedRouter, connections: &TaskTracker) {
        let admit = |stream, _, room| match room {
            Room::None => {
                let fault = out_of_descriptors();
                note_refusal(router, &fault);
                refuse_at_once(stream, &refusal_frame(None, &fault));
            }
            room => _ = connections.spawn(admit(router.clone(), stream, room)),
        };
        let mut current = self.listener.subscribe();
        loop {
            let listener = current.borrow_and_update().clone();
            tokio::select! {
                () = accept_forever(|| listener.accept(), admit) => return,
                _ = current.changed() => {}
            }
        }
    }
}

impl Claim {
    fn restore(&mut self, path: &Path, current: &watch::Sender<Arc<UnixListener>>) -> io::Result<()> {
        if !self.lock.is_there() {
            create_directory_of(path)?;
            self.lock = SocketLock::try_take(path)?;
        }
        if !self.file.is_there() {
            let (listener, file) = listen(path)?;
            self.file = file;
            current.send_replace(Arc::new(listener));
            tracing::warn!("{} was deleted, and the host is listening on it again", path.display());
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

/// Returns the process at the other end, if that is the owner's and has no sandbox.
pub fn check_peer(stream: &UnixStream) -> Result<Option<u32>, Fault> {
    let forbidden = |reason, problem| Err((reason, Error::new(ErrorCode::Forbidden, problem)));
    match stream.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw()) {
        // The pid is 0 for a process outside this one's container.
        Some(peer) if peer.pid().is_some_and(|pid| pid > 0 && mark::may_be_on(pid)) => {
            forbidden("sandboxed", "a sandboxed process may not use the host's socket")
        }
        Some(peer) => Ok(peer.pid().and_then(|pid| pid.try_into().ok())),
        None => forbidden("other_user", "this host serves only the user who started it"),
    }
}

async fn admit(router: SharedRouter, mut stream: UnixStream, room: Room) {
    let admitted = check_peer(&stream)
        .and_then(|pid| if room == Room::ToServe { Ok(pid) } else { Err(out_of_descriptors()) });
    let (reader, writer) = stream.split();
    match admitted {
        Ok(pid) => {
            let moving = connection::serve(&router, reader, writer, Arrival::of_owner(pid)).await;
            give_away(&router, stream, moving);
        }
        Err(fault) => connection::refuse(&router, reader, writer, None, fault).await,
    }
}

/// Carries on with a connection that a replaced host has let in.
pub async fn serve_adopted(router: SharedRouter, id: ClientId, mut stream: UnixStream, unread: Vec<u8>) {
    let (signals, (reader, writer)) = (router.signals_of_client(id), stream.split());
    let frames = Reader::new(&router, id, &signals, false).after(&unread);
    let moving = connection::serve_client(&router, id, &signals, frames, reader, writer).await;
    give_away(&router, stream, moving);
}

fn give_away(router: &SharedRouter, stream: UnixStream, moving: Option<Moving>) {
    let Some(Moving(id, unread)) = moving else { return };
    match stream.into_std() {
        Ok(stream) => router.give_away(id, stream.into(), &unread),
        Err(_) => router.disconnect(id, false),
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

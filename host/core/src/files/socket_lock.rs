//! `<socket>.lock`, without which two hosts could both find the socket dead and replace each other's. It holds its
//! owner's process id.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

/// A host that has just been killed takes a moment to start dying.
const TIMEOUT_FOR_THE_LIVING: Duration = Duration::from_millis(250);
/// A dead host's lock lasts until the kernel has closed its files, also in any child that it was just starting.
const TIMEOUT_FOR_THE_DEAD: Duration = Duration::from_secs(5);

/// A file that is removed on drop, unless something else has taken its path.
pub struct OwnFile {
    path: PathBuf,
    /// `None` once it has been left to another host.
    inode: Option<u64>,
}

impl OwnFile {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        Ok(Self { inode: Some(path.symlink_metadata()?.ino()), path })
    }

    pub fn is_there(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| Some(metadata.ino()) == self.inode)
    }

    pub fn disown(&mut self) {
        self.inode = None;
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        if self.is_there() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn recorded_holder(socket: &Path) -> Option<u32> {
    std::fs::read_to_string(socket.with_added_extension("lock")).ok()?.trim().parse().ok()
}

/// A process that is exiting, or has exited and not been waited for, has no command line.
fn is_running(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

/// The running process that has claimed a socket's path.
pub fn socket_holder(socket: &Path) -> Option<u32> {
    recorded_holder(socket).filter(|&pid| is_running(pid))
}

pub struct SocketLock {
    // Removed while it is still locked.
    name: OwnFile,
    locked: File,
    /// The last holder did not clean up.
    pub follows_a_crash: bool,
}

impl SocketLock {
    /// Waits for a holder that has died to let go.
    pub fn take(socket: &Path) -> io::Result<Self> {
        let began = Instant::now();
        loop {
            let is_dying = recorded_holder(socket).is_some_and(|pid| !is_running(pid));
            match Self::try_take(socket) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    if began.elapsed() > if is_dying { TIMEOUT_FOR_THE_DEAD } else { TIMEOUT_FOR_THE_LIVING }
                    {
                        return Err(io::Error::other(format!(
                            "{error}; use that one, end it with `hotplate stop`, or choose another path with --socket"
                        )));
                    }
                }
                taken => return taken,
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn try_take(socket: &Path) -> io::Result<Self> {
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
                TryLockError::WouldBlock => {
                    let process =
                        recorded_holder(socket).map(|pid| format!(" (pid {pid})")).unwrap_or_default();
                    io::Error::new(
                        io::ErrorKind::AddrInUse,
                        format!("a Hotplate host{process} is already running on it"),
                    )
                }
                TryLockError::Error(error) => error,
            })?;
            // Otherwise the last holder removed the file between our opening and locking it.
            let facts = file.metadata()?;
            let name = OwnFile { path: path.clone(), inode: Some(facts.ino()) };
            if name.is_there() {
                return Ok(Self::signed(name, file, facts.len() > 0));
            }
        }
    }

    /// `file` is the one that another host has locked, and whose lock this one now shares.
    pub fn inherit(socket: &Path, file: File) -> io::Result<Self> {
        let name = OwnFile { path: socket.with_added_extension("lock"), inode: Some(file.metadata()?.ino()) };
        Ok(Self::signed(name, file, false))
    }

    fn signed(name: OwnFile, mut locked: File, follows_a_crash: bool) -> Self {
        // The lock holds without it, as on a full disk.
        let _ =
            locked.set_len(0).and_then(|()| locked.write_all(format!("{}\n", std::process::id()).as_bytes()));
        Self { name, locked, follows_a_crash }
    }

    pub fn file(&self) -> &File {
        &self.locked
    }

    pub fn is_there(&self) -> bool {
        self.name.is_there()
    }

    pub fn disown(&mut self) {
        self.name.disown();
    }
}

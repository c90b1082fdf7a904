//! Files that need more than an `open`: pipes, terminals, and those that have other names.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::family;
use super::reply::errno_of;
use super::thread::Thread;

const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// Waits for a reader by trying again, since a wait in the kernel would go on after the thread has given up.
pub fn open_pipe(
    thread: Thread,
    flags: OFlags,
    open: impl Fn(OFlags) -> Result<OwnedFd, Errno>,
) -> Result<OwnedFd, Errno> {
    loop {
        match open(flags | OFlags::NONBLOCK) {
            Ok(pipe) => return rustix::fs::fcntl_setfl(&pipe, flags).map(|()| pipe),
            Err(Errno::NXIO) if !flags.contains(OFlags::NONBLOCK) => std::thread::sleep(BETWEEN_TRIES),
            Err(errno) => return Err(errno),
        }
        if thread.is_told_to_stop() {
            return Err(Errno::INTR);
        }
    }
}

/// Whether `path` is the thread's terminal, or one that the sandbox has made. Others have what the user types.
pub fn is_own_terminal(thread: Thread, path: &Path) -> bool {
    let number = path.strip_prefix("/dev/pts").ok().and_then(|name| name.to_str()?.parse().ok());
    number.is_some_and(|number| thread.terminal() == Some(number) || family::has_made_terminal(number))
}

/// Puts a copy in the place of a file, so that a change to it does not show under its other names.
pub fn unshare(path: &Path) -> Result<(), Errno> {
    let copy = tempfile::NamedTempFile::new_in(path.parent().ok_or(Errno::INVAL)?).map_err(errno_of)?;
    std::fs::copy(path, &copy).map_err(errno_of)?;
    let found = rustix::fs::stat(path)?;
    // Only root can keep another's ownership.
    let _ = std::os::unix::fs::chown(&copy, Some(found.st_uid), Some(found.st_gid));
    path.metadata().and_then(|found| copy.as_file().set_modified(found.modified()?)).map_err(errno_of)?;
    copy.persist(path).map(drop).map_err(|failure| errno_of(failure.error))
}

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;

/// How a system call ends, unless it fails.
pub enum Reply {
    /// The supervisor has made it.
    Done,
    /// The kernel is to make it, under the child's Landlock rules.
    Continue,
    /// The child gets this descriptor.
    Opened { file: OwnedFd, closes_on_exec: bool },
    /// It may wait for another of the child's calls, so it needs a thread of its own.
    Slow(Box<dyn FnOnce() -> Outcome + Send>),
}

pub type Outcome = Result<Reply, Errno>;

pub fn errno_of(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::INVAL)
}

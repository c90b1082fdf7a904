//! The supervisor, which takes one call at a time, so that no change can come between another's check and its making.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::Pid;

use super::entries::{Files, leave_to_kernel};
use super::reply::{Outcome, Reply};
use super::requests::Request;
use super::sockets::Sockets;
use super::thread::Thread;
use super::{attributes, family};
use crate::linux::places::Writes;
use crate::linux::reporter::Reporter;

pub struct Supervisor {
    writes: Arc<Mutex<Writes>>,
    sockets: Sockets,
    reporter: Arc<Reporter>,
}

impl Supervisor {
    pub fn new(writes: Arc<Mutex<Writes>>, sockets: Sockets, reporter: Arc<Reporter>) -> Self {
        Self { writes, sockets, reporter }
    }

    pub(super) fn answer(&mut self, thread: Pid, call: libc::c_long, arguments: [u64; 6]) -> Outcome {
        let (thread, mut writes) = (Thread::new(thread), self.writes.lock());
        let mut files = Files { thread, writes: &mut writes, reporter: &self.reporter };
        match Request::of(call, arguments).ok_or(Errno::NOSYS)? {
            // Its target is a number, and not in memory.
            Request::Signal(target) => family::check_target(target).map(|()| Reply::Continue),
            request if thread.only_reads()? => match request {
                Request::Open { flags, .. } => leave_to_kernel(OFlags::from_bits_retain(flags)),
                _ => Err(Errno::ROFS),
            },
            Request::Open { path, flags, mode } => files.open(path, flags, mode),
            Request::MakeDirectory { path, mode } => files.make_directory(path, mode),
            Request::MakeNode { path, mode } => files.make_node(path, mode),
            Request::Symlink { target, path } => files.symlink(target, path),
            Request::Link { from, to, flags } => files.link(from, to, flags),
            Request::Rename { from, to, flags } => files.rename(from, to, flags),
            Request::Remove { path, flags } => files.remove(path, flags),
            Request::Set(subject, attribute) => attributes::set(&files, subject, attribute),
            Request::Connect { socket, address, length } => {
                self.sockets.connect(&files, socket, address, length)
            }
            Request::Listen { socket, backlog } => self.sockets.listen(&files, socket, backlog),
        }
    }
}

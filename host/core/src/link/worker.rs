//! The worker process: one generation of one plugin, and a pump between its link and the host's socket.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use hotplate_abi::Port;
use hotplate_protocol::link::{self, MessageSplitter};
use hotplate_protocol::{Error, ErrorCode};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::RecvFlags;

use super::outflow::Outflow;
use crate::polling::Poller;

/// How long the plugin gets to drop its state once the host has gone.
const PARTING: Duration = Duration::from_millis(500);
/// By then most plugins have started.
const START: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
const BETWEEN_TRIMS: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
const LARGEST_READ: usize = 64 * 1024;

/// Runs the plugin that `load` finds. Standard input is the socket to the host.
pub fn run_worker<Open: FnOnce(Port) -> Port>(load: impl FnOnce() -> Result<Open, String>) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.peer_addr()?;
    // So that neither the plugin nor anything it starts can read from the link.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let lifeline = socket.try_clone()?;
    std::thread::Builder::new().name("lifeline".into()).spawn(move || exit_after(&lifeline))?;

    let open = match load() {
        Ok(open) => open,
        Err(problem) => {
            let mut refusal = Vec::new();
            link::write_outcome(&mut refusal, 0, Err(&Error::new(ErrorCode::Failed, problem)));
            return socket.write_all(&refusal);
        }
    };
    let (reader, outflow) = (socket.try_clone()?, Arc::new(Outflow::new(socket)));
    let (sink, flusher) = (ClosesOnDrop(outflow.clone()), outflow.clone());
    let link = open(Port::new(move |bytes| sink.push(bytes)));
    std::thread::Builder::new().name("pump".into()).spawn(move || pump_in(reader, &link, &flusher))?;
    outflow.write_until_closed();
    exit()
}

struct ClosesOnDrop(Arc<Outflow>);

impl ClosesOnDrop {
    fn push(&self, bytes: &[u8]) {
        self.0.push(bytes);
    }
}

impl Drop for ClosesOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn pump_in(mut socket: UnixStream, link: &Port, outflow: &Outflow) {
    let (mut splitter, mut buffer) = (MessageSplitter::default(), vec![0; LARGEST_READ]);
    let mut poller = Poller::default();
    loop {
        match poll(&socket, &mut buffer, &mut poller).map_or_else(|| socket.read(&mut buffer), Ok) {
            Ok(length @ 1..) => splitter.writable().extend_from_slice(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
        match splitter.whole_messages() {
            Ok([]) => {}
            Ok(messages) => outflow.batch(|| link.send(messages)),
            Err(_) => return,
        }
    }
}

/// A read, if there is something to read within a moment.
fn poll(socket: &UnixStream, buffer: &mut [u8], poller: &mut Poller) -> Option<usize> {
    let began = poller.begin()?;
    while poller.go_on(began) {
        if let Ok((length, _)) = rustix::net::recv(socket, &mut *buffer, RecvFlags::DONTWAIT) {
            poller.found();
            return Some(length);
        }
    }
    None
}

/// Ends the process soon after the host's end of the socket closes, whatever the plugin is doing.
fn exit_after(lifeline: &UnixStream) {
    let wait = |limit| rustix::event::poll(&mut [PollFd::new(lifeline, PollFlags::HUP)], limit);
    // What only the start needed is given back.
    if wait(Some(&START)) == Ok(0) {
        crate::allocator::trim();
    }
    let mut trim = crate::allocator::trim_after_work();
    while matches!(wait(Some(&BETWEEN_TRIMS)), Ok(0) | Err(rustix::io::Errno::INTR)) {
        trim();
    }
    std::thread::sleep(PARTING);
    exit()
}

fn exit() -> ! {
    // The host made this process a group leader; the group is whatever the plugin started by itself.
    let _ = rustix::process::kill_process_group(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::exit(0)
}

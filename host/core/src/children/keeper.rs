//! The keeper process: the parent of one child at a time, and the reaper of everything that child starts.

use std::io::{self, BufRead, BufReader, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use hotplate_protocol::link::{Exit, Spawn};
use hotplate_protocol::tool_link::line;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_sandbox::{Confinement, Fence, Sandbox};
use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::io::{AsyncBufReadExt, Interest};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::descendants;
use super::spawn::{NOT_STARTED, STARTED, cannot_start};
use crate::sandbox::mark;

/// Time to finish unasked: for a child whose input has just closed, or for what an exited one left running.
const BEFORE_TERM: Duration = Duration::from_millis(300);
const BEFORE_KILL: Duration = Duration::from_secs(1);
/// A process can fork between being listed and being killed, so killing is repeated.
const BETWEEN_KILLS: Duration = Duration::from_millis(20);
/// Then give up: one that belongs to another user, or is stuck in the kernel, cannot be killed.
const MOST_KILLS: usize = 500;

pub fn run_keeper() -> io::Result<()> {
    // Out of the host's session, so that what kills the host's process group leaves this to clean up.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mailbox = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    mailbox.set_nonblocking(true)?;
    hide_descriptors_from_child();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(keep_each(mailbox));
    // A sandbox's proxy may still be looking up a name.
    runtime.shutdown_background();
    outcome
}

/// One child after another, for as long as each leaves nothing behind.
async fn keep_each(mailbox: UnixStream) -> io::Result<()> {
    let mailbox = tokio::net::UnixStream::from_std(mailbox)?;
    let mut terminated = signal(SignalKind::terminate())?;
    restore_signals_for_child()?;
    let home = std::env::current_dir().unwrap_or_default();
    loop {
        let [lifeline, streams @ ..] = tokio::select! {
            handover = mailbox.async_io(Interest::READABLE, || receive_handover(&mailbox)) => match handover?.try_into() {
                Ok::<[OwnedFd; 4], _>(handover) => handover,
                Err(_) => return Ok(()),
            },
            _ = terminated.recv() => return Ok(()),
        };
        let (mut lifeline, mut request) = (UnixStream::from(lifeline), String::new());
        BufReader::new(&lifeline).read_line(&mut request)?;
        let (spawn, fence): (Spawn, Option<Fence>) = serde_json::from_str(&request)?;
        let outcome = keep(&spawn, fence, streams, lifeline.try_clone()?, &mut terminated).await;
        // Before the report, so that the host cannot hand over another meanwhile.
        if !matches!(outcome, Ok((_, true))) {
            rustix::net::shutdown(&mailbox, rustix::net::Shutdown::Both)?;
        }
        // The child's directory may be about to be unmounted.
        std::env::set_current_dir(&home).or_else(|_| std::env::set_current_dir("/"))?;
        let coded =
            |error: io::Error| error.downcast().unwrap_or_else(|error| Error::new(ErrorCode::Failed, error));
        lifeline.write_all(&line(&outcome.map(|(exit, _)| exit).map_err(coded)))?;
    }
}

/// Empty once the host has closed the mailbox.
fn receive_handover(mailbox: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(mailbox, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let handover: Vec<OwnedFd> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(handover)) => handover.collect(),
        _ => Vec::new(),
    };
    handover.iter().try_for_each(|end| rustix::io::fcntl_setfd(end, FdFlags::CLOEXEC))?;
    Ok(handover)
}

/// The host may have inherited descriptors from whatever started it, and they are not the child's.
#[allow(unsafe_code)]
fn hide_descriptors_from_child() {
    let Ok(listing) = std::fs::read_dir("/dev/fd") else { return };
    let numbers = listing.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|&number| number > 2) {
        // SAFETY: it has just been listed, the listing is still open, and this process has one thread.
        let _ = rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC);
    }
}

/// The host may have been started with these ignored (`nohup`, `&` in a script). A child inherits that, and
/// Ctrl-C would do nothing in its terminal; a signal that is caught here has its default there.
fn restore_signals_for_child() -> io::Result<()> {
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TSTP, Signal::TTIN, Signal::TTOU]
        .iter()
        .try_for_each(|caught| signal(SignalKind::from_raw(caught.as_raw())).map(drop))
}

/// Also returns whether the child ended by itself and left nothing running.
async fn keep(
    spawn: &Spawn,
    fence: Option<Fence>,
    streams: [OwnedFd; 3],
    mut lifeline: UnixStream,
    terminated: &mut tokio::signal::unix::Signal,
) -> io::Result<(Exit, bool)> {
    let exits = signal(SignalKind::child())?;
    // A terminal that nobody has open reads as ended, though its program may open /dev/tty again.
    let _held_open = spawn.terminal.map(|_| streams[0].try_clone()).transpose()?;
    let started = start(spawn, fence, streams);
    // If the host has gone, the child must still be ended.
    let _ = lifeline.write_all(&[if started.is_ok() { STARTED } else { NOT_STARTED }]);
    let (child, mut sandbox) = started?;
    // If this fails, the child dies with the keeper, having been able to change nothing.
    let gate = sandbox.as_mut().map(|sandbox| {
        let to_host = lifeline.try_clone()?;
        sandbox.supervise(child, move |news| _ = (&to_host).write_all(&line(&news)))
    });
    let gate = gate.transpose().map_err(|error| not_confined(&spawn.program, &error))?;
    let mut family = Family { child, exit: None, exits, sandbox };
    lifeline.set_nonblocking(true)?;
    let mut answers =
        tokio::io::BufReader::with_capacity(1024, tokio::net::UnixStream::from_std(lifeline)?).lines();
    let until_unwanted = async {
        while let Ok(Some(answer)) = answers.next_line().await {
            if let Some((gate, (host, is_allowed))) =
                gate.as_ref().zip(serde_json::from_str::<(String, bool)>(&answer).ok())
            {
                gate.answer(&host, is_allowed);
            }
        }
    };
    let may_finish_unasked = tokio::select! {
        () = family.reap_until(|family, _| family.exit.is_some()) => true,
        () = until_unwanted => spawn.stdin || spawn.terminal.is_some(),
        _ = terminated.recv() => false,
    };
    let mut is_clean = family.exit.is_some();
    let first_wait = if may_finish_unasked { BEFORE_TERM } else { Duration::ZERO };
    let escalation = [(first_wait, Signal::TERM), (BEFORE_KILL, Signal::KILL)];
    for (wait, signal) in escalation.into_iter().chain([(BETWEEN_KILLS, Signal::KILL); MOST_KILLS]) {
        if timeout(wait, family.reap_until(|_, none_left| none_left)).await.is_ok() {
            break;
        }
        descendants::signal_all(family.child, signal);
        is_clean = false;
    }
    // Without a subreaper, orphans are not this process's to wait for, but most are still in the group.
    if !cfg!(target_os = "linux") {
        descendants::signal_all(family.child, Signal::KILL);
    }
    family.exit.map(|exit| (exit, is_clean)).ok_or_else(|| io::Error::other("the child could not be ended"))
}

fn not_confined(program: &str, error: &io::Error) -> io::Error {
    let problem =
        format!("cannot start `{program}` in a sandbox: {error}. To do without one, pass --sandbox off");
    io::Error::other(Error::new(ErrorCode::Failed, problem).of_program())
}

fn start(spawn: &Spawn, fence: Option<Fence>, streams: [OwnedFd; 3]) -> io::Result<(Pid, Option<Sandbox>)> {
    let Spawn { program, directory, .. } = spawn;
    // Entered first, because a failed spawn does not say whether the program or the directory is missing.
    std::env::set_current_dir(directory)
        .map_err(|error| io::Error::other(format!("cannot enter {directory}: {error}")))?;
    let mut command = Command::new(program);
    let raw_env = spawn.raw_env.iter().map(|(name, value)| (name, std::ffi::OsStr::from_bytes(value)));
    command.args(&spawn.args).env_clear().envs(raw_env).envs(&spawn.env);
    let prepared = fence.map(|fence| {
        let prepared = Sandbox::prepare(spawn, &fence, &mut command)?;
        mark::set(&fence.runtime_dir).map(|()| prepared)
    });
    let (sandbox, mut confinement) =
        prepared.transpose().map_err(|error| not_confined(program, &error))?.unzip();
    let is_confined = sandbox.is_some();
    let has_terminal = spawn.terminal.is_some();
    let prepare = move || {
        // Either way it leads a process group.
        if has_terminal {
            rustix::process::setsid()?;
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        } else if is_confined {
            rustix::process::setsid()?;
        } else {
            rustix::process::setpgid(None, None)?;
        }
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        io::Result::Ok(())
    };
    let not_started = |error: io::Error| match error.kind() {
        io::ErrorKind::Unsupported if is_confined => not_confined(
            program,
            &io::Error::other("that needs seccomp notifications from Linux 5.19, or else ptrace on x86-64"),
        ),
        _ => io::Error::other(cannot_start(program, &error)),
    };
    let [stdin, stdout, stderr] = streams;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread, so its fork holds no lock that the closure could need.
    unsafe {
        command
            .pre_exec(move || prepare().and_then(|()| confinement.take().map_or(Ok(()), Confinement::enter)));
    }
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().map_err(not_started)?;
    Ok((Pid::from_child(&child), sandbox))
}

struct Family {
    child: Pid,
    exit: Option<Exit>,
    exits: tokio::signal::unix::Signal,
    sandbox: Option<Sandbox>,
}

impl Family {
    /// Reaps until `done`, which is also told whether no process is left.
    async fn reap_until(&mut self, done: impl Fn(&Self, bool) -> bool) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((thread, status))) if status.stopped() => {
                    self.sandbox.iter_mut().for_each(|sandbox| sandbox.take_stop(thread, status));
                    // Stops may never let up, and the lifeline must still be heard.
                    tokio::task::consume_budget().await;
                }
                Ok(Some((pid, status))) if pid == self.child => {
                    self.exit = status
                        .exit_status()
                        .map(Exit::Code)
                        .or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) => {}
                waited if done(self, waited.is_err()) => return,
                _ => match &mut self.sandbox {
                    Some(sandbox) => tokio::select! {
                        _ = self.exits.recv() => {}
                        () = sandbox.finish_slow_call() => {}
                    },
                    None => self.exits.recv().await.unwrap_or_default(),
                },
            }
        }
    }
}

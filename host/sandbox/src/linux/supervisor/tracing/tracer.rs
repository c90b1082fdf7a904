//! Following every thread of the sandbox from one stop to the next. Only the keeper's first thread may do that.

use std::collections::HashMap;
use std::io;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use tokio::sync::mpsc;

use super::handover::{Handover, end_call};
use super::ptrace::{self, Order};
use crate::linux::supervisor::calls::Supervisor;
use crate::linux::supervisor::reply::{Outcome, Reply};
use crate::linux::supervisor::thread::Thread;

const OPTIONS: i32 = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;
const AT_CALL: i32 = libc::SIGTRAP | 0x80;

pub struct Tracer {
    supervisor: Supervisor,
    handovers: HashMap<Pid, Handover>,
    finishing: mpsc::UnboundedSender<(Pid, Outcome)>,
    finished: mpsc::UnboundedReceiver<(Pid, Outcome)>,
}

impl Tracer {
    /// The child then stops as its program starts.
    pub fn ask_to_be_traced() -> io::Result<()> {
        // A handover needs that too.
        Thread::new(rustix::process::getpid()).borrow(0)?;
        ptrace::ask_to_be_traced()
    }

    pub fn attach(child: Pid, supervisor: Supervisor) -> io::Result<Self> {
        let wait_for_stop =
            || rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::UNTRACED));
        // Only a thread that was seized can be left stopped by a signal, as job control needs.
        wait_for_stop()?;
        ptrace::order(child, Order::Detach(libc::SIGSTOP))?;
        wait_for_stop()?;
        ptrace::order(child, Order::Seize(OPTIONS))?;
        rustix::process::kill_process(child, Signal::CONT)?;
        let (finishing, finished) = mpsc::unbounded_channel();
        Ok(Self { supervisor, handovers: HashMap::new(), finishing, finished })
    }

    pub fn take_stop(&mut self, thread: Pid, status: WaitStatus) {
        let (signal, event) = (status.stopping_signal().unwrap_or_default(), status.as_raw() >> 16);
        let handled = match event {
            0 if signal == AT_CALL => self.advance_handover(thread),
            0 => self.resume(thread, signal),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => ptrace::order(thread, Order::Listen),
            libc::PTRACE_EVENT_STOP => self.resume(thread, 0),
            _ => {
                // It can only be from a thread that had this id before, and was killed.
                self.handovers.remove(&thread);
                if event == libc::PTRACE_EVENT_SECCOMP {
                    self.answer_call(thread)
                } else {
                    self.resume(thread, 0)
                }
            }
        };
        end_if_failed(thread, handled);
    }

    /// Cancel safe.
    pub async fn finish_slow_call(&mut self) {
        if let Some((thread, outcome)) = self.finished.recv().await {
            end_if_failed(thread, self.send(thread, outcome));
        }
    }

    fn resume(&self, thread: Pid, signal: i32) -> io::Result<()> {
        let is_in_handover = self.handovers.contains_key(&thread);
        ptrace::order(
            thread,
            if is_in_handover { Order::ContinueToCall(signal) } else { Order::Continue(signal) },
        )
    }

    fn answer_call(&mut self, thread: Pid) -> io::Result<()> {
        let at = ptrace::registers(thread)?;
        let arguments = [at.rdi, at.rsi, at.rdx, at.r10, at.r8, at.r9];
        let outcome = self.supervisor.answer(thread, (at.orig_rax as i32).into(), arguments);
        self.send(thread, outcome)
    }

    fn advance_handover(&mut self, thread: Pid) -> io::Result<()> {
        let going_on = self.handovers.remove(&thread).map(|handover| handover.advance(thread)).transpose()?;
        self.handovers.extend(going_on.flatten().map(|handover| (thread, handover)));
        self.resume(thread, 0)
    }

    fn send(&mut self, thread: Pid, outcome: Outcome) -> io::Result<()> {
        let registers = ptrace::registers(thread)?;
        match outcome {
            Ok(Reply::Continue) => {}
            Ok(Reply::Done) => end_call(thread, &registers, 0)?,
            Ok(Reply::Opened { file, closes_on_exec }) => {
                self.handovers.insert(thread, Handover::begin(thread, registers, file, closes_on_exec)?);
            }
            Ok(Reply::Slow(finish)) => {
                let finishing = self.finishing.clone();
                let started =
                    std::thread::Builder::new().spawn(move || drop(finishing.send((thread, finish()))));
                return started.map(drop).or_else(|_| self.send(thread, Err(Errno::AGAIN)));
            }
            Err(errno) => end_call(thread, &registers, (-errno.raw_os_error()).into())?,
        }
        self.resume(thread, 0)
    }
}

/// It would stay stopped for ever. Mostly it has been killed already.
fn end_if_failed(thread: Pid, handled: io::Result<()>) {
    if handled.is_err_and(|error| Errno::from_io_error(&error) != Some(Errno::SRCH)) {
        let _ = rustix::process::kill_process(thread, Signal::KILL);
    }
}

//! Giving a traced thread a descriptor. ptrace has no request for that, so the thread is made to open a pair of sockets,
//! receive the descriptor on one of them, and close both.

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::Pid;

use super::ptrace::{self, Registers};
use crate::linux::supervisor::descriptors::send_descriptor;
use crate::linux::supervisor::thread::Thread;

/// Code may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;
/// A `msghdr`, and then the control message for one descriptor.
const HEADER_SIZE: u64 = 56;
const CONTROL_SIZE: u64 = 24;
const SYSCALL_INSTRUCTION_SIZE: u64 = 2;

/// The call that the thread is making for us.
enum Step {
    OpeningPair(OwnedFd),
    ClosingSender { receiver: u64 },
    Receiving { receiver: u64 },
    ClosingReceiver { result: i64 },
}

pub struct Handover {
    /// As they were at the thread's own call.
    saved: Registers,
    blocked_signals: u64,
    closes_on_exec: bool,
    step: Step,
    /// A thread stops as it enters a call, and again as it leaves.
    is_inside_call: bool,
}

fn with_call(saved: &Registers, call: libc::c_long, [rdi, rsi, rdx, r10]: [u64; 4]) -> Registers {
    Registers { orig_rax: call.cast_unsigned(), rax: call.cast_unsigned(), rdi, rsi, rdx, r10, ..*saved }
}

/// Has the thread go on from its own call with this result.
pub fn end_call(thread: Pid, saved: &Registers, result: i64) -> io::Result<()> {
    ptrace::set_registers(thread, &Registers { orig_rax: u64::MAX, rax: result.cast_unsigned(), ..*saved })
}

impl Handover {
    /// In the place of the call at which the thread is stopped.
    pub fn begin(thread: Pid, saved: Registers, file: OwnedFd, closes_on_exec: bool) -> io::Result<Self> {
        // A handler would run between our calls.
        let blocked_signals = ptrace::replace_blocked_signals(thread, u64::MAX)?;
        let handover = Self {
            saved,
            blocked_signals,
            closes_on_exec,
            step: Step::OpeningPair(file),
            is_inside_call: true,
        };
        let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC;
        let arguments = [libc::AF_UNIX as u64, kind as u64, 0, handover.memory()];
        ptrace::set_registers(thread, &with_call(&saved, libc::SYS_socketpair, arguments))?;
        Ok(handover)
    }

    fn memory(&self) -> u64 {
        self.saved.rsp.wrapping_sub(RED_ZONE + HEADER_SIZE + CONTROL_SIZE) & !7
    }

    /// At each of the thread's stops at a call. Returns `None` once it is over.
    pub fn advance(mut self, thread: Pid) -> io::Result<Option<Self>> {
        self.is_inside_call = !self.is_inside_call;
        if self.is_inside_call {
            return Ok(Some(self));
        }
        let (memory, result) = (self.memory(), ptrace::registers(thread)?.rax.cast_signed());
        let number_at = |offset: u64| {
            let bytes = Thread::new(thread).read(memory.wrapping_add(offset), 4)?;
            io::Result::Ok(bytes.first_chunk().map_or(-1, |bytes| i32::from_ne_bytes(*bytes)))
        };
        let (step, call, arguments) = match self.step {
            Step::OpeningPair(ref file) if result == 0 => {
                let (sender, receiver) = (number_at(0)?, number_at(4)? as u64);
                // If this fails, so does the receiving.
                let _ = Thread::new(thread).borrow(sender).and_then(|sender| send_descriptor(sender, file));
                // First, so that the file gets the lowest free number, as it would from `open`.
                (Step::ClosingSender { receiver }, libc::SYS_close, [sender as u64, 0, 0, 0])
            }
            Step::ClosingSender { receiver } => {
                let header = [0, 0, 0, 0, memory.wrapping_add(HEADER_SIZE), CONTROL_SIZE, 0];
                ptrace::write_words(thread, memory, &[&header[..], &[0, 0, u64::MAX]].concat())?;
                let flags = libc::MSG_DONTWAIT | if self.closes_on_exec { libc::MSG_CMSG_CLOEXEC } else { 0 };
                (Step::Receiving { receiver }, libc::SYS_recvmsg, [receiver, memory, flags as u64, 0])
            }
            Step::Receiving { receiver } => {
                let descriptor = number_at(HEADER_SIZE + 16)?;
                let result = if descriptor < 0 { -libc::EACCES } else { descriptor };
                (Step::ClosingReceiver { result: result.into() }, libc::SYS_close, [receiver, 0, 0, 0])
            }
            Step::OpeningPair(_) => return self.end(thread, result),
            Step::ClosingReceiver { result } => return self.end(thread, result),
        };
        let again = Registers { rip: self.saved.rip.wrapping_sub(SYSCALL_INSTRUCTION_SIZE), ..self.saved };
        ptrace::set_registers(thread, &with_call(&again, call, arguments))?;
        Ok(Some(Self { step, ..self }))
    }

    fn end(self, thread: Pid, result: i64) -> io::Result<Option<Self>> {
        ptrace::replace_blocked_signals(thread, self.blocked_signals)?;
        end_call(thread, &self.saved, result).map(|()| None)
    }
}

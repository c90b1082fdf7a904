//! The ptrace requests that the tracer makes. Each fails if the thread has been killed meanwhile.

#![allow(unsafe_code)]

use std::io;

pub use libc::user_regs_struct as Registers;
use rustix::process::Pid;

/// # Safety
///
/// If the request takes `data` as a pointer, it must lead to what that request reads or writes.
unsafe fn request(request: libc::c_uint, thread: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller has seen to it.
    match unsafe { libc::syscall(libc::SYS_ptrace, request as usize, thread as usize, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy)]
pub enum Order {
    /// With these options.
    Seize(i32),
    /// Each with a signal to deliver, or 0.
    Detach(i32),
    Continue(i32),
    ContinueToCall(i32),
    /// Stay stopped, as a shell's job does, until a signal says otherwise.
    Listen,
}

pub fn ask_to_be_traced() -> io::Result<()> {
    // SAFETY: it takes nothing.
    unsafe { request(libc::PTRACE_TRACEME as _, 0, 0, 0) }
}

pub fn order(thread: Pid, order: Order) -> io::Result<()> {
    let (name, number) = match order {
        Order::Seize(options) => (libc::PTRACE_SEIZE, options),
        Order::Detach(signal) => (libc::PTRACE_DETACH, signal),
        Order::Continue(signal) => (libc::PTRACE_CONT, signal),
        Order::ContinueToCall(signal) => (libc::PTRACE_SYSCALL, signal),
        Order::Listen => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: each of these takes a number.
    unsafe { request(name as _, thread.as_raw_pid(), 0, number as usize) }
}

pub fn registers(thread: Pid) -> io::Result<Registers> {
    // SAFETY: they are only numbers, and the request writes just that type.
    unsafe {
        let mut registers: Registers = std::mem::zeroed();
        request(libc::PTRACE_GETREGS as _, thread.as_raw_pid(), 0, &raw mut registers as usize)?;
        Ok(registers)
    }
}

pub fn set_registers(thread: Pid, registers: &Registers) -> io::Result<()> {
    // SAFETY: the request reads that type.
    unsafe {
        request(libc::PTRACE_SETREGS as _, thread.as_raw_pid(), 0, std::ptr::from_ref(registers) as usize)
    }
}

/// Returns the signals that were blocked before.
pub fn replace_blocked_signals(thread: Pid, blocked: u64) -> io::Result<u64> {
    let mut before = 0_u64;
    // SAFETY: each is given the size of what it reads or writes.
    unsafe {
        request(libc::PTRACE_GETSIGMASK, thread.as_raw_pid(), size_of::<u64>(), &raw mut before as usize)?;
        request(libc::PTRACE_SETSIGMASK, thread.as_raw_pid(), size_of::<u64>(), &raw const blocked as usize)?;
    }
    Ok(before)
}

pub fn write_words(thread: Pid, address: u64, words: &[u64]) -> io::Result<()> {
    let mut places = (address as usize..).step_by(size_of::<u64>()).zip(words);
    // SAFETY: it takes the word itself, and writes only in the thread's memory.
    places.try_for_each(|(place, word)| unsafe {
        request(libc::PTRACE_POKEDATA as _, thread.as_raw_pid(), place, *word as usize)
    })
}

//! Calls that come as seccomp notifications.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::Pid;

use super::calls::Supervisor;
use super::reply::{Outcome, Reply, errno_of};

/// From Linux 6.6, the two threads hand their processor straight to each other.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Returns once no process of the sandbox is left.
pub fn answer_all(listener: OwnedFd, mut supervisor: Supervisor) {
    let listener = Arc::new(listener);
    // SAFETY: this request takes a number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    loop {
        // SAFETY: it holds only numbers, and the kernel wants them zero.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: that is the type of this request.
        match unsafe { control(&listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
            Ok(_) => {
                let thread = Pid::from_raw(call.pid.cast_signed()).ok_or(Errno::SRCH);
                let outcome =
                    thread.and_then(|thread| supervisor.answer(thread, call.data.nr.into(), call.data.args));
                send(&listener, call.id, outcome);
            }
            // A call has been interrupted, or this one.
            Err(Errno::NOENT | Errno::INTR) if !is_deserted(&listener) => {}
            Err(_) => return,
        }
    }
}

fn is_deserted(listener: &OwnedFd) -> bool {
    let mut polled = [PollFd::new(listener, PollFlags::IN)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().contains(PollFlags::HUP)
}

/// # Safety
///
/// `T` must be the type that `request` takes.
unsafe fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
    // SAFETY: the caller has seen to it.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        -1 => Err(errno_of(std::io::Error::last_os_error())),
        result => Ok(result),
    }
}

fn send(listener: &Arc<OwnedFd>, id: u64, outcome: Outcome) {
    let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
    match outcome {
        Ok(Reply::Done) => {}
        Ok(Reply::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        Ok(Reply::Opened { file, closes_on_exec }) => {
            match add_descriptor(listener, id, file, closes_on_exec) {
                Ok(descriptor) => response.val = descriptor.into(),
                Err(errno) => response.error = -errno.raw_os_error(),
            }
        }
        Ok(Reply::Slow(finish)) => {
            let listener = listener.clone();
            match std::thread::Builder::new().spawn(move || send(&listener, id, finish())) {
                Ok(_) => return,
                Err(_) => response.error = -libc::EAGAIN,
            }
        }
        Err(errno) => response.error = -errno.raw_os_error(),
    }
    // SAFETY: that is the type of this request. It fails if the thread has been killed.
    while unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) } == Err(Errno::INTR) {}
}

/// Ours is closed before the child goes on, since a file that is open for writing cannot be run.
fn add_descriptor(listener: &OwnedFd, id: u64, file: OwnedFd, closes_on_exec: bool) -> Result<i32, Errno> {
    let newfd_flags = if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 };
    let mut request = libc::seccomp_notif_addfd {
        id,
        flags: 0,
        srcfd: file.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags,
    };
    // SAFETY: that is the type of this request.
    rustix::io::retry_on_intr(|| unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) })
}

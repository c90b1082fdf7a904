//! Whether this system allows a supervisor, and starting one.

use std::io;
use std::os::unix::net::UnixStream;

use rustix::process::Pid;

use super::calls::Supervisor;
use super::descriptors::receive_descriptor;
use super::notifications;
use super::thread::Thread;
#[cfg(target_arch = "x86_64")]
pub use super::tracing::Tracer;
#[cfg(not(target_arch = "x86_64"))]
pub use super::untraceable::Tracer;
use crate::linux::filter::KNOWS_THIS_MACHINE;

pub fn check_support(is_network_closed: bool) -> io::Result<()> {
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let need = if !KNOWS_THIS_MACHINE {
        "an x86-64 or 64-bit Arm processor"
    } else if yama.trim() == "3" || (yama.trim() == "2" && !rustix::process::geteuid().is_root()) {
        "kernel.yama.ptrace_scope to be 0 or 1"
    } else if is_network_closed && Thread::new(rustix::process::getpid()).borrow(0).is_err() {
        "the system call pidfd_getfd, unless sandbox.network is \"open\"; Docker allows it with --cap-add SYS_PTRACE"
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("that needs {need}")))
}

impl Supervisor {
    /// Returns a tracer, which its caller must drive, unless the child has sent a listener.
    pub fn start(self, child: Pid, from_child: &UnixStream) -> io::Result<Option<Tracer>> {
        let Some(listener) = receive_descriptor(from_child) else {
            return Tracer::attach(child, self).map(Some);
        };
        std::thread::Builder::new().spawn(|| notifications::answer_all(listener, self))?;
        Ok(None)
    }
}

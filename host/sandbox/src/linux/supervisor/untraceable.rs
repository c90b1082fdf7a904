//! A machine for which no tracer is written, so that its sandbox needs notifications.

use std::io;

use rustix::process::{Pid, WaitStatus};

use super::calls::Supervisor;

pub enum Tracer {}

impl Tracer {
    pub fn ask_to_be_traced() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn attach(_: Pid, _: Supervisor) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take_stop(&mut self, _: Pid, _: WaitStatus) {}

    pub async fn finish_slow_call(&mut self) {}
}

//! A system other than Linux, which refuses every sandbox.

use std::io;
use std::process::Command;
use std::sync::Arc;

use hotplate_protocol::link::{SandboxNews, Spawn};
use rustix::process::{Pid, WaitStatus};

use crate::fence::Fence;

pub enum Sandbox {}
pub enum Confinement {}
pub enum Gate {}

pub fn check_support(_: bool) -> io::Result<()> {
    Err(needs_linux())
}

fn needs_linux() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "that needs Linux")
}

impl Sandbox {
    pub fn prepare(_: &Spawn, _: &Fence, _: &mut Command) -> io::Result<(Self, Confinement)> {
        Err(needs_linux())
    }

    pub fn supervise(&mut self, _: Pid, _: impl Fn(SandboxNews)) -> io::Result<Arc<Gate>> {
        match *self {}
    }

    pub fn take_stop(&mut self, _: Pid, _: WaitStatus) {}

    pub async fn finish_slow_call(&mut self) {}
}

impl Confinement {
    pub fn enter(self) -> io::Result<()> {
        match self {}
    }
}

impl Gate {
    pub fn answer(&self, _: &str, _: bool) {}
}

//! A system other than Linux, which refuses every sandbox.

use std::io;

use hotplate_protocol::link::Spawn;
use tempfile::TempDir;

use super::fence::Fence;

pub enum Confinement {}

impl Confinement {
    pub fn prepare(_: &Spawn, _: &Fence) -> io::Result<(Self, TempDir)> {
        Err(io::Error::other("that needs Linux"))
    }

    pub fn enter(self) -> io::Result<()> {
        match self {}
    }
}

pub mod mark {
    pub fn may_be_on(_: i32) -> bool {
        false
    }
}

//! `hotplate` at a real terminal.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};

use super::*;

pub struct Terminal {
    master: File,
    screen: String,
}

impl Terminal {
    pub fn run(sandbox: &Sandbox, args: &[&str]) -> (Self, std::process::Child) {
        Self::of(&mut sandbox.command(&[&["run"], args].concat()))
    }

    pub fn of(command: &mut std::process::Command) -> (Self, std::process::Child) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let run = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        (Self { master: master.into(), screen: String::new() }, run)
    }

    /// Returns what has appeared, up to and including `wanted`.
    pub fn until(&mut self, wanted: &str) -> String {
        let end = wait_for(wanted, || {
            let _ = self.master.read_to_string(&mut self.screen);
            self.screen.find(wanted)
        });
        self.screen.drain(..end + wanted.len()).collect()
    }

    pub fn types(&mut self, line: &str) {
        writeln!(self.master, "{line}").unwrap();
    }
}

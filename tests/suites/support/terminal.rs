//! `hotplate run` at a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::*;

pub struct Terminal {
    master: File,
    screen: String,
}

impl Terminal {
    pub fn run(sandbox: &Sandbox, args: &[&str]) -> (Self, std::process::Child) {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let slave = || {
            rustix::fs::open(std::ffi::OsStr::from_bytes(name.as_bytes()), flags, rustix::fs::Mode::empty())
                .unwrap()
        };
        let run = sandbox
            .command(&[&["run"], args].concat())
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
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

//! Starting Python or Node.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
#[cfg(target_os = "linux")]
use std::os::unix::process::CommandExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};

use hotplate_sdk::{Error, Exit, Result};
use rustix::io::FdFlags;

use crate::sdks::Language;

/// It is in the worker's process group, and prints to the worker's output, which is the log.
pub struct Interpreter(Child);

impl Interpreter {
    /// It does not get the `withheld` variables, which its own children would inherit.
    pub fn start(
        program: &Path,
        language: Language,
        start: &Path,
        withheld: &BTreeSet<String>,
    ) -> Result<(Self, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut command = Command::new(program);
        command
            .args((language == Language::Python).then_some("-u"))
            .arg(start)
            .arg(theirs.as_raw_fd().to_string());
        withheld.iter().for_each(|name| _ = command.env_remove(name));
        #[cfg(target_os = "linux")]
        // SAFETY: this is one system call, which may be made between fork and exec. A script that spins would not
        // notice that its worker and its host have both been killed.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
            });
        }
        let child = command.spawn().map_err(|error| {
            let wanted = if language == Language::Python { "Python 3.10" } else { "Node 20" };
            let problem = match error.kind() {
                io::ErrorKind::NotFound if program.is_absolute() => "is not there".to_owned(),
                io::ErrorKind::NotFound => "is not on the host's PATH".to_owned(),
                _ => format!("cannot be started ({error})"),
            };
            Error::failed(format_args!(
                "`{}` {problem}; install {wanted} or later, or name one as `interpreter` in the plugin's table",
                program.display()
            ))
        })?;
        Ok((Self(child), socket))
    }

    /// How it has ended, if it has.
    pub fn ending(&mut self) -> Option<Exit> {
        let status = self.0.try_wait().ok()??;
        status.code().map(Exit::Code).or(status.signal().map(Exit::Signal))
    }

    /// For one whose socket has closed. Completes "the plugin …".
    pub fn how_it_ended(&mut self) -> String {
        for _ in 0..200 {
            if let Some(exit) = self.ending() {
                return exit.to_string();
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        "closed its link".to_owned()
    }
}

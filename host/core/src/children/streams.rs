//! A child's three standard streams: pipes, or a terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use hotplate_protocol::link::{Spawn, TerminalSize};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The host's end of one.
pub struct Stream(AsyncFd<OwnedFd>);

impl Stream {
    #[allow(unsafe_code)]
    fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned, and it is never replaced.
        Ok(Self(unsafe { AsyncFd::register(end) }?))
    }

    /// A terminal that nobody has open any more fails instead of ending.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.async_io(Interest::READABLE, |_| self.read_now(buffer)).await
    }

    pub fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.writable().await?;
            // A full terminal that has been hung up is always ready, and never takes anything.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(written) = ready.try_io(|end| Ok(rustix::io::write(end, bytes)?)) {
                bytes = &bytes[written?..];
            }
        }
        Ok(())
    }

    pub fn resize(&self, TerminalSize { columns, rows }: TerminalSize) -> io::Result<()> {
        Ok(termios::tcsetwinsize(
            &self.0,
            Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 },
        )?)
    }
}

pub struct Streams {
    pub stdin: Option<Stream>,
    pub stdout: Stream,
    pub stderr: Option<Stream>,
    /// For resizing a terminal, which must not wait for its input to be read.
    pub control: Option<Stream>,
}

impl Streams {
    /// Also returns the child's ends.
    pub fn open(spawn: &Spawn) -> io::Result<(Self, [OwnedFd; 3])> {
        spawn.terminal.map_or_else(|| Self::pipes(spawn), Self::terminal)
    }

    fn pipes(spawn: &Spawn) -> io::Result<(Self, [OwnedFd; 3])> {
        let (stdin, their_stdin) = if spawn.stdin {
            let (reader, writer) = io::pipe()?;
            (Some(Stream::new(writer)?), reader.into())
        } else {
            (None, File::open("/dev/null")?.into())
        };
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = if spawn.merge_output {
            (None, their_stdout.try_clone()?)
        } else {
            let (reader, writer) = io::pipe()?;
            (Some(Stream::new(reader)?), writer)
        };
        let theirs = [their_stdin, their_stdout.into(), their_stderr.into()];
        Ok((Self { stdin, stdout: Stream::new(stdout)?, stderr, control: None }, theirs))
    }

    fn terminal(size: TerminalSize) -> io::Result<(Self, [OwnedFd; 3])> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
        #[cfg(target_os = "linux")]
        let flags = flags | OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags)?;
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        let name = pty::ptsname(&ours, Vec::new())?;
        let theirs =
            rustix::fs::open(&*name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        // So that Backspace erases a whole character.
        let mut modes = termios::tcgetattr(&theirs)?;
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        let (stdin, stdout, control) =
            (Stream::new(ours.try_clone()?)?, Stream::new(ours.try_clone()?)?, Stream::new(ours)?);
        control.resize(size)?;
        Ok((
            Self { stdin: Some(stdin), stdout, stderr: None, control: Some(control) },
            [theirs.try_clone()?, theirs.try_clone()?, theirs],
        ))
    }
}

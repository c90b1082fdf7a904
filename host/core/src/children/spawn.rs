//! The host's side of a keeper.
//!
//! The keeper's standard input is a socket: the lifeline. Down it go one byte that carries the child's
//! three standard streams, then the [`Spawn`] as a line of JSON. Back comes how the child ended.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;

use hotplate_protocol::link::{Exit, Spawn};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::helper;
use crate::state::to_json;

pub struct Pipes {
    pub stdin: Option<pipe::Sender>,
    pub stdout: pipe::Receiver,
    pub stderr: Option<pipe::Receiver>,
}

pub struct Kept {
    keeper: tokio::process::Child,
    lifeline: UnixStream,
}

fn output_pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
}

impl Kept {
    pub async fn start(spawn: &Spawn) -> io::Result<(Self, Pipes)> {
        let (stdin, their_stdin): (_, OwnedFd) = if spawn.stdin {
            let (reader, writer) = io::pipe()?;
            (Some(pipe::Sender::from_owned_fd(writer.into())?), reader.into())
        } else {
            (None, File::open("/dev/null")?.into())
        };
        let (stdout, their_stdout) = output_pipe()?;
        let (stderr, their_stderr) = if spawn.merge_output { None } else { Some(output_pipe()?) }.unzip();

        let (lifeline, their_lifeline) = std::os::unix::net::UnixStream::pair()?;
        let streams =
            [&their_stdin, &their_stdout, their_stderr.as_ref().unwrap_or(&their_stdout)].map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        rustix::net::sendmsg(&lifeline, &[IoSlice::new(b" ")], &mut control, SendFlags::empty())?;

        let mut command = tokio::process::Command::from(helper::command(helper::KEEPER)?);
        command.env_clear().stdin(OwnedFd::from(their_lifeline)).stdout(Stdio::null()).stderr(Stdio::null());
        let keeper = command.spawn()?;
        drop(command);
        lifeline.set_nonblocking(true)?;
        let mut lifeline = UnixStream::from_std(lifeline)?;
        lifeline.write_all(&[&to_json(spawn)[..], b"\n"].concat()).await?;
        Ok((Self { keeper, lifeline }, Pipes { stdin, stdout, stderr }))
    }

    /// Waits until the child and all its descendants have gone.
    pub async fn outcome(&mut self) -> Result<Exit, String> {
        let mut report = Vec::new();
        let _ = self.lifeline.read_to_end(&mut report).await;
        serde_json::from_slice(&report)
            .unwrap_or_else(|_| Err("the process that kept the child was killed".to_owned()))
    }

    pub async fn end(self) {
        let Self { mut keeper, lifeline } = self;
        drop(lifeline);
        let _ = keeper.wait().await;
    }
}

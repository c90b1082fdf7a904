//! The host's side of a keeper.
//!
//! The keeper's standard input is a socket: the lifeline. Down it go one byte that carries the child's
//! three standard streams, then the [`Spawn`] and its [`Fence`] as a line of JSON. Back comes one byte that
//! says whether the child started, and then how it ended.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;

use hotplate_protocol::link::{Exit, Spawn};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::to_json;
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::streams::Streams;
use crate::executable;
use crate::sandbox::Fence;

pub const STARTED: u8 = b'+';
pub const NOT_STARTED: u8 = b'-';

/// A shortage that may pass is `overloaded`, so that a caller can tell it from a program that cannot run.
pub fn cannot_start(program: &str, error: &io::Error) -> Error {
    let is_shortage = matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM)
    );
    let code = if is_shortage { ErrorCode::Overloaded } else { ErrorCode::Failed };
    Error::new(code, format_args!("cannot start `{program}`: {error}"))
}

fn keeper_killed() -> Error {
    Error::new(ErrorCode::Failed, "the process that kept the child was killed")
}

pub struct Kept {
    keeper: tokio::process::Child,
    lifeline: UnixStream,
}

impl Kept {
    /// Returns once the child is running.
    pub async fn start(spawn: &Spawn, fence: Option<&Fence>) -> Result<(Self, Streams), Error> {
        let (mut kept, streams) =
            Self::launch(spawn, fence).await.map_err(|error| cannot_start(&spawn.program, &error))?;
        if kept.lifeline.read_u8().await.is_ok_and(|byte| byte == STARTED) {
            return Ok((kept, streams));
        }
        let problem = kept.outcome().await.err().unwrap_or_else(keeper_killed);
        kept.end().await;
        Err(problem)
    }

    async fn launch(spawn: &Spawn, fence: Option<&Fence>) -> io::Result<(Self, Streams)> {
        let (ours, theirs) = Streams::open(spawn)?;
        let (lifeline, their_lifeline) = std::os::unix::net::UnixStream::pair()?;
        let streams = theirs.each_ref().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        rustix::net::sendmsg(&lifeline, &[IoSlice::new(b" ")], &mut control, SendFlags::empty())?;

        let mut command = tokio::process::Command::from(executable::command(executable::KEEPER)?);
        command.env_clear().stdin(OwnedFd::from(their_lifeline)).stdout(Stdio::null()).stderr(Stdio::null());
        let keeper = command.spawn()?;
        drop(command);
        lifeline.set_nonblocking(true)?;
        let mut lifeline = UnixStream::from_std(lifeline)?;
        lifeline.write_all(&[&to_json(&(spawn, fence))[..], b"\n"].concat()).await?;
        Ok((Self { keeper, lifeline }, ours))
    }

    /// Waits until the child and all its descendants have gone.
    pub async fn outcome(&mut self) -> Result<Exit, Error> {
        let mut report = Vec::new();
        let _ = self.lifeline.read_to_end(&mut report).await;
        serde_json::from_slice(&report).unwrap_or_else(|_| Err(keeper_killed()))
    }

    pub async fn end(self) {
        let Self { mut keeper, lifeline } = self;
        drop(lifeline);
        let _ = keeper.wait().await;
    }
}

//! The host's side of a keeper.
//!
//! A keeper is handed the child's three standard streams and a socket: the lifeline. Down that goes the [`Spawn`] and its
//! [`Fence`] as a line of JSON. Back comes one byte that says whether the child started, and then how it ended.

use std::io;
use std::os::fd::AsFd;

use hotplate_protocol::link::{Exit, Spawn};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::to_json;
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::pool::{Keeper, Pool};
use super::streams::Streams;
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
    Error::new(code, format_args!("cannot start `{program}`: {error}")).of_program()
}

fn keeper_killed() -> Error {
    Error::new(ErrorCode::Failed, "the process that kept the child was killed")
}

pub struct Kept {
    keeper: Keeper,
    lifeline: UnixStream,
}

impl Kept {
    /// Returns once the child is running.
    pub async fn start(pool: &Pool, spawn: &Spawn, fence: Option<&Fence>) -> Result<(Self, Streams), Error> {
        let (mut kept, streams) =
            Self::launch(pool, spawn, fence).await.map_err(|error| cannot_start(&spawn.program, &error))?;
        if kept.lifeline.read_u8().await.is_ok_and(|byte| byte == STARTED) {
            return Ok((kept, streams));
        }
        let problem = kept.outcome().await.err().unwrap_or_else(keeper_killed);
        kept.end().await;
        Err(problem)
    }

    async fn launch(pool: &Pool, spawn: &Spawn, fence: Option<&Fence>) -> io::Result<(Self, Streams)> {
        let (ours, theirs) = Streams::open(spawn)?;
        let (lifeline, their_lifeline) = std::os::unix::net::UnixStream::pair()?;
        let [stdin, stdout, stderr] = theirs.each_ref().map(AsFd::as_fd);
        let keeper = pool.hand(&[their_lifeline.as_fd(), stdin, stdout, stderr])?;
        drop((theirs, their_lifeline));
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

    /// Returns once the child and all its descendants have gone.
    pub async fn end(self) {
        drop(self.lifeline);
        self.keeper.end().await;
    }

    /// After its outcome.
    pub fn release(self, pool: &Pool) {
        pool.put_back(self.keeper);
    }
}

//! The host's side of a keeper.
//!
//! A keeper is handed the child's three standard streams and a socket: the lifeline. Down that goes the [`Spawn`] and its
//! [`Fence`] as a line of JSON. Back comes one byte that says whether the child started, a line for each piece of news from
//! its sandbox, and a line that says how it ended. Further lines down answer for the hosts that the sandbox asks about.

use std::io;
use std::os::fd::AsFd;

use hotplate_protocol::link::{Exit, SandboxNews, Spawn};
use hotplate_protocol::tool_link::line;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_sandbox::Fence;
use rustix::io::Errno;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::pool::{Keeper, Pool};
use super::streams::Streams;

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
        let problem =
            kept.outcome(drop, mpsc::unbounded_channel().1).await.err().unwrap_or_else(keeper_killed);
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
        lifeline.write_all(&line(&(spawn, fence))).await?;
        Ok((Self { keeper, lifeline }, ours))
    }

    /// Waits until the child and all its descendants have gone. Meanwhile it passes on its sandbox's news, and the `answers`.
    pub async fn outcome(
        &mut self,
        take_news: impl Fn(SandboxNews),
        mut answers: mpsc::UnboundedReceiver<(String, bool)>,
    ) -> Result<Exit, Error> {
        let (from_keeper, mut to_keeper) = self.lifeline.split();
        let mut reports = BufReader::with_capacity(1024, from_keeper).lines();
        loop {
            tokio::select! {
                Some(answer) = answers.recv() => drop(to_keeper.write_all(&line(&answer)).await),
                report = reports.next_line() => {
                    let report = report.ok().flatten().unwrap_or_default();
                    match serde_json::from_str(&report) {
                        Ok(news) => take_news(news),
                        Err(_) => return serde_json::from_str(&report).unwrap_or_else(|_| Err(keeper_killed())),
                    }
                }
            }
        }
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

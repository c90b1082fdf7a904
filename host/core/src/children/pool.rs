//! Keepers between one child and the next. Starting a keeper costs more than a short command does.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::executable;

const LONGEST_REST: Duration = Duration::from_secs(1);

/// A child's lifeline, and its three standard streams.
pub type Handover<'a> = [BorrowedFd<'a>; 4];

pub struct Keeper {
    process: tokio::process::Child,
    /// Its standard input. It exits once that has closed and it has no child.
    mailbox: UnixStream,
}

impl Keeper {
    fn start() -> io::Result<Self> {
        let (mailbox, theirs) = UnixStream::pair()?;
        let mut command = tokio::process::Command::from(executable::command(executable::KEEPER)?);
        command.env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { process: command.spawn()?, mailbox })
    }

    /// It never waits, since the mailbox is empty.
    fn hand(&self, handover: &Handover<'_>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(handover));
        rustix::net::sendmsg(&self.mailbox, &[IoSlice::new(b" ")], &mut control, SendFlags::empty())?;
        Ok(())
    }

    pub async fn end(self) {
        let Self { mut process, mailbox } = self;
        drop(mailbox);
        let _ = process.wait().await;
    }
}

/// Dropping the second ends the wait for its rest to be over.
type Resting = (Keeper, oneshot::Sender<()>);

#[derive(Clone)]
pub struct Pool {
    resting: Arc<Mutex<Vec<Resting>>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Pool {
    pub fn new(tasks: &TaskTracker, stopping: &CancellationToken) -> Self {
        Self { resting: Arc::default(), tasks: tasks.clone(), stopping: stopping.clone() }
    }

    /// Gives a child to the keeper that has rested least, or else to a new one.
    pub fn hand(&self, handover: &Handover<'_>) -> io::Result<Keeper> {
        while let Some((keeper, _)) = self.resting.lock().pop() {
            match keeper.hand(handover) {
                Ok(()) => return Ok(keeper),
                Err(_) => drop(self.tasks.spawn(keeper.end())),
            }
        }
        let keeper = Keeper::start()?;
        keeper.hand(handover).map(|()| keeper)
    }

    pub fn put_back(&self, keeper: Keeper) {
        let (pool, (notice, taken)) = (self.clone(), oneshot::channel());
        self.resting.lock().push((keeper, notice));
        self.tasks.spawn(async move {
            pool.stopping.run_until_cancelled(tokio::time::timeout(LONGEST_REST, taken)).await;
            let unwanted = pool.resting.lock().extract_if(.., |(_, notice)| notice.is_closed()).next();
            if let Some((keeper, _)) = unwanted {
                keeper.end().await;
            }
        });
    }
}

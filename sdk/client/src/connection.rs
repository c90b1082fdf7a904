//! Opening a socket, and reading frames from it.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use hotplate_protocol::frame::FrameSplitter;
use hotplate_protocol::link::LONGEST_MESSAGE;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::{Ack, ServerFrame};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::Error;

/// A host greets only once its plugins have loaded, which may take it this long.
const ACK_PATIENCE: Duration = Duration::from_secs(30);

/// Pauses that double from 2 ms to a second.
#[derive(Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    /// Waits for the next pause.
    pub async fn wait(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(2), Duration::from_secs(1));
        tokio::time::sleep(self.0).await;
    }
}

pub(crate) struct Frames {
    socket: OwnedReadHalf,
    splitter: FrameSplitter,
}

impl Frames {
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<ServerFrame, Error> {
        loop {
            if let Some(frame) = self.splitter.next_frame().map_err(Error::Call)? {
                return Ok(ServerFrame::parse(frame)?);
            }
            if !matches!(self.socket.read_buf(self.splitter.writable()).await, Ok(1..)) {
                return Err(Error::Disconnected);
            }
        }
    }
}

pub(crate) async fn open(path: &Path) -> Result<(Ack, Frames, OwnedWriteHalf), Error> {
    let unusable = |problem: &dyn std::fmt::Display| Error::Connect {
        socket: path.to_owned(),
        problem: problem.to_string(),
    };
    let stream = UnixStream::connect(path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NoHost(path.to_owned()),
        ErrorKind::InvalidInput => {
            unusable(&"the path is longer than a socket's may be, which is about 100 bytes")
        }
        _ => unusable(&error),
    })?;
    // Prompts and keys must not go to whoever got to a shared directory first.
    if stream.peer_cred().map_err(|error| unusable(&error))?.uid() != rustix::process::geteuid().as_raw() {
        return Err(unusable(&"another user is listening on it"));
    }
    let (socket, writer) = stream.into_split();
    let mut frames = Frames { socket, splitter: FrameSplitter::new(LONGEST_MESSAGE) };
    match tokio::time::timeout(ACK_PATIENCE, frames.next()).await {
        Ok(Ok(ServerFrame::Ack(ack))) => Ok((ack, frames, writer)),
        Ok(Ok(ServerFrame::Reply { outcome: Err(refusal), .. })) => Err(Error::Call(refusal)),
        // It stopped, or failed to start, with this connection still waiting to be accepted.
        Ok(Err(Error::Disconnected)) => Err(Error::NoHost(path.to_owned())),
        _ => Err(unusable(&"what is listening on it does not answer as a Hotplate host")),
    }
}

pub(crate) fn frame(
    command: &str,
    data: &impl serde::Serialize,
    id: Option<u64>,
    directory: Option<&str>,
) -> Result<Vec<u8>, Error> {
    let (data, mut frame) = (serde_json::to_string(data)?, Vec::new());
    let id = id.map(|id| RequestId::Number(id.into()));
    Request { command: command.into(), data: &data, id, directory: directory.map(Into::into) }
        .write(&mut frame);
    Ok(frame)
}

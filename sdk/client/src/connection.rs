//! Opening a connection, and carrying frames over it.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hotplate_protocol::frame::FrameSplitter;
use hotplate_protocol::link::LONGEST_MESSAGE;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::{Ack, ServerFrame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::UnixStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::endpoint::Address;
use crate::{Endpoint, Error, network};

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

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

type WebSocket = WebSocketStream<Box<dyn Duplex>>;

pub(crate) enum Frames {
    Bytes { stream: ReadHalf<Box<dyn Duplex>>, splitter: FrameSplitter, failure: Option<std::io::Error> },
    Messages(SplitStream<WebSocket>),
}

impl Frames {
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<ServerFrame, Error> {
        Ok(self.next_as(ServerFrame::parse).await??)
    }

    /// Cancel safe.
    pub async fn next_as<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Result<T, Error> {
        loop {
            match self {
                Self::Bytes { stream, splitter, failure } => {
                    if let Some(frame) = splitter.next_frame().map_err(Error::Call)? {
                        return Ok(read(frame));
                    }
                    if let ending @ (Ok(0) | Err(_)) = stream.read_buf(splitter.writable()).await {
                        *failure = ending.err();
                        return Err(Error::Disconnected);
                    }
                }
                Self::Messages(messages) => match messages.next().await {
                    Some(Ok(Message::Text(frame))) => return Ok(read(frame.as_bytes())),
                    Some(Ok(_)) => {}
                    _ => return Err(Error::Disconnected),
                },
            }
        }
    }
}

pub(crate) enum Writer {
    Bytes(WriteHalf<Box<dyn Duplex>>),
    Messages(SplitSink<WebSocket, Message>),
}

impl Writer {
    /// A failure is left for the reader to find, after whatever the host has said about it.
    pub async fn write(&mut self, frames: Vec<Vec<u8>>) {
        match self {
            Self::Bytes(stream) => {
                let _ = stream.write_all(&frames.concat()).await;
                let _ = stream.flush().await;
            }
            Self::Messages(sink) => {
                for frame in frames {
                    let _ = sink
                        .feed(Message::text(String::from_utf8_lossy(frame.trim_ascii_end()).into_owned()))
                        .await;
                }
                let _ = sink.flush().await;
            }
        }
    }
}

pub(crate) fn over_bytes(stream: Box<dyn Duplex>) -> (Frames, Writer) {
    let (stream, writer) = tokio::io::split(stream);
    (
        Frames::Bytes { stream, splitter: FrameSplitter::new(LONGEST_MESSAGE), failure: None },
        Writer::Bytes(writer),
    )
}

pub(crate) async fn open(endpoint: &Endpoint) -> Result<(Ack, Frames, Writer), Error> {
    let greeted = async {
        let (mut frames, writer) = match &endpoint.address {
            Address::Unix(path) => over_bytes(Box::new(open_socket(endpoint, path).await?)),
            Address::Network(remote) => network::open(endpoint, remote).await?,
        };
        match (frames.next().await, frames, endpoint.socket()) {
            (Ok(ServerFrame::Ack(ack)), frames, _) => Ok((ack, frames, writer)),
            (Ok(ServerFrame::Reply { outcome: Err(refusal), .. }), ..) => Err(Error::Call(refusal)),
            (Err(Error::Disconnected), _, Some(_)) => {
                Err(endpoint.absent("it stopped, or failed to start, just now"))
            }
            (_, _, Some(_)) => {
                Err(endpoint.unusable("what is listening on it does not answer as a Hotplate host"))
            }
            (_, Frames::Bytes { failure: Some(error), .. }, None) => Err(network::explain(endpoint, &error)),
            (_, _, None) => Err(endpoint.unusable(network::MISMATCH)),
        }
    };
    let silent =
        |_| endpoint.unusable(format_args!("it has not answered as a Hotplate host in {ACK_PATIENCE:?}"));
    tokio::time::timeout(ACK_PATIENCE, greeted).await.map_err(silent)?
}

async fn open_socket(endpoint: &Endpoint, path: &Path) -> Result<UnixStream, Error> {
    use std::os::unix::fs::FileTypeExt;
    let stream = UnixStream::connect(path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => endpoint.absent("there is no socket"),
        ErrorKind::ConnectionRefused if path.metadata().is_ok_and(|file| !file.file_type().is_socket()) => {
            endpoint.absent("that file is no socket")
        }
        ErrorKind::ConnectionRefused => endpoint.absent("the socket is left over from one that has died"),
        ErrorKind::InvalidInput => {
            endpoint.unusable("the path is longer than a socket's may be, which is about 100 bytes")
        }
        _ => endpoint.unusable(error),
    })?;
    // Prompts and keys must not go to whoever got to a shared directory first.
    if stream.peer_cred().map_err(|error| endpoint.unusable(error))?.uid()
        != rustix::process::geteuid().as_raw()
    {
        return Err(endpoint.unusable("another user is listening on it"));
    }
    Ok(stream)
}

pub(crate) fn frame(
    command: &str,
    data: &impl serde::Serialize,
    id: Option<u64>,
    directory: Option<&str>,
) -> Result<Vec<u8>, Error> {
    let (data, mut frame) = (hotplate_protocol::json::to_raw(data)?, Vec::new());
    let id = id.map(|id| RequestId::Number(id.into()));
    Request { command: command.into(), data: data.get(), id, directory: directory.map(Into::into) }
        .write(&mut frame);
    Ok(frame)
}

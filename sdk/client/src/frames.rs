//! Carrying frames over a connection.

use std::borrow::Borrow;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hotplate_protocol::frame::FrameSplitter;
use hotplate_protocol::link::LONGEST_MESSAGE;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::ServerFrame;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::error::Error;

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
    pub async fn write(&mut self, frames: &[impl Borrow<[u8]>]) {
        match self {
            Self::Bytes(stream) => {
                let _ = stream.write_all(&frames.concat()).await;
                let _ = stream.flush().await;
            }
            Self::Messages(sink) => {
                for frame in frames {
                    let _ = sink
                        .feed(Message::text(
                            String::from_utf8_lossy(frame.borrow().trim_ascii_end()).into_owned(),
                        ))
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

//! MCP over standard input and output. rmcp's own transport is several times slower: it tries
//! each kind of request in turn, and writes each answer alone.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rmcp::model::{CallToolRequest, CallToolRequestParams, JsonObject, RequestId, RequestMetaObject};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{DEFAULT_MAX_LINE_LENGTH, JsonRpcMessageCodec, JsonRpcMessageCodecError};
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::Decoder;
use tokio_util::sync::CancellationToken;

use crate::arguments::screened;

/// Past it, commands' progress waits for the client.
const MOST_UNWRITTEN: usize = 64;
const LARGEST_READ: usize = 64 * 1024;
/// For a client that has stopped reading.
const LAST_WRITES: Duration = Duration::from_secs(5);

type Received = RxJsonRpcMessage<RoleServer>;
type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// A call that has nothing else.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: PlainParams,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainParams {
    name: String,
    arguments: Option<JsonObject>,
    #[serde(rename = "_meta")]
    meta: Option<RequestMetaObject>,
}

#[derive(Deserialize)]
struct Identified {
    id: RequestId,
}

fn as_tool_call(line: &[u8]) -> Option<Received> {
    let PlainCall { jsonrpc: "2.0", id, method: "tools/call", params } = serde_json::from_slice(line).ok()?
    else {
        return None;
    };
    let mut call = CallToolRequest::new(CallToolRequestParams::new(params.name));
    call.params.arguments = params.arguments;
    params.meta.map(|meta| call.extensions.insert(meta));
    Some(Received::request(call.into(), id))
}

/// The error has the id to refuse it by, if that is known.
fn parse(line: Vec<u8>) -> Result<Option<Received>, Option<RequestId>> {
    if line.len() > DEFAULT_MAX_LINE_LENGTH {
        return Err(serde_json::from_slice(&line).ok().map(|Identified { id }| id));
    }
    let line = screened(line);
    if let Some(call) = as_tool_call(&line) {
        return Ok(Some(call));
    }
    match JsonRpcMessageCodec::default().decode(&mut BytesMut::from(&*line)) {
        Err(JsonRpcMessageCodecError::Serde(error)) if error.is_data() => Err(None),
        // To answer what is not JSON could start an endless exchange.
        decoded => Ok(decoded.ok().flatten()),
    }
}

/// Node gives its children sockets, which rmcp would reach through a pool of threads.
fn streams() -> (Input, Output) {
    let as_socket = |stream: &dyn AsFd| {
        let socket = UnixStream::from(stream.as_fd().try_clone_to_owned()?);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(socket)
    };
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (
        as_socket(&io::stdin()).map_or_else(|_| Box::new(input) as Input, |socket| Box::new(socket)),
        as_socket(&io::stdout()).map_or_else(|_| Box::new(output) as Output, |socket| Box::new(socket)),
    )
}

async fn write_all(
    mut unwritten: mpsc::Receiver<TxJsonRpcMessage<RoleServer>>,
    mut output: Output,
) -> io::Result<()> {
    let mut messages = Vec::new();
    while unwritten.recv_many(&mut messages, MOST_UNWRITTEN).await > 0 {
        let mut lines = Vec::with_capacity(1024 * messages.len());
        for message in messages.drain(..) {
            serde_json::to_writer(&mut lines, &message)?;
            lines.push(b'\n');
        }
        output.write_all(&lines).await?;
        output.flush().await?;
    }
    Ok(())
}

pub struct Stdio {
    input: BufReader<Input>,
    /// What a `receive` that was dropped had read, or had still to refuse.
    line: Vec<u8>,
    refusal: Option<Option<RequestId>>,
    input_ended: CancellationToken,
    unwritten: mpsc::Sender<TxJsonRpcMessage<RoleServer>>,
}

impl Stdio {
    /// The future completes when the transport has gone and its last answers have been written.
    pub fn open(input_ended: CancellationToken) -> (Self, impl Future<Output = ()>) {
        let ((input, output), (unwritten, to_write)) = (streams(), mpsc::channel(MOST_UNWRITTEN));
        let (input, writer) =
            (BufReader::with_capacity(LARGEST_READ, input), tokio::spawn(write_all(to_write, output)));
        let written = async { drop(tokio::time::timeout(LAST_WRITES, writer).await) };
        (Self { input, line: Vec::new(), refusal: None, input_ended, unwritten }, written)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let unwritten = self.unwritten.clone();
        async move { unwritten.send(message).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<Received> {
        loop {
            if self.refusal.is_some() {
                let (room, invalid) = (
                    self.unwritten.reserve().await.ok()?,
                    ErrorData::invalid_request("Invalid request", None),
                );
                room.send(TxJsonRpcMessage::<RoleServer>::error(invalid, self.refusal.take().flatten()));
            }
            if !matches!(self.input.read_until(b'\n', &mut self.line).await, Ok(1..)) {
                self.input_ended.cancel();
                return None;
            }
            match parse(std::mem::take(&mut self.line)) {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(id) => self.refusal = Some(id),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        // Its writer ends with the last sender.
        self.unwritten = mpsc::channel(1).0;
        Ok(())
    }
}

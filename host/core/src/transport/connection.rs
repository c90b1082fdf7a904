//! One connection's life, over any byte stream or anything else that carries frames.

use std::time::Duration;

use hotplate_protocol::request::RequestId;
use hotplate_protocol::server;
use hotplate_router::{Arrival, ClientId, Fault, IPC_TARGET, Input, Output};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::reader::Reader;
use crate::shared_router::{SharedRouter, Signals};

/// Closing with input unread can destroy the last thing written, so input is discarded this long first.
pub const LINGER: Duration = Duration::from_secs(1);
/// How soon a client is found to have gone while it waits for a long call.
const BETWEEN_PROBES: Duration = Duration::from_millis(250);

/// Where a connection's frames go.
pub trait Outlet {
    /// Takes any number of whole frames, and returns whether the client is still there.
    async fn deliver(&mut self, frames: &[u8]) -> bool;
}

struct Bytes<W>(W);

impl<W: AsyncWrite + Unpin> Outlet for Bytes<W> {
    async fn deliver(&mut self, frames: &[u8]) -> bool {
        // `write_all` would make no write at all of nothing.
        let written = if frames.is_empty() {
            self.0.write(frames).await.map(drop)
        } else {
            self.0.write_all(frames).await
        };
        written.is_ok() && self.0.flush().await.is_ok()
    }
}

/// Why a connection's frames have ended here.
#[derive(PartialEq)]
pub enum Ending {
    Closed,
    /// The host has ended it over something that the client sent, and the client may still be sending.
    Refused,
    /// It is to be given to another host, and is still a client.
    Moving,
}

/// A connection for `SharedRouter::give_away`, with what has been read of it and not run.
pub struct Moving(pub ClientId, pub Vec<u8>);

pub async fn serve(
    router: &SharedRouter,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    arrival: Arrival,
) -> Option<Moving> {
    let is_exposed = arrival.permit.is_some();
    match router.connect(arrival) {
        Ok((id, signals)) => {
            let frames = Reader::new(router, id, &signals, is_exposed);
            serve_client(router, id, &signals, frames, reader, writer).await
        }
        Err(fault) => {
            refuse(router, reader, writer, None, fault).await;
            None
        }
    }
}

pub async fn serve_client(
    router: &SharedRouter,
    id: ClientId,
    signals: &Signals,
    mut frames: Reader<'_>,
    mut reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> Option<Moving> {
    let reading = async {
        let ending = frames.read_frames(&mut reader).await;
        router.handle(Input::InputEnded(id, ending));
        discard(&mut reader).await;
    };
    let mut outlet = Bytes(writer);
    match converse(router, id, signals, reading, &mut outlet).await {
        Ending::Moving => return Some(Moving(id, frames.unread().to_vec())),
        Ending::Refused => linger(reader, outlet.0).await,
        // So that a TLS client can tell this from a cut.
        Ending::Closed => _ = timeout(Duration::ZERO, outlet.0.shutdown()).await,
    }
    None
}

/// Writes a connection's frames, beside `reading`, until it is over.
pub async fn converse(
    router: &SharedRouter,
    id: ClientId,
    signals: &Signals,
    reading: impl Future<Output = ()>,
    outlet: &mut impl Outlet,
) -> Ending {
    let reading = async {
        reading.await;
        std::future::pending().await
    };
    let ending = tokio::select! {
        () = reading => Ending::Closed,
        ending = write_frames(router, id, signals, outlet) => ending,
        () = signals.closed.cancelled() => Ending::Closed,
    };
    if ending != Ending::Moving {
        router.disconnect(id, false);
    }
    ending
}

pub fn note_refusal(router: &SharedRouter, (reason, refusal): &Fault) {
    tracing::warn!(target: IPC_TARGET, reason, "refused a connection: {refusal}");
    router.handle(Input::Refused(reason));
}

pub fn refusal_frame(request: Option<&RequestId>, (_, refusal): &Fault) -> Vec<u8> {
    let mut frame = Vec::new();
    server::write_reply(&mut frame, request, Err(refusal));
    frame
}

pub async fn refuse(
    router: &SharedRouter,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    request: Option<&RequestId>,
    fault: Fault,
) {
    note_refusal(router, &fault);
    let mut outlet = Bytes(writer);
    if timeout(LINGER, outlet.deliver(&refusal_frame(request, &fault))).await == Ok(true) {
        linger(reader, outlet.0).await;
    }
}

pub async fn linger(mut reader: impl AsyncRead + Unpin, mut writer: impl AsyncWrite + Unpin) {
    let parting = async {
        let _ = writer.shutdown().await;
        discard(&mut reader).await;
    };
    let _ = timeout(LINGER, parting).await;
}

async fn discard(reader: &mut (impl AsyncRead + Unpin)) {
    let _ = tokio::io::copy(reader, &mut tokio::io::sink()).await;
}

async fn write_frames(
    router: &SharedRouter,
    id: ClientId,
    signals: &Signals,
    outlet: &mut impl Outlet,
) -> Ending {
    loop {
        let is_there = match router.take_output(id) {
            Output::Write(parcel) => outlet.deliver(parcel.frames()).await,
            Output::Wait { half_closed: false } => {
                signals.output.notified().await;
                true
            }
            // Only a write tells a closed peer from a half-closed one, and an empty one will do.
            Output::Wait { half_closed: true } => {
                timeout(BETWEEN_PROBES, signals.output.notified()).await.is_ok() || outlet.deliver(&[]).await
            }
            Output::Close { farewell: true } => return Ending::Refused,
            Output::Close { farewell: false } => return Ending::Closed,
            Output::Move => return Ending::Moving,
        };
        // What the client sent before it closed must still be read and run.
        if !is_there {
            router.handle(Input::OutputEnded(id));
        }
    }
}

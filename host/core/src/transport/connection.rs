//! One connection's life, over any byte stream or anything else that carries frames.

use std::time::Duration;

use hotplate_protocol::request::RequestId;
use hotplate_protocol::server;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::reader::Reader;
use crate::clients::{Arrival, Fault, Output, Signals};
use crate::state::Host;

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

pub async fn serve(
    host: &Host,
    mut reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    arrival: Arrival,
) {
    let is_exposed = arrival.permit.is_some();
    let admitted = host.lock().connect(arrival);
    let (id, signals) = match admitted {
        Ok(admitted) => admitted,
        Err(fault) => return refuse(host, reader, writer, None, fault).await,
    };
    let reading = async {
        let ending = Reader::new(host, id, &signals, is_exposed).read_frames(&mut reader).await;
        host.lock().end_input(id, ending);
        discard(&mut reader).await;
    };
    let mut outlet = Bytes(writer);
    if converse(host, id, &signals, reading, &mut outlet).await {
        linger(reader, outlet.0).await;
    } else {
        // So that a TLS client can tell this from a cut.
        let _ = timeout(Duration::ZERO, outlet.0.shutdown()).await;
    }
}

/// Writes a connection's frames, beside `reading`, until it is over. Returns whether the host ended it over
/// something that the client sent, and the client may still be sending.
pub async fn converse(
    host: &Host,
    id: u64,
    signals: &Signals,
    reading: impl Future<Output = ()>,
    outlet: &mut impl Outlet,
) -> bool {
    let reading = async {
        reading.await;
        std::future::pending().await
    };
    let farewell_unread = tokio::select! {
        () = reading => false,
        farewell = write_frames(host, id, signals, outlet) => farewell,
        () = signals.evicted.cancelled() => false,
    };
    host.lock().disconnect(id);
    farewell_unread
}

pub fn note_refusal(host: &Host, (reason, refusal): &Fault) {
    tracing::warn!(target: crate::IPC_TARGET, reason, "refused a connection: {refusal}");
    host.lock().clients.count_disconnect(reason);
}

pub async fn refuse(
    host: &Host,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    request: Option<&RequestId>,
    fault: Fault,
) {
    note_refusal(host, &fault);
    let (mut frame, mut outlet) = (Vec::new(), Bytes(writer));
    server::write_reply(&mut frame, request, Err(&fault.1));
    if timeout(LINGER, outlet.deliver(&frame)).await == Ok(true) {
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

async fn write_frames(host: &Host, id: u64, signals: &Signals, outlet: &mut impl Outlet) -> bool {
    loop {
        let output = host.lock().take_output(id);
        let is_there = match output {
            Output::Bytes(bytes) => outlet.deliver(&bytes).await,
            Output::Wait { half_closed: false } => {
                signals.output.notified().await;
                true
            }
            // Only a write tells a closed peer from a half-closed one, and an empty one will do.
            Output::Wait { half_closed: true } => {
                timeout(BETWEEN_PROBES, signals.output.notified()).await.is_ok() || outlet.deliver(&[]).await
            }
            Output::Close { farewell } => return farewell,
        };
        // What the client sent before it closed must still be read and run.
        if !is_there {
            host.lock().end_output(id);
        }
    }
}

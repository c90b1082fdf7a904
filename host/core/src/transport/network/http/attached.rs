//! A request as a client of the router, through which it calls commands and is held to a client's limits.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures_util::StreamExt;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::{Error, ErrorCode, decode, frame};
use hotplate_router::{Arrival, ClientId, Input, Manner, Output, Parcel};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::response::Failure;
use super::visit::Visit;
use crate::shared_router::{SharedRouter, Signals};
use crate::transport::connection::note_refusal;
use crate::transport::reader::stalled;

/// Dropping it cancels its call, since the client has no other way to.
pub struct Attached {
    router: SharedRouter,
    id: ClientId,
    signals: Arc<Signals>,
    _cutter: AbortOnDropHandle<()>,
}

/// A call's result, shared with the router's outbox.
struct Answer(Arc<Result<Vec<u8>, Error>>);

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// Keeps a body counted against its client until the last of it has been written.
struct Counted(Bytes, #[expect(dead_code, reason = "held for its drop")] Attached);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Reads a result or progress for MCP, which cannot pass it on as text.
pub fn read_answer(json: &[u8]) -> Result<Value, Error> {
    decode(json).map_err(Error::unreadable_answer)
}

impl Attached {
    pub fn new(visit @ Visit { connection, permit }: &Visit, manner: Manner) -> Result<Self, Error> {
        let router = visit.router().clone();
        let transport = if manner == Manner::Stream { "sse" } else { connection.port.scheme() };
        let admitted = router.connect(Arrival {
            manner,
            ..Arrival::over(transport, connection.port.name.clone(), connection.address, permit.clone())
        });
        let (id, signals) =
            admitted.inspect_err(|fault| note_refusal(&router, fault)).map_err(|(_, error)| error)?;
        let (evicted, cut) = (signals.closed.clone(), connection.cut.clone());
        let cutter = tokio::spawn(async move {
            evicted.cancelled().await;
            cut.cancel();
        });
        Ok(Self { router, id, signals, _cutter: AbortOnDropHandle::new(cutter) })
    }

    /// A body, read within the limits of a frame, as JSON. An empty one is `null`.
    pub async fn read_json(&self, body: Body) -> Result<String, Failure> {
        let limits = self.router.limits();
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        let bad = |problem: String| Failure::from(Error::new(ErrorCode::BadFrame, problem));
        loop {
            let still_to_come =
                usize::try_from(hyper::body::Body::size_hint(&pieces).lower()).unwrap_or(usize::MAX);
            if bytes.len().saturating_add(still_to_come) > limits.frame {
                let problem =
                    format!("the body is longer than the limit of {} bytes (limits.frame)", limits.frame);
                return Err(Error::new(ErrorCode::TooLarge, problem).into());
            }
            match timeout(limits.stalled_frame, pieces.next()).await {
                Ok(Some(piece)) => bytes.extend_from_slice(
                    &piece.map_err(|error| bad(format!("the body was cut short: {error}")))?,
                ),
                Ok(None) => break,
                Err(_) => return Err(Failure::with_status(408, stalled(limits.stalled_frame).1)),
            }
            self.router.handle(Input::Buffered(self.id, bytes.len()));
        }
        self.router.handle(Input::Buffered(self.id, 0));
        let text =
            frame::repair(Some(frame::trim(&bytes)).filter(|json| !json.is_empty()).unwrap_or(b"null"));
        serde_json::from_str::<&RawValue>(&text)
            .map_err(|error| bad(format!("the body is not valid JSON: {error}")))?;
        if frame::nests_deeper_than(text.as_bytes(), limits.nesting.get()) {
            return Err(bad(format!(
                "the JSON nests deeper than {} levels (limits.nesting)",
                limits.nesting
            )));
        }
        Ok(text.into_owned())
    }

    /// Returns the result's JSON.
    pub async fn call(&self, command: &str, data: String, directory: Option<&str>) -> Result<Bytes, Error> {
        self.call_reporting(command, data, directory, None).await
    }

    pub async fn call_reporting(
        &self,
        command: &str,
        data: String,
        directory: Option<&str>,
        progress: hotplate_mcp::Progress,
    ) -> Result<Bytes, Error> {
        let (id, directory) = (Some(RequestId::Number(0.into())), directory.map(Into::into));
        self.router.handle(Input::Request(
            self.id,
            &Request { command: command.into(), data: &data, id, directory },
        ));
        drop(data);
        while let Some(parcel) = self.next_parcel().await {
            if let Parcel::Outcome(outcome) = parcel {
                (*outcome).as_ref().map_err(Error::clone)?;
                return Ok(Bytes::from_owner(Answer(outcome)));
            }
            if let (Parcel::Progress(value), Some(progress)) = (parcel, &progress) {
                let _ = progress.send(read_answer(&value)?).await;
            }
        }
        Err(Error::new(ErrorCode::Unavailable, "the host has closed this request"))
    }

    /// `None` once the host has closed this client. Cancel safe.
    pub async fn next_parcel(&self) -> Option<Parcel> {
        loop {
            match self.router.take_output(self.id) {
                Output::Write(parcel) => return Some(parcel),
                Output::Wait { .. } => self.signals.output.notified().await,
                Output::Close { .. } | Output::Move => return None,
            }
        }
    }

    /// The latest `seq`, if it has been given every event that it wants up to there.
    pub fn caught_up_to(&self) -> Option<u64> {
        self.router.read(|router| router.caught_up_to(self.id))
    }

    pub fn into_body(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Counted(bytes, self))
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.router.disconnect(self.id, true);
    }
}

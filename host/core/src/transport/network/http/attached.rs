//! A request's place in the client registry, through which it calls commands and is held to a client's limits.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures_util::StreamExt;
use hotplate_protocol::frame::{self, FORM_FEED};
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Visit;
use super::failure::Failure;
use crate::clients::{Arrival, Manner, Output, Signals};
use crate::state::Host;
use crate::transport::connection::note_refusal;
use crate::transport::reader::stalled;

/// The parts of a reply's or an event's frame that HTTP passes on.
#[derive(Deserialize)]
pub struct Frame<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    #[serde(borrow)]
    pub data: Inside<'a>,
}

#[derive(Deserialize)]
pub struct Inside<'a> {
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    pub error: Option<Error>,
    pub seq: Option<u64>,
    pub directory: Option<&'a RawValue>,
    pub subject: Option<&'a RawValue>,
    pub data: Option<&'a RawValue>,
}

/// Dropping it cancels its call, since the client has no other way to.
pub struct Attached {
    pub host: Host,
    pub id: u64,
    signals: Arc<Signals>,
    unread: Bytes,
    _cutter: AbortOnDropHandle<()>,
}

struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Keeps a body counted against its client until the last of it has been written.
struct Counted(Bytes, #[expect(dead_code, reason = "held for its drop")] Attached);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Attached {
    pub fn new(Visit { line, permit }: &Visit, manner: Manner) -> Result<Self, Error> {
        let host = line.shared.host.clone();
        let transport = if manner == Manner::Stream { "sse" } else { line.port.scheme() };
        let admitted =
            host.lock().connect(Arrival { manner, ..Arrival::over(transport, line.address, permit.clone()) });
        let (id, signals) =
            admitted.inspect_err(|fault| note_refusal(&host, fault)).map_err(|(_, error)| error)?;
        let (evicted, cut) = (signals.evicted.clone(), line.cut.clone());
        let cutter = tokio::spawn(async move {
            evicted.cancelled().await;
            cut.cancel();
        });
        Ok(Self { host, id, signals, unread: Bytes::new(), _cutter: AbortOnDropHandle::new(cutter) })
    }

    /// A body, read within the limits of a frame, as JSON. An empty one is `null`.
    pub async fn read_json(&self, body: Body) -> Result<String, Failure> {
        let identity = self.host.lock().identity.clone();
        let limits = identity.limits();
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
            self.host.lock().hold_input(self.id, bytes.len());
        }
        self.host.lock().hold_input(self.id, 0);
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

    /// Returns the result's JSON. Progress is dropped.
    pub async fn call(
        &mut self,
        command: &str,
        data: String,
        directory: Option<&str>,
    ) -> Result<Bytes, Error> {
        let id = Some(RequestId::Number(0.into()));
        self.host.lock().receive_request(
            self.id,
            &Request { command: command.into(), data: &data, id, directory: directory.map(Into::into) },
        );
        drop(data);
        while let Some(bytes) = self.next_frame().await {
            let frame: Frame = serde_json::from_slice(&bytes)
                .map_err(|_| Error::new(ErrorCode::Failed, "the plugin's answer is not JSON"))?;
            match frame.data {
                _ if frame.kind != "reply" => {}
                Inside { error: Some(error), .. } => return Err(error),
                Inside { result, .. } => {
                    return Ok(result
                        .map_or(Bytes::from_static(b"null"), |json| bytes.slice_ref(json.get().as_bytes())));
                }
            }
        }
        Err(Error::new(ErrorCode::Unavailable, "the host has closed this request"))
    }

    /// `None` once the host has closed this client. Cancel safe.
    pub async fn next_frame(&mut self) -> Option<Bytes> {
        loop {
            if let Some(frame) = self.ready_frame() {
                return Some(frame);
            }
            let output = self.host.lock().take_output(self.id);
            match output {
                Output::Bytes(bytes) => self.unread = Bytes::from_owner(Shared(bytes)),
                Output::Wait { .. } => self.signals.output.notified().await,
                Output::Close { .. } => return None,
            }
        }
    }

    /// The next of the frames that have already been taken from the host.
    pub fn ready_frame(&mut self) -> Option<Bytes> {
        let end = memchr::memchr(FORM_FEED, &self.unread)?;
        Some(self.unread.split_to(end + 1).slice(..end))
    }

    pub fn into_body(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Counted(bytes, self))
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let mut state = self.host.lock();
        state.abort_calls_of(self.id, &Error::new(ErrorCode::Cancelled, "the request was abandoned"));
        state.disconnect(self.id);
    }
}

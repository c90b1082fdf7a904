//! One connection that any number of calls share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hotplate_protocol::host::{CancelRequest, Subscribe};
use hotplate_protocol::request::RequestId;
use hotplate_protocol::server::{Ack, ServerFrame};
use hotplate_protocol::{Command, Error as CallError};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::connection::{self, Backoff};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::events::EventStream;
use crate::frames::{self, Frames, Writer};

/// Unread steps of one call. Past this the whole connection waits, and so does the host's plugin.
const MOST_UNREAD_STEPS: usize = 256;

/// `None` once the connection has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, mpsc::Sender<Result<Step, CallError>>>>>>;

struct Shared {
    endpoint: Endpoint,
    ack: Ack,
    outbound: mpsc::UnboundedSender<Vec<u8>>,
    waiting: Waiting,
    last_id: AtomicU64,
    closed: CancellationToken,
}

/// A connection to a host. Clones share it, and it closes with the last of them. It does not reconnect,
/// because only the caller knows whether a lost call may be repeated.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    directory: Option<Arc<str>>,
}

impl Client {
    /// Connects to a host that is running now.
    pub async fn connect(endpoint: impl Into<Endpoint>) -> Result<Self, Error> {
        let endpoint = endpoint.into();
        let (ack, frames, writer) = connection::open(&endpoint).await?;
        let (outbound, queued) = mpsc::unbounded_channel();
        // Events come through `events`, on a connection that can be caught up.
        let no_events = Subscribe { events: Some(Vec::new()), ..Subscribe::default() };
        let _ = outbound.send(frames::frame(Subscribe::NAME, &no_events, None, None)?);
        let (waiting, closed) = (Arc::new(Mutex::new(Some(HashMap::new()))), CancellationToken::new());
        tokio::spawn(drive(frames, writer, queued, waiting.clone(), closed.clone()));
        Ok(Self {
            shared: Arc::new(Shared { endpoint, ack, outbound, waiting, last_id: AtomicU64::new(0), closed }),
            directory: None,
        })
    }

    /// Connects, trying again with back-off for as long as `time_limit` while no host is there.
    pub async fn connect_within(endpoint: impl Into<Endpoint>, time_limit: Duration) -> Result<Self, Error> {
        let (endpoint, started, mut backoff) = (endpoint.into(), Instant::now(), Backoff::default());
        loop {
            match Self::connect(endpoint.clone()).await {
                Err(Error::NoHost { .. }) if started.elapsed() < time_limit => backoff.wait().await,
                outcome => return outcome,
            }
        }
    }

    /// The host's greeting.
    pub fn ack(&self) -> &Ack {
        &self.shared.ack
    }

    /// What this client is connected to.
    pub fn endpoint(&self) -> &Endpoint {
        &self.shared.endpoint
    }

    /// The same connection, with its calls made in `directory`.
    #[must_use]
    pub fn in_directory(&self, directory: &str) -> Self {
        Self { shared: self.shared.clone(), directory: Some(directory.into()) }
    }

    /// Calls a command whose types are known. Dropping the future cancels the call.
    pub async fn call<C: Command>(&self, command: &C) -> Result<C::Output, Error> {
        self.call_named(C::NAME, command).await
    }

    /// Calls any command by name.
    pub async fn call_named<T: DeserializeOwned>(
        &self,
        command: &str,
        data: &impl Serialize,
    ) -> Result<T, Error> {
        self.begin(command, data)?.finish().await
    }

    /// Sends a call now, to follow its progress or to have several in flight.
    pub fn begin(&self, command: &str, data: &impl Serialize) -> Result<Call, Error> {
        let id = self.shared.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let frame = frames::frame(command, data, Some(id), self.directory.as_deref())?;
        let (sender, steps) = mpsc::channel(MOST_UNREAD_STEPS);
        self.shared.waiting.lock().as_mut().ok_or(Error::Disconnected)?.insert(id, sender);
        self.shared.outbound.send(frame).map_err(|_| Error::Disconnected)?;
        Ok(Call { shared: self.shared.clone(), id, steps })
    }

    /// Subscribes to events, on a connection of their own.
    pub async fn events(&self, filter: Subscribe) -> Result<EventStream, Error> {
        EventStream::open(self.endpoint().clone(), filter).await
    }

    /// Completes when the connection has ended.
    pub async fn closed(&self) {
        self.shared.closed.cancelled().await;
    }
}

async fn drive(
    mut frames: Frames,
    mut writer: Writer,
    mut queued: mpsc::UnboundedReceiver<Vec<u8>>,
    waiting: Waiting,
    closed: CancellationToken,
) {
    let writing = async {
        let mut batch = Vec::new();
        while queued.recv_many(&mut batch, usize::MAX).await > 0 {
            writer.write(std::mem::take(&mut batch)).await;
        }
    };
    let mut parting_words = None;
    let reading = async {
        while let Ok(frame) = frames.next().await {
            let (id, step) = match frame {
                ServerFrame::Progress { id: RequestId::Number(id), value } => (id, Ok(Step::Progress(value))),
                ServerFrame::Reply { id: Some(RequestId::Number(id)), outcome } => {
                    (id, outcome.map(Step::Done))
                }
                ServerFrame::Reply { id: None, outcome: Err(error) }
                    if error.code != hotplate_protocol::ErrorCode::NotFound =>
                {
                    parting_words = Some(error);
                    continue;
                }
                _ => continue,
            };
            let is_last = match &step {
                Ok(step) => matches!(step, Step::Done(_)),
                // It may stand for progress that could not be read, so dropping the call must still cancel it.
                Err(error) => error.code != hotplate_protocol::ErrorCode::TooLarge,
            };
            let sender =
                waiting.lock().as_mut().zip(id.as_u64()).and_then(|(calls, id)| {
                    if is_last { calls.remove(&id) } else { calls.get(&id).cloned() }
                });
            if let Some(sender) = sender {
                let _ = sender.send(step).await;
            }
        }
    };
    tokio::select! {
        () = writing => {}
        () = reading => {}
    }
    let abandoned = waiting.lock().take().unwrap_or_default();
    if let Some(error) = parting_words {
        abandoned.values().for_each(|sender| drop(sender.try_send(Err(error.clone()))));
    }
    closed.cancel();
}

/// What a [`Call`] does next.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// The command reported progress.
    Progress(Value),
    /// The command succeeded.
    Done(Value),
}

/// A call in flight. Dropping it cancels the call.
pub struct Call {
    shared: Arc<Shared>,
    id: u64,
    steps: mpsc::Receiver<Result<Step, CallError>>,
}

impl Call {
    /// Waits for progress or for the outcome. Cancel safe.
    pub async fn next(&mut self) -> Result<Step, Error> {
        self.steps.recv().await.ok_or(Error::Disconnected)?.map_err(Error::Call)
    }

    /// Waits for the result, skipping progress.
    pub async fn finish<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        loop {
            if let Step::Done(result) = self.next().await? {
                return Ok(serde_json::from_value(result)?);
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.shared.waiting.lock().as_mut().and_then(|calls| calls.remove(&self.id)).is_some() {
            let cancel = CancelRequest { request_id: RequestId::Number(self.id.into()) };
            let _ = frames::frame(CancelRequest::NAME, &cancel, None, None)
                .map(|frame| self.shared.outbound.send(frame));
        }
    }
}

//! One connection that any number of calls share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hotplate_protocol::access::DropGrants;
use hotplate_protocol::host::{CancelRequest, Subscribe};
use hotplate_protocol::request::RequestId;
use hotplate_protocol::server::Ack;
use hotplate_protocol::{Command, Error as CallError};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::connection::{self, Backoff};
use crate::driver::{Driver, Frame, State, Step, Unanswered, Waiting};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::events::EventStream;
use crate::frames;

/// Unread steps of one call. Past this the whole connection waits, and so does the host's plugin.
const MOST_UNREAD_STEPS: usize = 256;

struct Shared {
    endpoint: Endpoint,
    ack: Ack,
    outbound: mpsc::UnboundedSender<Frame>,
    waiting: Waiting,
    last_id: AtomicU64,
    closed: CancellationToken,
}

/// A connection to a host. Clones share it, and it closes with the last of them. It goes on to the new host after
/// `hotplate restart`. Otherwise it does not reconnect, because only the caller knows whether a lost call may be repeated.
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
        let no_events = Frame::from(frames::frame(Subscribe::NAME, &no_events, None, None)?);
        let _ = outbound.send(no_events.clone());
        let waiting =
            Arc::new(Mutex::new(Some(State { unanswered: BTreeMap::new(), opening: vec![no_events] })));
        let closed = CancellationToken::new();
        let driver = Driver { endpoint: endpoint.clone(), queued, waiting: waiting.clone() };
        let closing = closed.clone().drop_guard();
        tokio::spawn(async move {
            driver.run(frames, writer).await;
            drop(closing);
        });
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
        let frame = Frame::from(frames::frame(command, data, Some(id), self.directory.as_deref())?);
        let (sender, steps) = mpsc::channel(MOST_UNREAD_STEPS);
        let mut waiting = self.shared.waiting.lock();
        let state = waiting.as_mut().ok_or(Error::Disconnected)?;
        // The next connection must not get those grants back.
        if command == DropGrants::NAME {
            state.opening.push(frame.clone());
        }
        state.unanswered.insert(id, Unanswered { frame: frame.clone(), steps: sender });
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
        if self.shared.waiting.lock().as_mut().and_then(|state| state.unanswered.remove(&self.id)).is_some() {
            let cancel = CancelRequest { request_id: RequestId::Number(self.id.into()) };
            let _ = frames::frame(CancelRequest::NAME, &cancel, None, None)
                .map(|frame| self.shared.outbound.send(frame.into()));
        }
    }
}

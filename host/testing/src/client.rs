//! The test's connection to the embedded host.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hotplate_protocol::frame::FrameSplitter;
use hotplate_protocol::link::LONGEST_MESSAGE;
use hotplate_protocol::request::{Request, RequestId};
use hotplate_protocol::server::ServerFrame;
use hotplate_sdk::{Event, Result};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;

/// Only reached by a test that is failing.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    outbound: mpsc::UnboundedSender<Vec<u8>>,
    /// What has arrived, and has not been asked for.
    frames: Mutex<VecDeque<ServerFrame>>,
    arrived: Condvar,
    last_id: AtomicU64,
}

impl Client {
    pub fn over(stream: DuplexStream) -> Arc<Self> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let (outbound, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        let client =
            Arc::new(Self { outbound, frames: Mutex::default(), arrived: Condvar::new(), last_id: 0.into() });
        tokio::spawn(async move {
            while let Some(frame) = queued.recv().await {
                let _ = writer.write_all(&frame).await;
            }
        });
        let (receiver, mut splitter) = (client.clone(), FrameSplitter::new(LONGEST_MESSAGE));
        tokio::spawn(async move {
            while let Ok(1..) = reader.read_buf(splitter.writable()).await {
                while let Ok(Some(frame)) = splitter.next_frame() {
                    receiver.frames.lock().extend(ServerFrame::parse(frame));
                }
                receiver.arrived.notify_all();
            }
        });
        client
    }

    /// Waits until the host has accepted it, so that it misses no later event.
    pub fn accepted(self: Arc<Self>) -> Arc<Self> {
        self.wait_for("the host's greeting", |frame| matches!(frame, ServerFrame::Ack(_)));
        self
    }

    #[track_caller]
    pub fn begin(self: &Arc<Self>, command: &str, data: impl Serialize, directory: Option<&str>) -> Call {
        let id = RequestId::Number(self.last_id.fetch_add(1, Ordering::Relaxed).into());
        let (data, mut frame) =
            (hotplate_protocol::json::to_raw(&data).expect("the data is not JSON"), Vec::new());
        Request {
            command: command.into(),
            data: data.get(),
            id: Some(id.clone()),
            directory: directory.map(Into::into),
        }
        .write(&mut frame);
        let _ = self.outbound.send(frame);
        Call { client: self.clone(), command: command.to_owned(), id }
    }

    /// Takes the oldest frame that is `wanted`.
    #[track_caller]
    fn wait_for(&self, what: &str, wanted: impl Fn(&ServerFrame) -> bool) -> ServerFrame {
        let (mut frames, deadline) = (self.frames.lock(), Instant::now() + TIMEOUT);
        loop {
            if let Some(frame) = frames.iter().position(&wanted).and_then(|index| frames.remove(index)) {
                return frame;
            }
            if self.arrived.wait_until(&mut frames, deadline).timed_out() {
                panic!("gave up waiting for {what}; this has arrived: {:.4000}", format!("{frames:#?}"));
            }
        }
    }

    #[track_caller]
    pub fn event(&self, name: &str) -> Event {
        let is_it = |frame: &ServerFrame| matches!(frame, ServerFrame::Event(event) if event.name == name);
        match self.wait_for(&format!("the event `{name}`"), is_it) {
            ServerFrame::Event(event) => event,
            _ => unreachable!(),
        }
    }

    pub fn take_events(self: &Arc<Self>) -> Vec<Event> {
        // They come ahead of any later reply, even a refusal.
        let _ = self.begin("ListPlugins", (), None).finish();
        let mut events = Vec::new();
        self.frames.lock().retain(|frame| match frame {
            ServerFrame::Event(event) => {
                events.push(event.clone());
                false
            }
            _ => true,
        });
        events
    }
}

/// A call in flight, from [`Host::begin`](crate::Host::begin). It goes on if this is dropped.
pub struct Call {
    client: Arc<Client>,
    command: String,
    id: RequestId,
}

impl Call {
    /// Waits for its next progress. `None` once it has ended.
    #[track_caller]
    pub fn progress(&self) -> Option<Value> {
        let is_its_own = |frame: &ServerFrame| match frame {
            ServerFrame::Progress { id, .. } | ServerFrame::Reply { id: Some(id), .. } => *id == self.id,
            _ => false,
        };
        match self.client.wait_for(&format!("progress from `{}`", self.command), is_its_own) {
            ServerFrame::Progress { value, .. } => Some(value),
            reply => {
                self.client.frames.lock().push_front(reply);
                None
            }
        }
    }

    /// Waits for its outcome, skipping progress.
    #[track_caller]
    pub fn finish(self) -> Result<Value> {
        while self.progress().is_some() {}
        let is_its_reply =
            |frame: &ServerFrame| matches!(frame, ServerFrame::Reply { id: Some(id), .. } if *id == self.id);
        match self.client.wait_for("a reply", is_its_reply) {
            ServerFrame::Reply { outcome, .. } => Ok(outcome?),
            _ => unreachable!(),
        }
    }

    /// Cancels it, as a client's `CancelRequest` does, and returns its outcome.
    #[track_caller]
    pub fn cancel(self) -> Result<Value> {
        let _ = self.client.begin("CancelRequest", json!({ "requestId": self.id }), None).finish();
        self.finish()
    }
}

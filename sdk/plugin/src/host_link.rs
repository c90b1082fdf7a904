//! This generation's end of the link, shared by all its handlers.

use std::any::Any;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hotplate_abi::Port;
use hotplate_protocol::ErrorCode;
use hotplate_protocol::link::{self, HostHello, Kind, Manifest, WINDOW};
use serde::Serialize;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::forms::Changes;
use crate::incoming::Exchanges;

/// Of the store at a time. A get takes one.
const READ_PERMITS: usize = 32;

/// Most messages fit without growing their buffer.
const SMALL_MESSAGE: usize = 512;

pub(crate) type States = Vec<Box<dyn Any + Send + Sync>>;

/// What the plugin's setup has said, other than its handlers.
pub(crate) struct Declared {
    pub manifest: Manifest,
    pub states: States,
    pub changes: Changes,
    pub secrets: Vec<String>,
}

pub(crate) struct HostLink {
    pub hello: HostHello,
    /// Set once the plugin's setup has run.
    pub declared: OnceLock<Declared>,
    pub sends: Window,
    /// Replies bypass credit, so reads of the store, whose replies can be large, take turns instead.
    pub reads: Semaphore,
    pub exchanges: Exchanges,
    pub runtime: tokio::runtime::Handle,
    pub retiring: CancellationToken,
    pub stopping: CancellationToken,
    pub clock_ahead: watch::Sender<Duration>,
    /// Last, so that the plugin's state is dropped before the host hears that the link has closed.
    sink: Port,
}

impl HostLink {
    pub fn new(sink: Port, hello: HostHello, runtime: tokio::runtime::Handle) -> Self {
        Self {
            sink,
            hello,
            declared: OnceLock::new(),
            sends: Window::default(),
            reads: Semaphore::new(READ_PERMITS),
            exchanges: Exchanges::default(),
            runtime,
            retiring: CancellationToken::new(),
            stopping: CancellationToken::new(),
            clock_ahead: watch::Sender::default(),
        }
    }

    /// No handler runs before the setup has.
    pub fn declared(&self) -> &Declared {
        self.declared.wait()
    }

    /// Sends a message that needs no credit.
    pub fn send(&self, write: impl FnOnce(&mut Vec<u8>) -> usize) -> usize {
        thread_local! {
            static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
        }
        // A destructor may send while its thread is ending.
        let mut bytes = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let size = write(&mut bytes);
        self.sink.send(&bytes);
        if bytes.capacity() <= 8 * SMALL_MESSAGE {
            bytes.clear();
            let _ = SCRATCH.try_with(|scratch| scratch.set(bytes));
        }
        size
    }

    pub fn signal(&self, kind: Kind, id: u64) {
        self.send(|out| link::write_bare(out, kind, id, b""));
    }

    /// Sends a message on the `Sends` lane. The caller has waited for the window.
    pub fn send_charged(&self, kind: Kind, id: u64, head: &impl Serialize, body: &[u8]) {
        self.send(|out| self.sends.spend(link::write(out, kind, id, head, body)));
    }

    pub fn reply(&self, id: u64, outcome: Result<Vec<u8>>) -> usize {
        self.send(|out| link::write_outcome(out, id, outcome.as_deref().map_err(|error| &error.0)))
    }
}

/// Serialises something that will cross the link.
pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(SMALL_MESSAGE);
    hotplate_protocol::json::write(&mut bytes, value)?;
    if bytes.len() > link::LONGEST_MESSAGE / 2 {
        return Err(Error::new(
            ErrorCode::TooLarge,
            format_args!("a value of {} bytes is too large to send", bytes.len()),
        ));
    }
    Ok(bytes)
}

/// Bytes sent on a lane and not yet acknowledged.
#[derive(Default)]
pub(crate) struct Window {
    outstanding: AtomicUsize,
    credited: Notify,
}

impl Window {
    pub fn is_open(&self) -> bool {
        self.outstanding.load(Ordering::Acquire) < WINDOW
    }

    pub async fn opened(&self) {
        // A sender that never has to wait must still let pings and cancels through.
        tokio::task::coop::consume_budget().await;
        loop {
            let credited = self.credited.notified();
            if self.is_open() {
                return;
            }
            credited.await;
        }
    }

    pub fn spend(&self, size: usize) -> usize {
        self.outstanding.fetch_add(size, Ordering::AcqRel);
        size
    }

    pub fn credit(&self, size: usize) {
        self.outstanding.update(Ordering::AcqRel, Ordering::Acquire, |bytes| bytes.saturating_sub(size));
        self.credited.notify_waiters();
    }
}

//! Messages from the host, kept for whoever is waiting for them.

use std::sync::atomic::AtomicU64;

use hotplate_protocol::link::{Kind, Message};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;

/// An owned copy of a link message.
pub(crate) struct Incoming {
    pub kind: Kind,
    pub id: u64,
    head: Vec<u8>,
    pub body: Vec<u8>,
}

impl Incoming {
    pub fn copy(message: &Message<'_>) -> Self {
        Self { kind: message.kind, id: message.id, head: message.head.to_vec(), body: message.body.to_vec() }
    }

    pub fn message(&self) -> Message<'_> {
        Message { kind: self.kind, id: self.id, head: &self.head, body: &self.body }
    }
}

/// The open exchanges, by id. Their channels are bounded by the credit that their readers return.
#[derive(Default)]
pub(crate) struct Exchanges {
    pub last_id: AtomicU64,
    pub open: Mutex<FxHashMap<u64, mpsc::UnboundedSender<Incoming>>>,
}

impl Exchanges {
    /// Returns false if nothing is waiting under `id` any more.
    pub fn deliver(&self, id: u64, message: &Message<'_>) -> bool {
        self.open.lock().get(&id).is_some_and(|sender| sender.send(Incoming::copy(message)).is_ok())
    }

    pub fn close_all(&self) {
        self.open.lock().clear();
    }
}

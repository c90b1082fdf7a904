//! An event, encoded once for all who get it.

use std::ops::Range;

use hotplate_protocol::server::{self, EventHead};

/// What an event costs besides its frame: its head, and the allocations of both.
const OVERHEAD: usize = 256;

pub struct Event {
    head: EventHead,
    is_default: bool,
    frame: Vec<u8>,
    payload: Range<usize>,
}

impl Event {
    pub(crate) fn new(head: EventHead, is_default: bool, payload: &[u8]) -> Self {
        let mut frame = Vec::with_capacity(payload.len() + OVERHEAD);
        let payload = server::write_event(&mut frame, &head, payload);
        Self { head, is_default, frame, payload }
    }

    pub fn head(&self) -> &EventHead {
        &self.head
    }

    /// JSON.
    pub fn payload(&self) -> &[u8] {
        &self.frame[self.payload.clone()]
    }

    pub(crate) fn frame(&self) -> &[u8] {
        &self.frame
    }

    /// Whether connections that have not subscribed get it.
    pub(crate) fn is_default(&self) -> bool {
        self.is_default
    }

    /// Whether no filter can tell the two apart.
    pub(crate) fn has_audience_of(&self, other: &Self) -> bool {
        let EventHead { name, seq: _, directory, subject } = &self.head;
        (name, directory, subject, self.is_default)
            == (&other.head.name, &other.head.directory, &other.head.subject, other.is_default)
    }

    pub(crate) fn cost(&self) -> usize {
        self.frame.capacity() + OVERHEAD
    }
}

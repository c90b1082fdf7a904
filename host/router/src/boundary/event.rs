//! An event, encoded once for all who get it.

use std::ops::Range;

use hotplate_protocol::server::{self, EventHead};

/// What an event costs besides its frame: its head, and the allocations of both.
const OVERHEAD: usize = 256;

/// Who gets an event, besides those whose filter names it.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// Connections that have not subscribed.
    pub is_default: bool,
    /// Other lines of hosts: it is about one subject of a plugin that has shared jobs.
    pub is_shared: bool,
    /// It has come from another line, whose plugins have handled it.
    pub is_foreign: bool,
}

impl From<Reach> for u64 {
    fn from(Reach { is_default, is_shared, is_foreign }: Reach) -> Self {
        Self::from(is_default) | Self::from(is_shared) << 1 | Self::from(is_foreign) << 2
    }
}

impl From<u64> for Reach {
    fn from(bits: u64) -> Self {
        Self { is_default: bits & 1 != 0, is_shared: bits & 2 != 0, is_foreign: bits & 4 != 0 }
    }
}

pub struct Event {
    head: EventHead,
    reach: Reach,
    frame: Vec<u8>,
    payload: Range<usize>,
}

impl Event {
    pub(crate) fn new(head: EventHead, reach: Reach, payload: &[u8]) -> Self {
        let mut frame = Vec::with_capacity(payload.len() + OVERHEAD);
        let payload = server::write_event(&mut frame, &head, payload);
        Self { head, reach, frame, payload }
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
        self.reach.is_default
    }

    pub(crate) fn reach(&self) -> Reach {
        self.reach
    }

    /// Whether no filter can tell the two apart.
    pub(crate) fn has_audience_of(&self, other: &Self) -> bool {
        let EventHead { name, seq: _, directory, subject } = &self.head;
        (name, directory, subject, self.is_default())
            == (&other.head.name, &other.head.directory, &other.head.subject, other.is_default())
    }

    pub(crate) fn cost(&self) -> usize {
        self.frame.capacity() + OVERHEAD
    }
}

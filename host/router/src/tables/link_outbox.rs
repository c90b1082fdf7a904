//! Messages waiting for a generation's link. Every kind is bounded by credit, or by what the generation asked for.

use hotplate_protocol::link::{self, Kind};

#[derive(Default)]
pub struct LinkOutbox {
    bytes: Vec<u8>,
    /// The shell knows that something is waiting.
    is_announced: bool,
    /// How many of the bytes can wait until there are others.
    parked: usize,
}

impl LinkOutbox {
    /// `write` appends one message, and returns its size.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> usize) -> usize {
        write(&mut self.bytes)
    }

    /// Appends a message with no head or body.
    pub fn signal(&mut self, kind: Kind, id: impl Into<u64>) {
        self.push(|out| link::write_bare(out, kind, id.into(), b""));
    }

    /// What it holds now is no reason to announce it.
    pub fn park(&mut self) {
        self.parked = self.bytes.len();
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_news(&self) -> bool {
        self.bytes.len() > self.parked
    }

    /// True once for each time that it has got news.
    pub fn needs_announcing(&mut self) -> bool {
        self.has_news() && !std::mem::replace(&mut self.is_announced, true)
    }

    /// Exchanges what is waiting for an empty buffer.
    pub fn swap(&mut self, empty: &mut Vec<u8>) {
        std::mem::swap(&mut self.bytes, empty);
        (self.is_announced, self.parked) = (false, 0);
    }
}

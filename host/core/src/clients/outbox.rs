//! The bytes waiting to be written to one client.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::budget::{Budget, Charge};

/// Small frames are gathered into writes of about this size.
pub const CHUNK: usize = 64 * 1024;

/// Bytes that any number of outboxes may hold, charged once.
#[derive(Clone)]
pub struct Chunk {
    bytes: Arc<Vec<u8>>,
    _charge: Arc<Charge>,
}

impl Chunk {
    pub fn new(bytes: Arc<Vec<u8>>, budget: &Budget) -> Self {
        Self { _charge: Arc::new(budget.charge(bytes.len())), bytes }
    }
}

pub struct Outbox {
    budget: Budget,
    /// The first is being written, if `writing`.
    chunks: VecDeque<Chunk>,
    chunk_bytes: usize,
    writing: bool,
    tail: Vec<u8>,
    tail_charge: Charge,
}

impl Outbox {
    pub fn new(budget: &Budget) -> Self {
        let tail_charge = budget.charge(0);
        Self {
            budget: budget.clone(),
            chunks: VecDeque::new(),
            chunk_bytes: 0,
            writing: false,
            tail: Vec::new(),
            tail_charge,
        }
    }

    pub fn len(&self) -> usize {
        self.chunk_bytes + self.tail.len()
    }

    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.tail);
        self.tail_charge.set(self.tail.len());
        if self.tail.len() >= CHUNK {
            self.seal_tail();
        }
    }

    pub fn push_shared(&mut self, chunk: Chunk) {
        self.seal_tail();
        self.chunk_bytes += chunk.bytes.len();
        self.chunks.push_back(chunk);
    }

    /// Forgets what `next_write` last returned.
    pub fn written(&mut self) {
        if std::mem::take(&mut self.writing) {
            self.chunk_bytes -= self.chunks.pop_front().map_or(0, |chunk| chunk.bytes.len());
        }
    }

    pub fn next_write(&mut self) -> Option<Arc<Vec<u8>>> {
        if self.chunks.is_empty() {
            self.seal_tail();
        }
        let bytes = self.chunks.front()?.bytes.clone();
        self.writing = true;
        Some(bytes)
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            self.tail_charge.set(0);
            let chunk = Chunk::new(Arc::new(std::mem::take(&mut self.tail)), &self.budget);
            self.push_shared(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_is_kept_and_shared_bytes_are_charged_once() {
        let budget = Budget::default();
        let shared = Chunk::new(Arc::new(b"event".to_vec()), &budget);
        let mut outboxes = [Outbox::new(&budget), Outbox::new(&budget)];
        for outbox in &mut outboxes {
            outbox.push(|out| out.push(b'<'));
            outbox.push_shared(shared.clone());
            outbox.push(|out| out.push(b'>'));
        }
        drop(shared);
        assert_eq!((budget.used(), outboxes[0].len()), (5 + 4, 7));
        for outbox in &mut outboxes {
            let mut written = Vec::new();
            while let Some(bytes) = outbox.next_write() {
                written.extend_from_slice(&bytes);
                outbox.written();
            }
            assert_eq!(written, b"<event>");
        }
        assert_eq!(budget.used(), 0);
    }
}

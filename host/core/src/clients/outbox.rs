//! The bytes waiting to be written to one client.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::budget::{Budget, Charge};

/// Small frames are gathered into writes of about this size.
pub const CHUNK: usize = 64 * 1024;

/// Enough for a burst to a hundred clients.
const MOST_SPARE_BYTES: usize = 8 * 1024 * 1024;

/// Buffers that have been written, for any outbox to fill again. Freed and grown anew for every write, they would
/// cost a page fault for each few events.
#[derive(Clone, Default)]
pub struct Spares(Arc<Mutex<(Vec<Vec<u8>>, usize)>>);

impl Spares {
    fn take(&self) -> Vec<u8> {
        let (buffers, bytes) = &mut *self.0.lock();
        buffers.pop().inspect(|buffer| *bytes -= buffer.capacity()).unwrap_or_default()
    }

    fn keep(&self, mut buffer: Vec<u8>) {
        let (buffers, bytes) = &mut *self.0.lock();
        if buffer.capacity() <= 2 * CHUNK && *bytes + buffer.capacity() <= MOST_SPARE_BYTES {
            *bytes += buffer.capacity();
            buffer.clear();
            buffers.push(buffer);
        }
    }
}

/// Bytes that any number of outboxes may hold, charged once.
#[derive(Clone)]
pub struct Chunk {
    bytes: Arc<Vec<u8>>,
    _charge: Arc<Charge>,
}

impl Chunk {
    pub fn new(bytes: Arc<Vec<u8>>, budget: &Budget) -> Self {
        Self { _charge: Arc::new(budget.charge(cost(&bytes))), bytes }
    }
}

/// A spare buffer may be far larger than what is in it. Past that size, what was never written takes no memory.
fn cost(buffer: &Vec<u8>) -> usize {
    buffer.capacity().min(2 * CHUNK).max(buffer.len())
}

pub struct Outbox {
    budget: Budget,
    spares: Spares,
    /// The first is being written, if `writing`.
    chunks: VecDeque<Chunk>,
    chunk_bytes: usize,
    writing: bool,
    tail: Vec<u8>,
    tail_charge: Charge,
}

impl Outbox {
    pub fn new(budget: &Budget, spares: &Spares) -> Self {
        let tail_charge = budget.charge(0);
        Self {
            budget: budget.clone(),
            spares: spares.clone(),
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
        if self.tail.capacity() == 0 && self.chunks.len() <= 1 {
            self.tail = self.spares.take();
        }
        write(&mut self.tail);
        self.tail_charge.set(cost(&self.tail));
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
        if std::mem::take(&mut self.writing)
            && let Some(chunk) = self.chunks.pop_front()
        {
            self.chunk_bytes -= chunk.bytes.len();
            Arc::into_inner(chunk.bytes).into_iter().for_each(|buffer| self.spares.keep(buffer));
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
        let shared = Chunk::new(Arc::new(vec![b'e'; 1000]), &budget);
        let mut outboxes = [(); 2].map(|()| Outbox::new(&budget, &Spares::default()));
        for outbox in &mut outboxes {
            outbox.push(|out| out.push(b'<'));
            outbox.push_shared(shared.clone());
            outbox.push(|out| out.push(b'>'));
        }
        drop(shared);
        assert_eq!((budget.used() / 100, outboxes[0].len()), (10, 1002));
        for outbox in &mut outboxes {
            let mut written = Vec::new();
            while let Some(bytes) = outbox.next_write() {
                written.extend_from_slice(&bytes);
                outbox.written();
            }
            assert_eq!(written, format!("<{}>", "e".repeat(1000)).as_bytes());
        }
        assert_eq!(budget.used(), 0);
    }
}

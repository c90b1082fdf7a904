//! The output waiting to be written to one client.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::{Budget, Charge};
use crate::boundary::Parcel;

/// Small frames are gathered into writes of about this size.
pub const CHUNK: usize = 64 * 1024;

/// Enough for a burst to a hundred clients.
const MOST_SPARE_BYTES: usize = 8 * 1024 * 1024;

/// What all outboxes have in common.
#[derive(Default)]
pub struct Pool {
    pub budget: Budget,
    /// Buffers that have been written, for any outbox to fill again. Freed and grown anew for every write, they would
    /// cost a page fault for each few events.
    spares: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Pool {
    fn take_spare(&mut self) -> Vec<u8> {
        self.spares.pop().inspect(|buffer| self.spare_bytes -= buffer.capacity()).unwrap_or_default()
    }

    fn keep_spare(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() <= 2 * CHUNK && self.spare_bytes + buffer.capacity() <= MOST_SPARE_BYTES {
            self.spare_bytes += buffer.capacity();
            buffer.clear();
            self.spares.push(buffer);
        }
    }
}

/// A parcel that any number of outboxes may hold, charged once.
#[derive(Clone)]
pub struct Chunk {
    parcel: Parcel,
    _charge: Arc<Charge>,
}

impl Chunk {
    pub fn new(parcel: Parcel, budget: &Budget) -> Self {
        let cost = match &parcel {
            Parcel::Frames(buffer) => cost(buffer),
            Parcel::Event(event) => event.cost(),
            outcome => outcome.size(),
        };
        Self { parcel, _charge: Arc::new(budget.charge(cost)) }
    }
}

/// A spare buffer may be far larger than what is in it. Past that size, what was never written takes no memory.
fn cost(buffer: &Vec<u8>) -> usize {
    buffer.capacity().min(2 * CHUNK).max(buffer.len())
}

pub struct Outbox {
    /// The first is being written, if `is_writing`.
    chunks: VecDeque<Chunk>,
    chunk_bytes: usize,
    is_writing: bool,
    /// Frames that are still being gathered.
    tail: Vec<u8>,
    tail_charge: Charge,
}

impl Outbox {
    pub fn new(pool: &Pool) -> Self {
        let tail_charge = pool.budget.charge(0);
        Self { chunks: VecDeque::new(), chunk_bytes: 0, is_writing: false, tail: Vec::new(), tail_charge }
    }

    pub fn len(&self) -> usize {
        self.chunk_bytes + self.tail.len()
    }

    /// `write` appends whole frames.
    pub fn push(&mut self, pool: &mut Pool, write: impl FnOnce(&mut Vec<u8>)) {
        if self.tail.capacity() == 0 && self.chunks.len() <= 1 {
            self.tail = pool.take_spare();
        }
        write(&mut self.tail);
        self.tail_charge.set(cost(&self.tail));
        if self.tail.len() >= CHUNK {
            self.seal_tail(pool);
        }
    }

    pub fn push_chunk(&mut self, pool: &Pool, chunk: Chunk) {
        self.seal_tail(pool);
        self.chunk_bytes += chunk.parcel.size();
        self.chunks.push_back(chunk);
    }

    /// Forgets what `next_write` last returned.
    pub fn written(&mut self, pool: &mut Pool) {
        if std::mem::take(&mut self.is_writing)
            && let Some(Chunk { parcel, .. }) = self.chunks.pop_front()
        {
            self.chunk_bytes -= parcel.size();
            if let Parcel::Frames(buffer) = parcel {
                Arc::into_inner(buffer).into_iter().for_each(|buffer| pool.keep_spare(buffer));
            }
        }
    }

    pub fn next_write(&mut self, pool: &Pool) -> Option<Parcel> {
        if self.chunks.is_empty() {
            self.seal_tail(pool);
        }
        let parcel = self.chunks.front()?.parcel.clone();
        self.is_writing = true;
        Some(parcel)
    }

    fn seal_tail(&mut self, pool: &Pool) {
        if !self.tail.is_empty() {
            self.tail_charge.set(0);
            let frames = Parcel::Frames(Arc::new(std::mem::take(&mut self.tail)));
            self.push_chunk(pool, Chunk::new(frames, &pool.budget));
        }
    }
}

#[test]
fn order_is_kept_and_shared_bytes_are_charged_once() {
    let mut pool = Pool::default();
    let shared = Chunk::new(Parcel::Frames(Arc::new(vec![b'e'; 1000])), &pool.budget);
    let mut outboxes = [(); 2].map(|()| Outbox::new(&pool));
    for outbox in &mut outboxes {
        outbox.push(&mut pool, |out| out.push(b'<'));
        outbox.push_chunk(&pool, shared.clone());
        outbox.push(&mut pool, |out| out.push(b'>'));
    }
    drop(shared);
    assert_eq!((pool.budget.used() / 100, outboxes[0].len()), (10, 1002));
    for outbox in &mut outboxes {
        let mut written = Vec::new();
        while let Some(parcel) = outbox.next_write(&pool) {
            written.extend_from_slice(parcel.frames());
            outbox.written(&mut pool);
        }
        assert_eq!(written, format!("<{}>", "e".repeat(1000)).as_bytes());
    }
    assert_eq!(pool.budget.used(), 0);
}

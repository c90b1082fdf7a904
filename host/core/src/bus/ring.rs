//! Recent events, encoded once and kept for replay.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use hotplate_protocol::server::{self, EventHead};

/// What an event costs besides its frame: its head, and the allocations of both.
const OVERHEAD: usize = 256;

pub struct Record {
    pub head: EventHead,
    /// Connections that have not subscribed get it.
    pub default: bool,
    pub frame: Arc<Vec<u8>>,
    payload: Range<usize>,
}

impl Record {
    pub fn new(head: EventHead, default: bool, payload: &[u8]) -> Self {
        let mut frame = Vec::with_capacity(payload.len() + OVERHEAD);
        let payload = server::write_event(&mut frame, &head, payload);
        Self { head, default, frame: Arc::new(frame), payload }
    }

    pub fn payload(&self) -> &[u8] {
        &self.frame[self.payload.clone()]
    }

    /// Whether no filter can tell the two apart.
    pub fn has_audience_of(&self, other: &Self) -> bool {
        let EventHead { name, seq: _, directory, subject } = &self.head;
        (name, directory, subject, self.default)
            == (&other.head.name, &other.head.directory, &other.head.subject, other.default)
    }

    fn cost(&self) -> usize {
        self.frame.capacity() + OVERHEAD
    }
}

pub struct Ring {
    events: VecDeque<Record>,
    /// The `seq` of the newest event that is no longer kept. The first event has 1.
    forgotten: u64,
    bytes: usize,
    limit: usize,
}

impl Ring {
    pub fn new(limit: usize) -> Self {
        Self { events: VecDeque::new(), forgotten: 0, bytes: 0, limit }
    }

    pub fn latest(&self) -> u64 {
        self.forgotten + self.events.len() as u64
    }

    pub fn newest(&self) -> Option<&Record> {
        self.events.back()
    }

    /// The lowest `seq` after which nothing is missing.
    pub fn earliest(&self) -> u64 {
        self.forgotten
    }

    /// Whether every event after `seq` is still here.
    pub fn reaches(&self, seq: u64) -> bool {
        (self.earliest()..=self.latest()).contains(&seq)
    }

    pub fn after(&self, seq: u64) -> impl Iterator<Item = (u64, &Record)> {
        let seq = seq.clamp(self.earliest(), self.latest());
        (seq + 1..).zip(self.events.range((seq - self.forgotten) as usize..))
    }

    /// Adds the event whose `seq` is one past [`Ring::latest`].
    pub fn push(&mut self, event: Record) {
        self.bytes += event.cost();
        self.events.push_back(event);
        while self.bytes > self.limit && self.events.len() > 1 {
            self.bytes -= self.events.pop_front().map_or(0, |event| event.cost());
            self.forgotten += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_events_make_room_and_the_newest_always_stays() {
        let event = |size| Record::new(EventHead::default(), false, &vec![b'1'; size]);
        let mut ring = Ring::new(2 * event(100).cost());
        (0..5).for_each(|_| ring.push(event(100)));
        assert_eq!(ring.after(0).map(|(seq, _)| seq).collect::<Vec<_>>(), [4, 5]);
        assert_eq!([2, 3, 5, 6].map(|seq| ring.reaches(seq)), [false, true, true, false]);
        ring.push(event(100_000));
        assert_eq!(
            ring.after(0).map(|(seq, event)| (seq, event.payload().len())).collect::<Vec<_>>(),
            [(6, 100_000)]
        );
    }
}

//! Recent events, kept for replay. A full ring would be most of an idle host's memory, so it is compressed at rest.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use hotplate_protocol::link::{self, Kind, Message};

use crate::boundary::Event;

/// A replay unpacks a block at a time, and the oldest goes as a whole.
const BLOCKS_IN_A_FULL_RING: usize = 64;
/// Packing one takes under a millisecond.
const LARGEST_BLOCK: usize = 256 * 1024;

/// A run of events, as compressed plugin messages.
struct Block {
    bytes: Box<[u8]>,
    /// The `seq` before its first event, and that of its last.
    after: u64,
    last: u64,
    /// That of its events unpacked, so that packing changes nothing but memory.
    cost: usize,
}

impl Block {
    fn unpack(&self) -> Vec<Arc<Event>> {
        let bytes = lz4_flex::block::decompress_size_prepended(&self.bytes).unwrap_or_default();
        let mut rest = &bytes[..];
        let next = || {
            let message = Message::take(&mut rest).ok()??;
            Some(Arc::new(Event::new(message.parse_head().ok()?, message.id.into(), message.body)))
        };
        std::iter::from_fn(next).collect()
    }
}

#[derive(Default)]
pub struct Ring {
    /// These are older than `events`.
    blocks: VecDeque<Block>,
    events: VecDeque<Arc<Event>>,
    /// The first event has 1.
    latest: u64,
    packed_bytes: usize,
    loose_bytes: usize,
    limit: usize,
}

impl Ring {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Default::default() }
    }

    /// Empties it, to go on with another host's sequence.
    pub fn begin_after(&mut self, seq: u64) {
        *self = Self { latest: seq, ..Self::new(self.limit) };
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The lowest `seq` after which nothing is missing.
    pub fn earliest(&self) -> u64 {
        self.blocks.front().map_or(self.last_not_loose(), |block| block.after)
    }

    fn last_not_loose(&self) -> u64 {
        self.latest - self.events.len() as u64
    }

    /// Whether every event after `seq` is still here.
    pub fn reaches(&self, seq: u64) -> bool {
        (self.earliest()..=self.latest()).contains(&seq)
    }

    pub fn after(&self, seq: u64) -> impl Iterator<Item = (u64, Cow<'_, Arc<Event>>)> {
        let seq = seq.clamp(self.earliest(), self.latest());
        let blocks = self.blocks.range(self.blocks.partition_point(|block| block.last <= seq)..);
        let packed = blocks
            .flat_map(move |block| block.unpack().into_iter().skip(seq.saturating_sub(block.after) as usize));
        let loose = self.events.range(seq.saturating_sub(self.last_not_loose()) as usize..);
        (seq + 1..).zip(packed.map(Cow::Owned).chain(loose.map(Cow::Borrowed)))
    }

    /// Adds the event whose `seq` is one past [`Ring::latest`].
    pub fn push(&mut self, event: Arc<Event>) {
        self.loose_bytes += event.cost();
        self.events.push_back(event);
        self.latest += 1;
        while self.packed_bytes + self.loose_bytes > self.limit {
            match self.blocks.pop_front() {
                Some(block) => self.packed_bytes -= block.cost,
                None if self.events.len() > 1 => {
                    self.loose_bytes -= self.events.pop_front().map_or(0, |event| event.cost())
                }
                None => break,
            }
        }
    }

    fn block_size(&self) -> usize {
        LARGEST_BLOCK.min(self.limit / BLOCKS_IN_A_FULL_RING)
    }

    pub fn is_worth_packing(&self) -> bool {
        self.loose_bytes > self.block_size()
    }

    /// Compresses the oldest events that are not yet.
    pub fn pack_a_block(&mut self) {
        let (after, size, mut messages, mut cost) = (self.last_not_loose(), self.block_size(), Vec::new(), 0);
        while let Some(event) = self.events.pop_front_if(|_| cost <= size) {
            link::write(&mut messages, Kind::Event, event.reach().into(), event.head(), event.payload());
            cost += event.cost();
        }
        let bytes = lz4_flex::block::compress_prepend_size(&messages)[..].into();
        self.blocks.push_back(Block { bytes, after, last: self.last_not_loose(), cost });
        (self.packed_bytes, self.loose_bytes) = (self.packed_bytes + cost, self.loose_bytes - cost);
        self.events.shrink_to(2 * self.events.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_events_make_room_and_the_newest_always_stays() {
        let event = |size| Arc::new(Event::new(Default::default(), 0.into(), &vec![b'1'; size]));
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

    #[test]
    fn packed_events_come_back_as_they_were_from_any_position() {
        let mut ring = Ring::new(1 << 20);
        let read = |ring: &Ring, seq| {
            Vec::from_iter(
                ring.after(seq).map(|(seq, event)| (seq, event.frame().to_vec(), event.is_default())),
            )
        };
        for number in 1..=400 {
            let head = hotplate_protocol::server::EventHead { seq: Some(number), ..Default::default() };
            ring.push(Arc::new(Event::new(head, (number % 3).into(), format!("[{number}]").as_bytes())));
        }
        let whole = read(&ring, 0);
        while ring.is_worth_packing() {
            ring.pack_a_block();
        }
        assert!(ring.blocks.len() > 2 && !ring.events.is_empty());
        (0..=400).for_each(|seq| assert!(read(&ring, seq) == whole[seq as usize..], "after {seq}"));
    }
}

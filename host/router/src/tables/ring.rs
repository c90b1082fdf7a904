//! Recent events, kept for replay.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::boundary::Event;

pub struct Ring {
    events: VecDeque<Arc<Event>>,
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

    /// The lowest `seq` after which nothing is missing.
    pub fn earliest(&self) -> u64 {
        self.forgotten
    }

    /// Whether every event after `seq` is still here.
    pub fn reaches(&self, seq: u64) -> bool {
        (self.earliest()..=self.latest()).contains(&seq)
    }

    pub fn after(&self, seq: u64) -> impl Iterator<Item = (u64, &Arc<Event>)> {
        let seq = seq.clamp(self.earliest(), self.latest());
        (seq + 1..).zip(self.events.range((seq - self.forgotten) as usize..))
    }

    /// Adds the event whose `seq` is one past [`Ring::latest`].
    pub fn push(&mut self, event: Arc<Event>) {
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
        let event = |size| Arc::new(Event::new(Default::default(), false, &vec![b'1'; size]));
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

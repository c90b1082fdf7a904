//! The read buffer behind both stream splitters.

/// Small, because ten thousand idle connections each hold one.
const FIRST_READ: usize = 1024;
/// Enough for a busy peer's whole batch in one read.
const LARGEST_READ: usize = 64 * 1024;

#[derive(Debug, Default)]
pub(crate) struct ReadBuffer {
    bytes: Vec<u8>,
    consumed: usize,
}

impl ReadBuffer {
    /// The vector to append to, with room for a read.
    pub fn writable(&mut self) -> &mut Vec<u8> {
        let was_full = self.bytes.len() == self.bytes.capacity();
        let room =
            if was_full { (self.bytes.capacity() * 2).clamp(FIRST_READ, LARGEST_READ) } else { FIRST_READ };
        self.bytes.drain(..self.consumed);
        self.consumed = 0;
        if self.bytes.capacity() > 4 * LARGEST_READ && self.bytes.len() < LARGEST_READ {
            self.bytes.shrink_to(2 * LARGEST_READ);
        }
        self.bytes.reserve(room);
        &mut self.bytes
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    pub fn consume(&mut self, length: usize) -> &[u8] {
        self.consumed += length;
        &self.bytes[self.consumed - length..self.consumed]
    }
}

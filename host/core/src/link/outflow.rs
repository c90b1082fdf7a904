//! A worker's writes to the host.

use std::cell::Cell;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::net::SendFlags;

use super::buffers::{LARGEST_KEPT_BUFFER, MOST_PENDING};

/// From here on, writing while the rest of a batch is handled saves more than it costs.
const WORTH_A_WAKE_UP: usize = 64 * 1024;
/// A message that follows another sooner than this is probably one of many, which the writer sends together.
const LULL: Duration = Duration::from_micros(20);

thread_local! {
    static WILL_FLUSH: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Pending {
    bytes: Vec<u8>,
    /// The writer has taken earlier bytes, and may not have written them yet.
    is_writing: bool,
    is_closed: bool,
    last_push: Option<Instant>,
}

pub struct Outflow {
    socket: UnixStream,
    pending: Mutex<Pending>,
    filled: Condvar,
    emptied: Condvar,
}

impl Outflow {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, pending: Mutex::default(), filled: Condvar::new(), emptied: Condvar::new() }
    }

    pub fn push(&self, bytes: &[u8]) {
        let mut pending = self.pending.lock();
        self.emptied.wait_while(&mut pending, |pending| pending.bytes.len() > MOST_PENDING);
        let was_empty = pending.bytes.is_empty();
        pending.bytes.extend_from_slice(bytes);
        if WILL_FLUSH.get() && pending.bytes.len() <= WORTH_A_WAKE_UP {
            return;
        }
        if was_empty && pending.last_push.is_none_or(|last| last.elapsed() > LULL) {
            self.send_now(&mut pending);
        } else {
            self.filled.notify_one();
        }
        pending.last_push = Some(Instant::now());
    }

    pub fn close(&self) {
        self.pending.lock().is_closed = true;
        self.filled.notify_one();
    }

    /// Sends what `work` pushes in one write from this thread, as far as the socket takes it at once.
    pub fn batch(&self, work: impl FnOnce()) {
        WILL_FLUSH.set(true);
        work();
        WILL_FLUSH.set(false);
        self.send_now(&mut self.pending.lock());
    }

    fn send_now(&self, pending: &mut Pending) {
        if !pending.is_writing && (1..=WORTH_A_WAKE_UP).contains(&pending.bytes.len()) {
            let sent = rustix::net::send(&self.socket, &pending.bytes, SendFlags::DONTWAIT).unwrap_or(0);
            pending.bytes.drain(..sent);
        }
        if !pending.bytes.is_empty() {
            self.filled.notify_one();
        }
    }

    /// Writes everything else, until the plugin has closed its end.
    pub fn write_until_closed(&self) {
        let mut batch = Vec::new();
        loop {
            let mut pending = self.pending.lock();
            pending.is_writing = false;
            self.filled.wait_while(&mut pending, |pending| pending.bytes.is_empty() && !pending.is_closed);
            if pending.bytes.is_empty() {
                return;
            }
            std::mem::swap(&mut pending.bytes, &mut batch);
            pending.is_writing = true;
            drop(pending);
            self.emptied.notify_all();
            // If the host has gone, the plugin is about to hear so and close the sink.
            let _ = (&self.socket).write_all(&batch);
            batch.clear();
            batch.shrink_to(LARGEST_KEPT_BUFFER);
        }
    }
}

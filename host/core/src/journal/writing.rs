//! Adding lines to a journal. A thread of its own writes them, so that a slow disk does not stop the host.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;
use serde_json::json;

use crate::files::log_file;

/// Of each line.
pub const FORMAT: u32 = 1;
/// Past this, lines are dropped and counted.
const MOST_WAITING_BYTES: usize = 4 << 20;
/// The thread ends after this long with nothing to write, so an idle host has none.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Line<'a, Entry> {
    format: u32,
    #[serde(flatten)]
    entry: &'a Entry,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    dropped: usize,
    max_size: u64,
    has_thread: bool,
    is_writing: bool,
}

struct Shared {
    path: PathBuf,
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// Dropping it flushes it.
pub struct Journal(Arc<Shared>);

fn push_line(lines: &mut Vec<u8>, entry: &impl Serialize) {
    lines.extend(hotplate_router::to_json(&Line { format: FORMAT, entry }));
    lines.push(b'\n');
}

impl Journal {
    pub fn at(path: PathBuf) -> Self {
        Self(Arc::new(Shared { path, queue: Mutex::default(), changed: Condvar::new() }))
    }

    /// `max_size` is that of both its files together. It never waits for the disk.
    pub fn add(&self, entry: &impl Serialize, max_size: u64) {
        let mut queue = self.0.queue.lock();
        queue.max_size = max_size;
        if queue.lines.len() < MOST_WAITING_BYTES {
            push_line(&mut queue.lines, entry);
        } else {
            queue.dropped += 1;
        }
        if !queue.has_thread {
            let shared = self.0.clone();
            queue.has_thread =
                std::thread::Builder::new().name("journal".into()).spawn(move || shared.run()).is_ok();
        }
        self.0.changed.notify_all();
    }

    /// Waits for the lines that have been added, but not for a disk that hangs.
    pub fn flush(&self) {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
        self.0.changed.wait_while_for(&mut self.0.queue.lock(), is_busy, FLUSH_TIMEOUT);
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Shared {
    fn run(&self) {
        let mut queue = self.queue.lock();
        loop {
            self.changed.wait_while_for(&mut queue, |queue| queue.lines.is_empty(), IDLE_TIMEOUT);
            if queue.lines.is_empty() {
                queue.has_thread = false;
                return;
            }
            let mut lines = std::mem::take(&mut queue.lines);
            let (count, dropped) =
                (memchr::memchr_iter(b'\n', &lines).count(), std::mem::take(&mut queue.dropped));
            if dropped > 0 {
                push_line(&mut lines, &json!({ "dropped": dropped }));
            }
            let largest = queue.max_size / 2;
            queue.is_writing = true;
            if MutexGuard::unlocked(&mut queue, || self.write(&lines, largest)).is_err() {
                queue.dropped += count + dropped;
            }
            queue.is_writing = false;
            self.changed.notify_all();
        }
    }

    /// It is opened each time, since another host may have begun a new file.
    fn write(&self, mut lines: &[u8], largest: u64) -> io::Result<()> {
        let mut file = log_file::open(&self.path)?;
        while !lines.is_empty() {
            file = log_file::successor(&file, &self.path, largest)?.unwrap_or(file);
            let length = file.metadata()?.len();
            if ends_within_a_line(&file, length) {
                file.write_all(b"\n")?;
            }
            let room = (largest.saturating_sub(length) as usize).min(lines.len() - 1);
            let (batch, rest) = lines
                .split_at(memchr::memchr(b'\n', &lines[room..]).map_or(lines.len(), |end| room + end + 1));
            file.write_all(batch)?;
            lines = rest;
        }
        Ok(())
    }
}

/// As after a full disk.
fn ends_within_a_line(file: &File, length: u64) -> bool {
    let mut last = [b'\n'];
    length.checked_sub(1).is_some_and(|at| file.read_exact_at(&mut last, at).is_ok() && last != [b'\n'])
}

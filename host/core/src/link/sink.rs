//! What a plugin in the host's own process has sent.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use hotplate_abi::Port;
use parking_lot::{Condvar, Mutex};
use tokio::sync::mpsc;

use super::buffers::{LARGEST_KEPT_BUFFER, MOST_PENDING};

/// Only reached if the host's thread is itself waiting for the sender, as for a lock of the plugin's.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

thread_local! {
    static IS_HOST: Cell<bool> = const { Cell::new(false) };
}

/// The plugin may answer before this returns, and must then not be made to wait for the host.
pub fn send_as_host(port: &Port, messages: &[u8]) {
    IS_HOST.set(true);
    port.send(messages);
    IS_HOST.set(false);
}

#[derive(Default)]
struct Pending {
    bytes: Mutex<Vec<u8>>,
    emptied: Condvar,
}

pub struct Sink {
    pending: Arc<Pending>,
    /// Rung when there is something pending again.
    bell: mpsc::Receiver<()>,
    last_read: Vec<u8>,
}

impl Sink {
    pub fn new() -> (Self, Port) {
        let (pending, (ringer, bell)) = (Arc::<Pending>::default(), mpsc::channel(1));
        // Weak, so that what a plugin sends once its link has gone does not pile up.
        let theirs = Arc::downgrade(&pending);
        let port = Port::new(move |messages| {
            let Some(pending) = theirs.upgrade() else { return };
            let mut bytes = pending.bytes.lock();
            if bytes.len() > MOST_PENDING && !IS_HOST.get() {
                pending.emptied.wait_while_for(&mut bytes, |bytes| bytes.len() > MOST_PENDING, LONGEST_WAIT);
            }
            if bytes.is_empty() {
                let _ = ringer.try_send(());
            }
            bytes.extend_from_slice(messages);
        });
        (Self { pending, bell, last_read: Vec::new() }, port)
    }

    /// `None` once the plugin has closed its end.
    pub async fn read(&mut self) -> Option<&[u8]> {
        self.last_read.clear();
        self.last_read.shrink_to(LARGEST_KEPT_BUFFER);
        self.bell.recv().await?;
        std::mem::swap(&mut self.last_read, &mut self.pending.bytes.lock());
        self.pending.emptied.notify_all();
        Some(&self.last_read)
    }
}

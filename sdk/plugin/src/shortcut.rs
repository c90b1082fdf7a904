//! Handling the host's messages on the thread that brings them, while the plugin's own thread is asleep.
//!
//! Most calls finish without waiting for anything, and waking a thread costs many times what they do. The plugin's
//! thread cannot wake up meanwhile, so its async code still runs one piece at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing::Dispatch;

use crate::dispatch::Dispatcher;
use crate::panics;

/// Anything longer would keep the sender from its other work.
const LONGEST_BATCH: usize = 256 * 1024;

#[derive(Default)]
pub(crate) struct Shortcut {
    gate: Mutex<Gate>,
    /// Batches that are on their way to the plugin's thread, and must not be overtaken.
    queued: AtomicUsize,
}

#[derive(Default)]
struct Gate {
    plugin: Option<(Arc<Dispatcher>, Handle, Dispatch)>,
    is_asleep: bool,
}

impl Shortcut {
    pub fn open(&self, dispatcher: Arc<Dispatcher>, runtime: Handle, logger: Dispatch) {
        self.gate.lock().plugin = Some((dispatcher, runtime, logger));
    }

    pub fn close(&self) {
        self.gate.lock().plugin = None;
    }

    /// Waits for a batch that is being handled.
    pub fn set_asleep(&self, is_asleep: bool) {
        self.gate.lock().is_asleep = is_asleep;
    }

    /// Otherwise the batch must be queued, and `dequeued` called once it has been handled.
    pub fn takes(&self, bytes: &[u8]) -> bool {
        let is_taken =
            bytes.len() <= LONGEST_BATCH && self.queued.load(Ordering::Acquire) == 0 && self.handle(bytes);
        if !is_taken {
            self.queued.fetch_add(1, Ordering::AcqRel);
        }
        is_taken
    }

    pub fn dequeued(&self) {
        self.queued.fetch_sub(1, Ordering::AcqRel);
    }

    fn handle(&self, bytes: &[u8]) -> bool {
        let Some(mut gate) = self.gate.try_lock() else { return false };
        let Gate { plugin: Some((dispatcher, runtime, logger)), is_asleep: true } = &*gate else {
            return false;
        };
        let receive = || {
            panics::as_plugin_thread(|| {
                tracing::dispatcher::with_default(logger, || dispatcher.receive(bytes, true))
            })
        };
        // Inside a runtime, tokio's budget makes a handler that never has to wait give way all the same. A plugin that
        // is linked into its host is in the host's already.
        let left_work = if Handle::try_current().is_ok() {
            let _entered = runtime.enter();
            receive()
        } else {
            runtime.block_on(async { receive() })
        };
        // What has been left for the plugin's thread goes before any later call.
        gate.is_asleep = !left_work;
        true
    }
}

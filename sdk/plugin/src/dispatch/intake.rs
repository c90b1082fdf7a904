//! What the dispatcher keeps of calls.

use std::sync::Arc;

use hotplate_protocol::Caller;
use hotplate_protocol::link::Consumed;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::line::Line;
use crate::context::Serving;
use crate::plugin::CommandHandler;

#[derive(Default)]
pub struct Calls {
    /// Those that did not finish at once.
    pub unfinished: Mutex<FxHashMap<u64, Arc<Serving>>>,
    intake: Mutex<Intake>,
}

/// What one call leaves for the next.
#[derive(Default)]
pub struct Intake {
    pub consumed: Consumed,
    /// Calls mostly come in runs with the same head, which is then read once.
    pub head: Vec<u8>,
    pub addressee: Option<(CommandHandler, Caller)>,
    pub overlaps: bool,
    pub overlapping: Line,
    /// Of a call that finished at once and kept no copy of its context.
    pub unused: Option<Arc<Serving>>,
    /// Bytes answered at once in this batch. The host cannot read them until the batch ends.
    pub answered: usize,
}

impl Calls {
    /// For one batch of messages.
    pub fn intake(&self) -> MutexGuard<'_, Intake> {
        let mut intake = self.intake.lock();
        intake.answered = 0;
        intake
    }

    pub fn with(&self, id: u64, action: impl FnOnce(&Serving)) {
        if let Some(serving) = self.unfinished.lock().get(&id) {
            action(serving);
        }
    }

    pub fn cancel_all(&self) {
        self.unfinished.lock().values().for_each(|serving| serving.cancelled.cancel());
    }
}

impl Intake {
    pub fn serving(&mut self, id: u64) -> Arc<Serving> {
        let mut unused = self.unused.take();
        let is_reset = unused.as_mut().and_then(Arc::get_mut).map(|serving| serving.reuse_for(id)).is_some();
        unused.filter(|_| is_reset).unwrap_or_else(|| Arc::new(Serving::new(id)))
    }
}

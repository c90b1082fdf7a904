//! A thread that looks after the host's files, which anything may delete or change while it runs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;

use crate::shared_router::SharedRouter;

/// Each round is a few `stat` calls. A watch would not see a directory above the files being moved.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// A file system that hangs must not hold up the host's stop.
const TIMEOUT: Duration = Duration::from_secs(1);

/// It may block, and may own what it looks after.
pub type Chore = Box<dyn FnMut(&SharedRouter) + Send>;

/// Dropping it drops the chores, and so releases what they own.
pub struct Upkeep {
    running: Option<mpsc::Sender<()>>,
    ended: Mutex<mpsc::Receiver<()>>,
}

impl Upkeep {
    pub fn start(router: SharedRouter, mut chores: Vec<Chore>) -> std::io::Result<Self> {
        let ((running, stopped), (ending, ended)) = (mpsc::channel::<()>(), mpsc::channel());
        let runtime = tokio::runtime::Handle::current();
        std::thread::Builder::new().name("upkeep".into()).spawn(move || {
            let _entered = runtime.enter();
            while stopped.recv_timeout(BETWEEN_ROUNDS) == Err(RecvTimeoutError::Timeout) {
                chores.iter_mut().for_each(|chore| chore(&router));
            }
            drop((chores, ending));
        })?;
        Ok(Self { running: Some(running), ended: ended.into() })
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.running = None;
        let _ = self.ended.get_mut().recv_timeout(TIMEOUT);
    }
}

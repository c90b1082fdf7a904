//! Resolving the directories that callers name.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_router::{CallId, Input, Resolution};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::cached;
use crate::blocking::off_thread;
use crate::shared_router::SharedRouter;

/// Each path on a file system that hangs keeps a thread, and the rest of the host needs some too.
const MOST_THREADS: usize = 64;
/// Of paths, and of calls for one path.
const MOST_WAITING: usize = 10_000;
const LONGEST_PATH: usize = 4096;

/// `path` made absolute, with `..` and symlinks resolved, if it is a directory. Blocks.
pub fn resolve_directory(path: &Path) -> io::Result<Arc<str>> {
    let resolved = path.canonicalize()?;
    if !resolved.is_dir() {
        return Err(io::Error::other("it is not a directory"));
    }
    resolved.to_str().map(Arc::from).ok_or_else(|| io::Error::other("its path is not UTF-8"))
}

/// Blocks.
pub(super) fn resolution_of(path: &Path) -> Resolution {
    resolve_directory(path).map_or_else(
        |problem| {
            let mut ancestors = path.ancestors().take_while(|_| path.as_os_str().len() <= LONGEST_PATH);
            Resolution::Unusable {
                problem: problem.to_string(),
                nearest: ancestors.find_map(|up| up.canonicalize().ok()),
            }
        },
        Resolution::Directory,
    )
}

#[derive(Clone)]
pub struct Resolver {
    router: SharedRouter,
    /// A path has one thread at a time, and these are the calls for its next look.
    waiting: Arc<Mutex<HashMap<PathBuf, Vec<CallId>>>>,
    threads: Arc<Semaphore>,
}

impl Resolver {
    pub fn new(router: &SharedRouter) -> Self {
        Self {
            router: router.clone(),
            waiting: Arc::default(),
            threads: Arc::new(Semaphore::new(MOST_THREADS)),
        }
    }

    pub fn resolve(&self, call: CallId, path: PathBuf) {
        let known = match cached::plain_directory(&path) {
            Some(directory) => Some(Resolution::Directory(directory.into())),
            None if path.as_os_str().len() > LONGEST_PATH => {
                Some(Resolution::Unusable { problem: "the path is too long".to_owned(), nearest: None })
            }
            None => (!self.queue(call, path)).then_some(Resolution::Overloaded),
        };
        known.into_iter().for_each(|resolution| self.router.handle(Input::Resolved(call, resolution)));
    }

    /// Returns false if there is no room.
    fn queue(&self, call: CallId, path: PathBuf) -> bool {
        let mut waiting = self.waiting.lock();
        if waiting.get(&path).map_or(waiting.len(), Vec::len) >= MOST_WAITING {
            return false;
        }
        let start = |path: &PathBuf| {
            tokio::spawn(self.clone().look_while_wanted(path.clone()));
            Vec::new()
        };
        waiting.entry(path).or_insert_with_key(start).push(call);
        true
    }

    /// A call never gets the result of a look that began before it came.
    async fn look_while_wanted(self, path: PathBuf) {
        let _thread = self.threads.acquire().await;
        loop {
            let calls = self.waiting.lock().get_mut(&path).map(std::mem::take).unwrap_or_default();
            if calls.is_empty() {
                return drop(self.waiting.lock().remove(&path));
            }
            let looked_at = path.clone();
            let resolution = off_thread(move || resolution_of(&looked_at)).await;
            let resolution = resolution.unwrap_or(Resolution::Overloaded);
            calls.into_iter().for_each(|call| self.router.handle(Input::Resolved(call, resolution.clone())));
        }
    }
}

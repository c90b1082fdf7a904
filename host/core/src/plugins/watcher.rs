//! Noticing that a plugin directory may have changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::sources::{is_library_name, library_paths};

/// Long enough to span cargo's remove-then-link and the writes of a copy.
const QUIET: Duration = Duration::from_millis(40);
/// A directory that never goes quiet is still looked at after this many waits.
const MOST_WAITS: usize = 50;
/// For a directory that is missing or cannot be watched.
const POLL: Duration = Duration::from_secs(1);

pub struct Watcher {
    inner: Option<RecommendedWatcher>,
    stirred: Arc<Notify>,
    watched: BTreeSet<PathBuf>,
    must_poll: bool,
}

impl Watcher {
    pub fn new() -> Self {
        let stirred = Arc::new(Notify::new());
        let stir = stirred.clone();
        let inner = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, matters) {
                stir.notify_one();
            }
        });
        let inner = inner.inspect_err(|error| {
            tracing::warn!("plugin directories are polled, because they cannot be watched: {error}")
        });
        Self { inner: inner.ok(), stirred, watched: BTreeSet::new(), must_poll: false }
    }

    /// Watches `directories`, and those that symlinks in them lead to. Call it before each scan: a
    /// directory that was deleted and made again has lost its watch.
    pub fn aim(&mut self, directories: &[PathBuf]) {
        let targets = directories
            .iter()
            .flat_map(|directory| library_paths(directory))
            .filter_map(|path| target_directory(&path));
        let wanted: BTreeSet<PathBuf> = directories.iter().cloned().chain(targets).collect();
        self.must_poll = self.inner.is_none();
        if let Some(inner) = &mut self.inner {
            self.watched.difference(&wanted).for_each(|path| drop(inner.unwatch(path)));
            self.must_poll =
                wanted.iter().filter(|path| inner.watch(path, RecursiveMode::NonRecursive).is_err()).count()
                    > 0;
        }
        self.watched = wanted;
    }

    /// Completes when something has changed and the directories have gone quiet.
    pub async fn settled(&self) {
        if self.must_poll {
            let _ = timeout(POLL, self.stirred.notified()).await;
        } else {
            self.stirred.notified().await;
        }
        for _ in 0..MOST_WAITS {
            if timeout(QUIET, self.stirred.notified()).await.is_err() {
                return;
            }
        }
    }
}

fn matters(event: &notify::Event) -> bool {
    match event.kind {
        // The host's own reads.
        EventKind::Access(_) => false,
        // These may be of a watched directory itself.
        EventKind::Remove(_) | EventKind::Modify(notify::event::ModifyKind::Name(_)) => true,
        _ => event.need_rescan() || event.paths.iter().any(|path| is_library_name(path)),
    }
}

fn target_directory(link: &Path) -> Option<PathBuf> {
    let first_hop = link.parent()?.join(link.read_link().ok()?);
    Some(first_hop.canonicalize().unwrap_or(first_hop).parent()?.to_owned())
}

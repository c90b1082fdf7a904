//! Noticing that a plugin directory or the configuration may have changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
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
    /// What matters besides libraries: the watched directories themselves, and configuration files.
    of_interest: Arc<Mutex<BTreeSet<PathBuf>>>,
    must_poll: bool,
    /// A change has been noticed, and no scan has begun since.
    has_changed: bool,
}

impl Watcher {
    pub fn new() -> Self {
        let stirred = Arc::new(Notify::new());
        let of_interest = Arc::<Mutex<BTreeSet<PathBuf>>>::default();
        let (stir, interesting) = (stirred.clone(), of_interest.clone());
        let inner = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, |event| matters(event, &interesting.lock())) {
                stir.notify_one();
            }
        });
        let inner = inner.inspect_err(|error| {
            tracing::warn!("plugin directories are polled, because they cannot be watched: {error}")
        });
        Self {
            inner: inner.ok(),
            stirred,
            watched: BTreeSet::new(),
            of_interest,
            must_poll: false,
            has_changed: false,
        }
    }

    /// Watches `directories`, `files`, and what symlinks among them lead to. Call it before each scan: a
    /// directory that was deleted and made again has lost its watch.
    pub fn aim(&mut self, directories: &[PathBuf], files: impl Iterator<Item = PathBuf>) {
        self.has_changed = false;
        // A file is watched through its directory, because editors replace it.
        let files: Vec<PathBuf> =
            files.flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten().collect();
        let targets = directories
            .iter()
            .flat_map(|directory| library_paths(directory))
            .filter_map(|path| target_directory(&path));
        let wanted: BTreeSet<PathBuf> = directories
            .iter()
            .cloned()
            .chain(targets)
            .chain(files.iter().filter_map(|file| Some(file.parent()?.to_owned())))
            .collect();
        *self.of_interest.lock() = wanted
            .iter()
            .chain(&files)
            .flat_map(|path| [path.canonicalize().ok(), Some(path.clone())])
            .flatten()
            .collect();
        self.must_poll = self.inner.is_none();
        if let Some(inner) = &mut self.inner {
            self.watched.difference(&wanted).for_each(|path| drop(inner.unwatch(path)));
            self.must_poll =
                wanted.iter().filter(|path| inner.watch(path, RecursiveMode::NonRecursive).is_err()).count()
                    > 0;
        }
        self.watched = wanted;
    }

    /// Completes when something has changed and the directories have gone quiet. Cancel safe.
    pub async fn changed(&mut self) {
        if !self.has_changed {
            let _ = timeout(if self.must_poll { POLL } else { Duration::MAX }, self.stirred.notified()).await;
            self.has_changed = true;
        }
        for _ in 0..MOST_WAITS {
            if timeout(QUIET, self.stirred.notified()).await.is_err() {
                return;
            }
        }
    }
}

fn matters(event: &notify::Event, of_interest: &BTreeSet<PathBuf>) -> bool {
    // One directory may be watched under two names, and is reported under only one.
    let is_of_interest =
        |path: &PathBuf| of_interest.iter().any(|known| known.file_name() == path.file_name());
    // Accesses are the host's own reads.
    !matches!(event.kind, EventKind::Access(_))
        && (event.need_rescan()
            || event.paths.iter().any(|path| is_library_name(path) || is_of_interest(path)))
}

fn target_directory(link: &Path) -> Option<PathBuf> {
    let first_hop = link.parent()?.join(link.read_link().ok()?);
    Some(first_hop.canonicalize().unwrap_or(first_hop).parent()?.to_owned())
}

#[tokio::test]
async fn an_edit_is_not_lost_when_the_wait_for_quiet_is_interrupted() {
    let mut watcher = Watcher::new();
    watcher.stirred.notify_one();
    tokio::select! {
        biased;
        () = watcher.changed() => panic!("it did not wait for quiet"),
        () = async {} => {}
    }
    timeout(Duration::from_secs(60), watcher.changed()).await.expect("the edit was lost");
}

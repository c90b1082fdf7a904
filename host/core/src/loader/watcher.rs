//! Noticing that a plugin directory or the configuration may have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use notify::{EventKind, RecursiveMode};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::script::{is_hidden, is_script, is_script_name};
use super::sources::{build_paths, is_library_name};
use super::tree::{Tree, is_litter};

/// Long enough to span cargo's remove-then-link and the writes of a copy.
const QUIET: Duration = Duration::from_millis(40);
/// A directory that never goes quiet is still looked at after this many waits.
const MOST_WAITS: usize = 50;
/// For a directory that is missing or cannot be watched.
const POLL: Duration = Duration::from_secs(1);
/// No watch reports that a symlink on the way has been repointed, or a directory above has been replaced.
const BETWEEN_PATH_CHECKS: Duration = Duration::from_millis(500);

/// The device and inode that a path leads to, if any.
type Target = Option<(u64, u64)>;

fn target_of(path: &Path) -> Target {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

fn with_targets<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> BTreeMap<PathBuf, Target> {
    paths.into_iter().map(|path| (path.clone(), target_of(path))).collect()
}

/// What matters besides libraries and scripts.
#[derive(Default)]
struct Interest {
    /// Of the watched directories themselves, and of the files that were named. Not their paths: one directory may be watched
    /// under two, and is reported under only one.
    names: BTreeSet<OsString>,
    /// Any folder that appears in one of these may be a script's.
    plugin_dirs: BTreeSet<PathBuf>,
    /// Any file in one of these is part of a script.
    script_dirs: BTreeSet<PathBuf>,
}

pub struct Watcher {
    /// Made when it is first needed. It holds `None` if the system has refused one.
    inner: OnceLock<Option<Box<dyn notify::Watcher + Send + Sync>>>,
    poll_interval: Option<Duration>,
    /// The next `aim` only leads to another look, a `POLL` later.
    is_put_off: bool,
    stirred: Arc<Notify>,
    watched: BTreeMap<PathBuf, Target>,
    /// The paths that were named, and the symlinks in them.
    named: BTreeMap<PathBuf, Target>,
    of_interest: Arc<Mutex<Interest>>,
    must_poll: bool,
    /// Whether edits in a directory may go unreported.
    lacks_events: fn(&Path) -> bool,
    is_shared: bool,
    /// A change has been noticed, and no scan has begun since.
    has_changed: bool,
}

/// By the system's events, or else by looking every `poll_interval`.
pub fn watch_files(
    poll_interval: Option<Duration>,
    handler: impl notify::EventHandler,
) -> notify::Result<Box<dyn notify::Watcher + Send + Sync>> {
    Ok(match poll_interval {
        Some(interval) => Box::new(notify::PollWatcher::new(
            handler,
            notify::Config::default().with_poll_interval(interval),
        )?),
        None => Box::new(notify::recommended_watcher(handler)?),
    })
}

impl Watcher {
    pub fn new(poll_interval: Option<Duration>) -> Self {
        Self {
            inner: OnceLock::new(),
            poll_interval,
            is_put_off: false,
            stirred: Arc::default(),
            watched: BTreeMap::new(),
            named: BTreeMap::new(),
            of_interest: Arc::default(),
            must_poll: false,
            lacks_events,
            is_shared: false,
            has_changed: false,
        }
    }

    /// For a process that may end within a second: Linux takes some 10 ms to let one go that has watched a file.
    pub(super) fn put_off(self, is_put_off: bool) -> Self {
        Self { is_put_off, ..self }
    }

    fn begin(&self) -> Option<Box<dyn notify::Watcher + Send + Sync>> {
        let (stir, interesting) = (self.stirred.clone(), self.of_interest.clone());
        let inner = watch_files(self.poll_interval, move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, |event| matters(event, &interesting.lock())) {
                stir.notify_one();
            }
        });
        inner
            .inspect_err(|error| {
                tracing::warn!("plugin directories are polled, because they cannot be watched: {error}")
            })
            .ok()
    }

    /// Watches plugin `directories`, `files` or scripts' folders, and what symlinks among them lead to. Call it before each scan: a
    /// directory that was deleted and made again has lost its watch.
    pub fn aim(&mut self, directories: &[PathBuf], files: impl Iterator<Item = PathBuf>) {
        self.has_changed = false;
        self.must_poll = std::mem::take(&mut self.is_put_off);
        if self.must_poll {
            return;
        }
        let files: Vec<PathBuf> = files.collect();
        // First, so that a path that is repointed during the rest is found to have changed.
        self.named = with_targets(directories.iter().chain(&files));
        let both_names =
            |path: &PathBuf| [path.canonicalize().ok(), Some(path.clone())].into_iter().flatten();
        let files: Vec<PathBuf> = files.iter().flat_map(both_names).collect();
        let builds: Vec<PathBuf> = directories.iter().flat_map(|directory| build_paths(directory)).collect();
        let folders = builds.iter().chain(&files).filter(|path| path.is_dir() && is_script(path));
        let folders: Vec<Tree> = folders.map(|folder| Tree::outline(folder)).collect();
        let links = Vec::from_iter(builds.iter().filter(|path| path.is_symlink()).cloned());
        self.named.extend(with_targets(links.iter().chain(folders.iter().flat_map(|folder| &folder.links))));
        let script_dirs: BTreeSet<PathBuf> =
            folders.into_iter().flat_map(|folder| folder.directories).collect();
        let listings = directories.iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
        // A script may yet be saved in it.
        let subfolders = listings.map(|entry| entry.path()).filter(|path| may_be_a_plugins_folder(path));
        // A file is watched through its directory, because editors replace it.
        let holders = Vec::from_iter(files.iter().filter_map(|file| Some(file.parent()?.to_owned())));
        let wanted: BTreeSet<PathBuf> = (directories.iter().chain(&script_dirs).chain(&holders).cloned())
            .chain(subfolders.filter_map(|folder| folder.canonicalize().ok()))
            .chain(links.iter().filter_map(|path| target_directory(path)))
            .collect();
        let named = directories.iter().chain(&files).chain(&holders);
        *self.of_interest.lock() = Interest {
            names: (named.chain(&links).flat_map(both_names))
                .chain(wanted.iter().chain(&builds).cloned())
                .filter_map(|path| Some(path.file_name()?.to_owned()))
                .collect(),
            plugin_dirs: directories.iter().flat_map(both_names).collect(),
            script_dirs,
        };
        let wanted = with_targets(&wanted);
        if wanted != self.watched {
            self.is_shared =
                self.poll_interval.is_none() && wanted.keys().any(|path| (self.lacks_events)(path));
        }
        self.must_poll = self.inner.get_or_init(|| self.begin()).is_none() || self.is_shared;
        if let Some(Some(inner)) = self.inner.get_mut() {
            let stale = self.watched.iter().filter(|(path, target)| wanted.get(*path) != Some(target));
            stale.for_each(|(path, _)| drop(inner.unwatch(path)));
            for path in wanted.keys() {
                self.must_poll |= inner.watch(path, RecursiveMode::NonRecursive).is_err();
            }
        }
        self.watched = wanted;
    }

    /// Completes when something has changed and the directories have gone quiet. Cancel safe.
    pub async fn changed(&mut self) {
        while !self.has_changed {
            let wait = if self.must_poll { POLL } else { BETWEEN_PATH_CHECKS };
            self.has_changed = timeout(wait, self.stirred.notified()).await.is_ok()
                || self.must_poll
                || self.named.iter().any(|(path, target)| target_of(path) != *target);
        }
        for _ in 0..MOST_WAITS {
            if timeout(QUIET, self.stirred.notified()).await.is_err() {
                return;
            }
        }
    }
}

/// Whether it is on a file system that can be edited from elsewhere: NFS, SMB, CIFS, 9P (WSL's Windows drives), FUSE
/// (sshfs and virtiofs), Ceph or a VirtualBox share.
fn lacks_events(path: &Path) -> bool {
    const SHARED: [i128; 7] =
        [0x6969, 0xFE53_4D42, 0xFF53_4D42, 0x0102_1997, 0x6573_5546, 0x00C3_6400, 0x786F_4256];
    rustix::fs::statfs(path).is_ok_and(|found| SHARED.contains(&found.f_type.into()))
}

/// How often to look at `path`, if its edits may go unreported.
pub fn poll_interval_for(path: &Path) -> Option<Duration> {
    lacks_events(path).then_some(POLL)
}

fn may_be_a_plugins_folder(path: &Path) -> bool {
    !is_hidden(path) && path.is_dir() && !is_litter(path)
}

fn matters(event: &notify::Event, interest: &Interest) -> bool {
    let is_of_interest = |path: &Path| {
        let is_in = |directories: &BTreeSet<PathBuf>| {
            path.parent().is_some_and(|parent| directories.contains(parent))
        };
        let is_packaged = path.parent().is_some_and(|parent| parent.ends_with("node_modules"));
        path.file_name().is_some_and(|name| interest.names.contains(name))
            || (is_in(&interest.plugin_dirs) && may_be_a_plugins_folder(path))
            || (is_in(&interest.script_dirs) && (is_packaged || !(is_hidden(path) || is_litter(path))))
    };
    // Accesses are the host's own reads.
    !matches!(event.kind, EventKind::Access(_))
        && (event.need_rescan()
            || event
                .paths
                .iter()
                .any(|path| is_library_name(path) || is_script_name(path) || is_of_interest(path)))
}

fn target_directory(link: &Path) -> Option<PathBuf> {
    let first_hop = link.parent()?.join(link.read_link().ok()?);
    Some(first_hop.canonicalize().unwrap_or(first_hop).parent()?.to_owned())
}

#[tokio::test]
async fn an_edit_is_not_lost_when_the_wait_for_quiet_is_interrupted() {
    let mut watcher = Watcher::new(None);
    watcher.stirred.notify_one();
    tokio::select! {
        biased;
        () = watcher.changed() => panic!("it did not wait for quiet"),
        () = async {} => {}
    }
    timeout(Duration::from_secs(60), watcher.changed()).await.expect("the edit was lost");
}

#[tokio::test]
async fn one_that_is_put_off_looks_again_by_itself_and_watches_from_then_on() {
    let directory = tempfile::tempdir().unwrap();
    let (mut watcher, directories) = (Watcher::new(None).put_off(true), [directory.path().to_owned()]);
    watcher.aim(&directories, std::iter::empty());
    assert!(watcher.inner.get().is_none());
    timeout(Duration::from_secs(60), watcher.changed()).await.expect("it did not look again");
    watcher.aim(&directories, std::iter::empty());
    assert!(!watcher.must_poll);
    std::fs::write(directory.path().join("greet.plugin.py"), "").unwrap();
    timeout(Duration::from_secs(60), watcher.changed()).await.expect("the edit was lost");
}

#[tokio::test]
async fn a_file_system_that_may_not_report_edits_is_looked_at_unasked() {
    let directory = tempfile::tempdir().unwrap();
    let mut watcher = Watcher { lacks_events: |_| true, ..Watcher::new(None) };
    for _ in 0..2 {
        watcher.aim(&[directory.path().to_owned()], std::iter::empty());
        timeout(Duration::from_secs(60), watcher.changed()).await.expect("it did not look");
    }
}

//! Noticing that a source has been saved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::event::CreateKind;
use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Spans an editor's write-and-rename, and a formatter that runs on save.
const QUIET: Duration = Duration::from_millis(30);

pub struct Edits {
    watcher: Box<dyn Watcher + Send + Sync>,
    /// If it polls. To watch one of these again would forget an edit that it has not seen yet.
    polled: Option<BTreeSet<PathBuf>>,
    saved: Arc<Notify>,
    /// Inputs that are neither Rust nor TOML, such as a file for `include_str!`.
    other_inputs: Arc<Mutex<BTreeSet<PathBuf>>>,
    /// A build that has failed may lack a file that nothing is known of.
    pub any_new_file: Arc<AtomicBool>,
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Not every file: a log that is kept in the crate would start a build, whose output would start another.
fn is_source(path: &Path) -> bool {
    !is_hidden(path)
        && (path.ends_with("Cargo.lock")
            || path.extension().is_some_and(|extension| extension == "rs" || extension == "toml"))
}

fn holds_sources(directory: &Path) -> bool {
    !is_hidden(directory) && !directory.ends_with("node_modules") && !directory.join("CACHEDIR.TAG").exists()
}

impl Edits {
    pub fn new(polling: Option<Duration>) -> Result<Self> {
        let (saved, other_inputs) = (Arc::new(Notify::new()), Arc::<Mutex<BTreeSet<PathBuf>>>::default());
        let any_new_file = Arc::<AtomicBool>::default();
        let (stir, inputs, lacks_file) = (saved.clone(), other_inputs.clone(), any_new_file.clone());
        let watcher = hotplate_core::watch_files(polling, move |event: notify::Result<notify::Event>| {
            let Ok(event) = event else { return };
            let is_input = |path: &PathBuf| match event.kind {
                EventKind::Access(_) => false,
                EventKind::Create(CreateKind::Folder) => holds_sources(path),
                EventKind::Create(_) if lacks_file.load(Ordering::Relaxed) => !is_hidden(path),
                _ => is_source(path) || inputs.lock().is_ok_and(|inputs| inputs.contains(path)),
            };
            if event.need_rescan() || event.paths.iter().any(is_input) {
                stir.notify_one();
            }
        });
        Ok(Self {
            watcher: watcher.context("cannot watch for edits")?,
            polled: polling.map(|_| BTreeSet::new()),
            saved,
            other_inputs,
            any_new_file,
        })
    }

    pub fn watch_directory(&mut self, directory: &Path) -> Result<()> {
        if directory.exists()
            && self.polled.as_mut().is_some_and(|polled| !polled.insert(directory.to_owned()))
        {
            return Ok(());
        }
        match self.watcher.watch(directory, RecursiveMode::NonRecursive) {
            Err(error) if directory.exists() => {
                Err(error).with_context(|| format!("cannot watch {}", directory.display()))
            }
            _ => Ok(()),
        }
    }

    /// A directory at a time, because a recursive watch would take in all of cargo's output.
    pub fn watch_crate(&mut self, directory: &Path) -> Result<()> {
        self.watch_directory(directory)?;
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let below = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path());
        below.filter(|path| holds_sources(path)).try_for_each(|path| self.watch_crate(&path))
    }

    /// Watches the files that cargo lists, in a makefile beside `library`, as having gone into it.
    pub fn watch_inputs_of(&mut self, library: &Path) -> Result<()> {
        let rule =
            std::fs::read_to_string(library.with_extension("d")).unwrap_or_default().replace("\\ ", "\0");
        let inputs = rule
            .split_whitespace()
            .skip(1)
            .filter_map(|path| Path::new(&path.replace('\0', " ")).canonicalize().ok());
        let output = library.parent().unwrap_or(library);
        let inputs: BTreeSet<PathBuf> = inputs.filter(|path| !path.starts_with(output)).collect();
        let directories: BTreeSet<&Path> = inputs.iter().filter_map(|path| path.parent()).collect();
        directories.into_iter().try_for_each(|directory| self.watch_directory(directory))?;
        if let Ok(mut known) = self.other_inputs.lock() {
            known.extend(inputs);
        }
        Ok(())
    }

    /// Completes once something has been saved since the last time, even during a build.
    pub async fn next(&self) {
        self.saved.notified().await;
        while tokio::time::timeout(QUIET, self.saved.notified()).await.is_ok() {}
    }
}

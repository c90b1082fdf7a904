//! Which paths a sandboxed child is kept from, and at which it may write.

use std::io;
use std::path::{Path, PathBuf};

use hotplate_protocol::SandboxMode;
use hotplate_protocol::link::Spawn;
use serde::{Deserialize, Serialize};

use crate::config::{Settings, cache_dir, real_path, runtime_dir};

/// The places outside a directory that its work also writes, such as a repository's own.
pub type WrittenWith = fn(&Path) -> Option<Vec<PathBuf>>;

/// The host's paths. A keeper gets these, having no settings or environment of its own.
#[derive(Default, Serialize, Deserialize)]
pub struct Fence {
    /// Neither read nor written.
    hidden: Vec<PathBuf>,
    /// Where plugins come from, which is not written.
    plugin_dirs: Vec<PathBuf>,
    guarded: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    pub temp_dir: PathBuf,
    pub runtime_dir: PathBuf,
    /// The keeper sets it.
    #[serde(skip)]
    pub written_with: Option<WrittenWith>,
}

impl Fence {
    pub fn of(settings: &Settings) -> Self {
        Self {
            hidden: settings.private_paths(),
            plugin_dirs: settings.library_dirs(),
            guarded: settings.config.lock_file.iter().cloned().chain(cache_dir()).collect(),
            writable: settings.config.sandbox.writable.clone(),
            temp_dir: std::env::temp_dir(),
            runtime_dir: runtime_dir(),
            written_with: None,
        }
    }

    /// With symlinks resolved. One that is not there yet must stay hidden once it is.
    pub fn hidden(&self) -> Vec<PathBuf> {
        self.hidden.iter().map(|path| real_path(path)).collect()
    }

    /// With symlinks resolved. Landlock cannot take a part out of what it allows, so it is an error if one of them holds
    /// something of the host's.
    pub fn writable_for(&self, spawn: &Spawn) -> io::Result<Vec<PathBuf>> {
        let directory = Path::new(&spawn.directory).canonicalize()?;
        let named = self.writable.iter().map(PathBuf::as_path).chain(spawn.writable.iter().map(Path::new));
        let mut writable: Vec<_> = named.filter_map(|path| path.canonicalize().ok()).collect();
        if spawn.sandbox == SandboxMode::WorkspaceWrite {
            writable.extend(self.written_with.and_then(|find| find(&directory)).unwrap_or_default());
            writable.push(directory.clone());
        }
        let linked_plugins =
            self.plugin_dirs.iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
        let guarded = [&self.hidden, &self.plugin_dirs, &self.guarded].into_iter().flatten().cloned();
        for own in guarded.chain(linked_plugins.map(|entry| entry.path())) {
            // Each ancestor too, since it may be a symlink that could be pointed elsewhere.
            let ways: Vec<_> = own.ancestors().map(real_path).collect();
            let overlaps = |root: &&PathBuf| {
                ways.iter().any(|way| way.starts_with(root))
                    || ways.first().is_some_and(|own| root.starts_with(own))
            };
            if let Some(root) = writable.iter().find(overlaps) {
                let (root, own) = (root.display(), own.display());
                return Err(io::Error::other(format!(
                    "it would write in {root}, and so could change the host's {own}"
                )));
            }
        }
        match self.hidden().iter().find(|hidden| directory.starts_with(hidden)) {
            Some(hidden) => {
                Err(io::Error::other(format!("its directory is in the host's {}", hidden.display())))
            }
            None => Ok(writable),
        }
    }
}

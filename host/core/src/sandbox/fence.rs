//! Which paths a sandboxed child is kept from, and at which it may write.

use std::io;
use std::path::{Path, PathBuf};

use hotplate_protocol::SandboxMode;
use hotplate_protocol::link::Spawn;
use serde::{Deserialize, Serialize};

use crate::config::{Settings, cache_dir, runtime_dir};

/// What a commit changes in the repository of a linked worktree. Not its hooks or its configuration.
const SHARED_WITH_WORKTREES: [&str; 5] = ["objects", "refs", "logs", "reftable", "lfs"];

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
        }
    }

    /// With symlinks resolved. One that is not there yet must stay hidden once it is.
    pub fn hidden(&self) -> Vec<PathBuf> {
        self.hidden.iter().filter_map(|path| resolved_ancestors(path).next()).collect()
    }

    /// With symlinks resolved. Landlock cannot take a part out of what it allows, so it is an error if one of them holds
    /// something of the host's.
    pub fn writable_for(&self, spawn: &Spawn) -> io::Result<Vec<PathBuf>> {
        let directory = Path::new(&spawn.directory).canonicalize()?;
        let named = self.writable.iter().map(PathBuf::as_path).chain(spawn.writable.iter().map(Path::new));
        let mut writable: Vec<_> = named.filter_map(|path| path.canonicalize().ok()).collect();
        if spawn.sandbox == SandboxMode::WorkspaceWrite {
            writable.extend(git_dirs_of(&directory).into_iter().flatten().chain([directory.clone()]));
        }
        let linked_plugins =
            self.plugin_dirs.iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
        let guarded = [&self.hidden, &self.plugin_dirs, &self.guarded].into_iter().flatten().cloned();
        for own in guarded.chain(linked_plugins.map(|entry| entry.path())) {
            // Each ancestor too, since it may be a symlink that could be pointed elsewhere.
            let ways: Vec<_> = resolved_ancestors(&own).collect();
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

/// `path` and each directory above it, resolved as far as they exist.
fn resolved_ancestors(path: &Path) -> impl Iterator<Item = PathBuf> {
    path.ancestors().filter_map(|whole| {
        whole
            .ancestors()
            .find_map(|start| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?)))
    })
}

/// What git writes outside the linked worktree that `directory` is in. An earlier turn could have written its `.git`, so
/// that counts only if the repository points back.
fn git_dirs_of(directory: &Path) -> Option<Vec<PathBuf>> {
    let followed = |file: &Path, lead: &str| {
        // Reading a pipe would wait for ever.
        file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= 8192)?;
        let line = std::fs::read_to_string(file).ok()?;
        file.parent()?.join(line.strip_prefix(lead)?.trim_end()).canonicalize().ok()
    };
    let pointer = directory.ancestors().map(|top| top.join(".git")).find(|pointer| pointer.exists())?;
    let own =
        followed(&pointer, "gitdir: ").filter(|own| followed(&own.join("gitdir"), "") == Some(pointer))?;
    let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let is_plain = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let shared = SHARED_WITH_WORKTREES.iter().map(|name| common.join(name)).filter(is_plain);
    common.join("HEAD").is_file().then(|| shared.chain([own.clone()]).collect())
}

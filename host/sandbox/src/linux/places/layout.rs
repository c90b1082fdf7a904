//! Finding a child's places before it starts, with symlinks resolved.

use std::io;
use std::path::{Path, PathBuf};

use hotplate_protocol::SandboxMode;
use hotplate_protocol::link::Spawn;
use wildmatch::WildMatchPattern;

use super::git;
use crate::fence::Fence;
use crate::real_path::real_path;

/// At the top of a project. Each can make an agent run code, or stop asking.
const AGENTS_SETTINGS: &str = ".claude .mcp.json .codex .gemini .opencode opencode.json opencode.jsonc \
    .kilo .kilocode kilo.json kilo.jsonc .roo/mcp.json .cursor/mcp.json .cursor/hooks.json";
/// Python's process pools keep their locks here.
const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Clone, PartialEq)]
pub enum Zone {
    /// Nothing in it is protected.
    Free,
    /// The child's directory.
    Project,
    /// A part of this git directory.
    Repository(PathBuf),
    /// The child may change only what it has made there, which goes when it does.
    Scratch,
}

/// A place where the child may write.
pub struct Root {
    pub path: PathBuf,
    pub zone: Zone,
    /// If the last part of the path has a `*`.
    glob: Option<WildMatchPattern<'*', '\0'>>,
}

impl Root {
    pub fn new(path: PathBuf, zone: Zone) -> Self {
        Self { path, zone, glob: None }
    }

    fn with_glob(path: PathBuf, zone: Zone) -> Self {
        let name = path.file_name().and_then(|name| name.to_str()).filter(|name| name.contains('*'));
        Self { glob: name.map(WildMatchPattern::new), path, zone }
    }

    /// The start of `path` that is this root, if it is in it.
    pub fn top_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let Some(glob) = &self.glob else {
            return path
                .starts_with(&self.path)
                .then(|| path.ancestors().find(|above| *above == self.path))?;
        };
        let top = path.ancestors().find(|above| above.parent() == self.path.parent())?;
        glob.matches(&top.file_name()?.to_string_lossy()).then_some(top)
    }
}

#[derive(Default)]
pub struct Places {
    pub hidden: Vec<PathBuf>,
    /// Within those.
    pub readable: Vec<PathBuf>,
    /// Of two that hold a path, the deeper counts, and else the later.
    pub roots: Vec<Root>,
    /// In the project.
    pub protected: Vec<PathBuf>,
    /// Sockets, and directories of them, that are the child's to use though it does not listen on them.
    pub given_sockets: Vec<PathBuf>,
    /// Where a tool tries to write, and does as well without.
    pub quiet: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Places {
    pub fn find(spawn: &Spawn, fence: &Fence) -> io::Result<Self> {
        let directory = Path::new(&spawn.directory).canonicalize()?;
        let mut places = Self::default();
        if spawn.sandbox == SandboxMode::WorkspaceWrite {
            places.add_project(&directory);
        }
        let real = |path: &String| real_path(Path::new(path));
        places.roots.extend(spawn.writable.iter().map(|path| Root::with_glob(real(path), Zone::Free)));
        places.roots.extend(spawn.scratch.iter().map(|path| Root::new(real(path), Zone::Scratch)));
        for path in &fence.writable {
            match path.canonicalize() {
                Ok(found) => places.roots.push(Root::new(found, Zone::Free)),
                Err(error) => places.warnings.push(format!(
                    "The sandbox leaves out {}, which sandbox.writable names: {error}.",
                    path.display()
                )),
            }
        }
        places
            .given_sockets
            .extend(spawn.writable.iter().map(real).chain(fence.writable.iter().map(|path| real_path(path))));
        places.hide_hosts_files(fence, &directory)?;
        places.hide_secrets(spawn, fence, &directory)?;
        places.roots.insert(0, Root::new(real_path(Path::new(SHARED_MEMORY)), Zone::Scratch));
        Ok(places)
    }

    /// Those in which all is the child's to read.
    pub fn own_directories(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().filter(|root| root.zone != Zone::Scratch).map(|root| &*root.path)
    }

    fn add_project(&mut self, directory: &Path) {
        let zone =
            if git::is_git_dir(directory) { Zone::Repository(directory.to_owned()) } else { Zone::Project };
        self.roots.push(Root::new(directory.to_owned(), zone));
        let (git_dir, shared) =
            git::of_linked_worktree(directory).unwrap_or_else(|| (directory.join(".git"), Vec::new()));
        self.roots
            .extend(shared.into_iter().map(|path| Root::with_glob(path, Zone::Repository(git_dir.clone()))));
        let settings = AGENTS_SETTINGS.split_whitespace().map(|name| directory.join(name));
        for path in settings.chain(git::linked_places(&git_dir, directory)) {
            self.protected.extend([real_path(&path), path]);
        }
        self.protected.retain(|path| path.starts_with(directory) && path != directory);
    }

    /// Landlock cannot take a part out of what it allows, so it is an error if the child's places hold any.
    fn hide_hosts_files(&mut self, fence: &Fence, directory: &Path) -> io::Result<()> {
        let linked_plugins =
            fence.plugin_dirs.iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
        let guarded = [&fence.private, &fence.plugin_dirs, &fence.guarded].into_iter().flatten().cloned();
        for own in guarded.chain(fence.cache_dir.clone()).chain(linked_plugins.map(|entry| entry.path())) {
            // Each ancestor too, since it may be a symlink that could be pointed elsewhere.
            let ways: Vec<_> = own.ancestors().map(real_path).collect();
            let overlaps = |root: &&Root| {
                ways.iter().any(|way| root.top_of(way).is_some())
                    || ways.first().is_some_and(|own| root.path.starts_with(own))
            };
            if let Some(root) = self.roots.iter().find(overlaps) {
                let (root, own) = (root.path.display(), own.display());
                return Err(io::Error::other(format!(
                    "it would write in {root}, and so could change the host's {own}"
                )));
            }
        }
        // One that is not there yet must stay hidden once it is.
        self.hidden.extend(fence.private.iter().map(|path| real_path(path)));
        match self.hidden.iter().find(|hidden| directory.starts_with(hidden)) {
            Some(hidden) => {
                Err(io::Error::other(format!("its directory is in the host's {}", hidden.display())))
            }
            None => Ok(()),
        }
    }

    fn hide_secrets(&mut self, spawn: &Spawn, fence: &Fence, directory: &Path) -> io::Result<()> {
        let mut readable = Vec::from_iter(fence.readable.iter().map(|path| real_path(path)));
        let is_readable = |path: &Path| readable.iter().any(|readable| path.starts_with(readable));
        let mut secrets = Vec::from_iter(fence.secrets_for(spawn).flat_map(|path| with_linked_files(path)));
        // A variable may have moved one to `/dev/null`.
        secrets.retain(|secret| !secret.starts_with("/dev") && !is_readable(secret));
        for secret in secrets.iter().filter(|secret| secret.exists()) {
            let holds_it = self.own_directories().find(|root| secret.starts_with(root));
            let is_in_it = Some(directory).filter(|own| own.starts_with(secret) && !is_readable(own));
            if let Some(root) = holds_it.or(is_in_it) {
                let (root, secret) = (root.display(), secret.display());
                return Err(io::Error::other(format!(
                    "it would work in {root}, and so could read the secret {secret}; move that, or add it to sandbox.readable"
                )));
            }
        }
        // Nothing gives back what is the host's own.
        readable.retain(|path| !self.hidden.iter().any(|own| own.starts_with(path) || path.starts_with(own)));
        self.readable = readable;
        self.hidden.extend(secrets);
        Ok(())
    }
}

/// A directory of keys often holds only links into a repository of dot files.
fn with_linked_files(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let targets = entries.filter(|entry| entry.is_symlink() && entry.is_file()).map(|link| real_path(&link));
    targets.chain([real_path(path)])
}

//! Finding a child's places before it starts, with symlinks resolved.

use std::io;
use std::path::{Path, PathBuf};

use hotplate_protocol::SandboxMode;
use hotplate_protocol::link::Spawn;
use wildmatch::WildMatchPattern;

use super::checkout::{self, User};
use crate::fence::Fence;
use crate::real_path::real_path;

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
    pub user: User,
}

impl Places {
    pub fn find(spawn: &Spawn, fence: &Fence) -> io::Result<Self> {
        let directory = Path::new(&spawn.directory).canonicalize()?;
        let mut places = Self { user: User::of(&spawn.env), ..Self::default() };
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
        let zone = if checkout::is_git_dir(directory) {
            Zone::Repository(directory.to_owned())
        } else {
            Zone::Project
        };
        self.roots.push(Root::new(directory.to_owned(), zone));
        let above = self.user.top_above(directory);
        if let Some((git_dir, written)) = above.and_then(checkout::written_by_commits) {
            self.roots.extend(
                written.into_iter().map(|path| Root::with_glob(path, Zone::Repository(git_dir.clone()))),
            );
        }
        let tops = above.filter(|top| *top != directory).into_iter().chain([directory]);
        self.protected.extend(tops.flat_map(|top| checkout::protected_places(top, &self.user)));
        self.protected.retain(|path| path.starts_with(directory) && path != directory);
    }

    /// The host's plugins may lie in the project, where they are protected. But Landlock cannot take a part out of what it
    /// lets the child read, so its data cannot, and a configuration file only if that is said to be readable.
    fn hide_hosts_files(&mut self, fence: &Fence, directory: &Path) -> io::Result<()> {
        let is_given_back = |own: &&PathBuf| {
            own.is_file() && fence.readable.iter().any(|given| real_path(given) == real_path(own))
        };
        let (given_back, private): (Vec<_>, Vec<_>) = fence.private.iter().partition(is_given_back);
        for own in &private {
            if let Some(root) = self.roots_around(own).next() {
                let remedy =
                    if own.is_file() { "; if that holds no secret, add it to sandbox.readable" } else { "" };
                return Err(could_change(root, own, remedy));
            }
        }
        let linked_plugins =
            fence.plugin_dirs.iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
        let guarded =
            fence.plugin_dirs.iter().chain(&fence.guarded).chain(&fence.cache_dir).chain(given_back).cloned();
        for own in guarded.chain(linked_plugins.map(|entry| entry.path())) {
            let real = real_path(&own);
            let is_link_in_project = |way: &Path| {
                way.is_symlink() && way.parent().is_some_and(|above| real_path(above).starts_with(directory))
            };
            let can_protect = |root: &Root| {
                root.zone == Zone::Project
                    && !root.path.starts_with(&real)
                    && !own.ancestors().any(is_link_in_project)
            };
            if let Some(root) = self.roots_around(&own).find(|root| !can_protect(root)) {
                return Err(could_change(root, &own, ""));
            }
            self.protected.extend(real.starts_with(directory).then_some(real));
        }
        // One that is not there yet must stay hidden once it is.
        self.hidden.extend(private.iter().map(|path| real_path(path)));
        match self.hidden.iter().find(|hidden| directory.starts_with(hidden)) {
            Some(hidden) => {
                Err(io::Error::other(format!("its directory is in the host's {}", hidden.display())))
            }
            None => Ok(()),
        }
    }

    /// Those that overlap `path`, or hold a directory on the way to it, which could be made to lead elsewhere.
    fn roots_around(&self, path: &Path) -> impl Iterator<Item = &Root> {
        let is_left_again = |way: &Path| path.strip_prefix(way).is_ok_and(|rest| rest.starts_with(".."));
        let first_step_up = path.ancestors().filter(|way| is_left_again(way)).last();
        // What comes before a first `..` is the directory in which the path was given.
        let is_passed_through =
            |way: &&Path| !is_left_again(way) && first_step_up.is_none_or(|start| !start.starts_with(way));
        let ways: Vec<_> = path.ancestors().filter(is_passed_through).map(real_path).collect();
        self.roots.iter().filter(move |root| {
            ways.iter().any(|way| root.top_of(way).is_some())
                || ways.first().is_some_and(|own| root.path.starts_with(own))
        })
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

fn could_change(root: &Root, own: &Path, remedy: &str) -> io::Error {
    let (root, own) = (root.path.display(), own.display());
    io::Error::other(format!("it would write in {root}, and so could change the host's {own}{remedy}"))
}

/// A directory of keys often holds only links into a repository of dot files.
fn with_linked_files(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let targets = entries.filter(|entry| entry.is_symlink() && entry.is_file()).map(|link| real_path(&link));
    targets.chain([real_path(path)])
}

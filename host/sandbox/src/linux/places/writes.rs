//! Whether a child may make a change. Every path here has its symlinks resolved, except in its last part.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::change::{Change, Kind, Refusal};
use super::checkout;
use super::git::{self, Owner};
use super::layout::{Places, Root, Zone};
use super::removal::remove_all;

pub struct Writes {
    places: Places,
    /// What the child has made directly in a scratch directory.
    scratch_files: HashSet<PathBuf>,
    /// The git directories that it has made, by device and inode, since it may move what holds them.
    own_repositories: HashSet<(u64, u64)>,
    /// The files to which it has given a second name, likewise.
    own_links: HashSet<(u64, u64)>,
    /// What is protected in each checkout further down in the project, by its top. It is found when first needed.
    of_nested: RefCell<HashMap<PathBuf, Vec<PathBuf>>>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}

/// In any letter case, which a file system may ignore.
fn is_within(path: &Path, place: &Path) -> bool {
    let (path, place) = (path.as_os_str().as_bytes(), place.as_os_str().as_bytes());
    path.split_at_checked(place.len())
        .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(place) && matches!(rest, [] | [b'/', ..]))
}

impl Writes {
    pub const LARGEST_CONFIG: u64 = git::LARGEST_CONFIG;

    pub fn new(places: Places) -> Self {
        Self {
            places,
            scratch_files: HashSet::new(),
            own_repositories: HashSet::new(),
            own_links: HashSet::new(),
            of_nested: RefCell::default(),
        }
    }

    fn root_of<'a>(&self, path: &'a Path) -> Option<(&Root, &'a Path)> {
        let holders = self.places.roots.iter().filter_map(|root| Some((root, root.top_of(path)?)));
        holders.max_by_key(|(_, top)| top.as_os_str().len())
    }

    /// The repository in whose git directory `path` is, and the rest of the path.
    fn repository_of<'a>(&self, path: &'a Path) -> Option<(Owner, &'a Path)> {
        let (root, top) = self.root_of(path)?;
        let git_dir = match &root.zone {
            Zone::Repository(git_dir) => return Some((Owner::Project, path.strip_prefix(git_dir).ok()?)),
            Zone::Project => {
                let below_top = path.ancestors().take_while(|above| *above != top);
                let is_git_dir = |above: &&Path| {
                    above.file_name().is_some_and(git::is_git_dir_name) || above.join("HEAD").is_file()
                };
                below_top.filter(is_git_dir).last()?
            }
            Zone::Free | Zone::Scratch => return None,
        };
        let owner = if self.is_own_repository(git_dir) {
            Owner::Child
        } else if git_dir == top.join(".git") {
            Owner::Project
        } else {
            Owner::Nested
        };
        Some((owner, path.strip_prefix(git_dir).ok()?))
    }

    fn is_own_repository(&self, git_dir: &Path) -> bool {
        identity(git_dir).is_some_and(|found| self.own_repositories.contains(&found))
    }

    /// Whether `fits` holds for a protected place of a checkout between the project's `top` and `path`.
    fn nested_protects(&self, top: &Path, path: &Path, fits: impl Fn(&PathBuf) -> bool) -> bool {
        let is_checkout = |above: &&Path| {
            identity(&above.join(".git")).is_some_and(|it| !self.own_repositories.contains(&it))
        };
        let mut nested = path
            .ancestors()
            .skip(1)
            .take_while(|above| above.starts_with(top) && *above != top)
            .filter(is_checkout);
        let mut known = self.of_nested.borrow_mut();
        nested.any(|above| {
            known
                .entry(above.to_owned())
                .or_insert_with(|| checkout::protected_places(above, &self.places.user))
                .iter()
                .any(&fits)
        })
    }

    pub fn check(&self, path: &Path, change: Change) -> Result<(), Refusal> {
        let (root, top) = self.root_of(path).ok_or(Refusal::Outside)?;
        // Either could put something else in the place of a root, or of what is protected below.
        let may_redirect = matches!(change, Change::Write(Kind::Symlink) | Change::MoveDirectory);
        if may_redirect && (path == top || self.places.roots.iter().any(|root| root.path.starts_with(path))) {
            return Err(Refusal::Outside);
        }
        let is_protected = match &root.zone {
            Zone::Free => false,
            Zone::Scratch => {
                let entry =
                    path.ancestors().find(|above| above.parent() == Some(top)).ok_or(Refusal::Outside)?;
                let is_own = self.scratch_files.contains(entry) || identity(entry).is_none();
                return is_own.then_some(()).ok_or(Refusal::Outside);
            }
            Zone::Project if path == top && change == Change::Remove => return Err(Refusal::Outside),
            Zone::Project | Zone::Repository(_) => {
                let takes_it_along = may_redirect || matches!(change, Change::Remove | Change::Rename);
                let covers = |place: &PathBuf| {
                    is_within(path, place)
                        || (takes_it_along && is_within(place, path) && (may_redirect || path.is_symlink()))
                };
                self.places.protected.iter().any(covers)
                    || (change != Change::Remove && self.nested_protects(top, path, covers))
                    || match self.repository_of(path) {
                        Some((owner, inside)) => !git::allows(owner, inside, change),
                        None => git::would_make_repository(path, change),
                    }
            }
        };
        if is_protected { Err(Refusal::Protected) } else { Ok(()) }
    }

    /// Whether what a directory holds must be checked when it is moved.
    pub fn is_stricter_at(&self, destination: &Path, source: &Path) -> bool {
        let is_project = |path| self.root_of(path).is_some_and(|(root, _)| root.zone == Zone::Project);
        is_project(destination) && !is_project(source)
    }

    /// Whether renaming `from` to `to` is how git replaces a configuration.
    pub fn replaces_git_config(&self, from: &Path, to: &Path) -> bool {
        from.ends_with("config.lock") && from.with_extension("") == to && self.repository_of(from).is_some()
    }

    pub fn may_configure(&self, config: &Path, text: &str) -> bool {
        self.repository_of(config) == Some((Owner::Child, Path::new("config"))) && git::is_harmless(text)
    }

    /// Whether its plugin has put a socket there for it, or the user has named that very socket.
    pub fn is_given_socket(&self, socket: &Path) -> bool {
        self.places.given_sockets.iter().any(|given| given == socket || socket.parent() == Some(given))
    }

    /// Whether a refusal there is no news.
    pub fn is_quiet(&self, path: &Path) -> bool {
        let is_of_system = ["/dev/", "/proc/", "/sys/", "/memfd:"]
            .iter()
            .any(|start| path.as_os_str().as_bytes().starts_with(start.as_bytes()));
        is_of_system
            || path.iter().any(|name| name == "__pycache__")
            || self.places.quiet.iter().any(|quiet| path.starts_with(quiet))
    }

    /// After something has been made, removed or renamed at `path`.
    pub fn note_change(&mut self, path: &Path) {
        if self
            .root_of(path)
            .is_some_and(|(root, top)| root.zone == Zone::Scratch && path.parent() == Some(top))
        {
            match identity(path) {
                Some(_) => self.scratch_files.insert(path.to_owned()),
                None => self.scratch_files.remove(path),
            };
        }
    }

    /// Whether the file at `path` may have another name outside, as those do that uv and pnpm link from their caches.
    pub fn may_be_shared(&self, path: &Path) -> bool {
        let is_linked = |found: std::fs::Metadata| {
            found.is_file() && found.nlink() > 1 && !self.own_links.contains(&(found.dev(), found.ino()))
        };
        path.symlink_metadata().is_ok_and(is_linked)
    }

    /// After a file that was not shared has been given a further name.
    pub fn note_link(&mut self, path: &Path) {
        self.own_links.extend(identity(path));
    }

    pub fn note_moved_directory(&mut self) {
        self.of_nested.get_mut().clear();
    }

    pub fn note_new_directory(&mut self, path: &Path) {
        if path.ends_with(".git") {
            self.own_repositories.extend(identity(path));
        }
    }

    pub fn remove_scratch_files(&mut self) {
        self.scratch_files.drain().for_each(|path| remove_all(&path));
    }
}

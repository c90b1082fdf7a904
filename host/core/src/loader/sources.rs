//! Where each plugin's code can come from: the executable, or a build in a plugin directory.

use std::collections::BTreeMap;
use std::fs::ReadDir;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_abi::Port;

use super::library::{Library, guess_plugin_name};
use super::script::{is_hidden, is_script};
use super::tree::Tree;
use super::trust;
use crate::config::Settings;
use crate::error::StartError;
use crate::lock_file::{LockFile, hex};

pub use hotplate_abi::Linked as Builtin;

/// Starts a generation inside the host's process.
pub type Opener = Arc<dyn Fn(Port) -> Port + Send + Sync>;

/// Changes whenever a build's content may have. First is when it was written, and last whether others could replace it.
type Stamp = (((i64, i64), u64), bool);

#[derive(Clone)]
pub enum Source {
    Builtin(Builtin),
    Embedded(Opener),
    /// `displaces` is the other plugin that this path held before.
    Library {
        path: PathBuf,
        library: Arc<Library>,
        displaces: Option<String>,
        on_trial: bool,
    },
    Broken {
        path: PathBuf,
        stamp: Stamp,
        problem: String,
    },
}

impl Source {
    pub fn label(&self) -> String {
        match self {
            Self::Builtin(_) | Self::Embedded(_) => "built-in".to_owned(),
            Self::Library { path, .. } | Self::Broken { path, .. } => path.display().to_string(),
        }
    }

    pub fn is_on_trial(&self) -> bool {
        matches!(self, Self::Library { on_trial: true, .. })
    }

    pub fn script(&self) -> Option<&Arc<Library>> {
        if let Self::Library { library, .. } = self { library.script_name().map(|_| library) } else { None }
    }

    pub fn displaces(&self) -> Option<&str> {
        if let Self::Library { displaces, .. } = self { displaces.as_deref() } else { None }
    }

    /// Equal for two sources of one plugin that have the same code.
    pub fn code_mark(&self) -> String {
        match self {
            Self::Builtin(_) => String::new(),
            Self::Embedded(open) => format!("{:p}", Arc::as_ptr(open).cast::<()>()),
            Self::Library { library, .. } => hex(&library.hash) + library.script_name().unwrap_or_default(),
            Self::Broken { stamp, .. } => format!("{stamp:?}"),
        }
    }
}

struct File {
    stamp: Stamp,
    plugin: String,
    /// It has never been a build, so `plugin` comes from its name, and no such plugin is served from it.
    is_guess: bool,
    source: Source,
    /// The plugin that this path held before, which keeps serving unless the new one loads.
    previous_plugin: Option<String>,
}

/// One plugin's sources, best first.
pub struct Candidates {
    pub plugin: String,
    pub sources: Vec<Source>,
}

pub struct Scanner {
    builtins: Vec<Builtin>,
    pub directories: Vec<PathBuf>,
    pub scratch_dir: PathBuf,
    lock: Option<LockFile>,
    /// By the directory's rank and the file's path.
    files: BTreeMap<(usize, PathBuf), File>,
}

impl Scanner {
    pub fn new(settings: &Settings, builtins: &[Builtin], scratch_dir: &Path) -> Result<Self, StartError> {
        let config = &settings.config;
        if !settings.is_default("plugin_dirs") {
            config.plugin_dirs.iter().try_for_each(|path| {
                path.read_dir().map(drop).map_err(StartError::about("the plugin directory", path))
            })?;
        }
        let read_lock = |path| LockFile::read(path).map_err(StartError::about("the lock file", path));
        let lock = config.lock_file.as_deref().map(read_lock).transpose()?;
        let is_wanted = |builtin: &&Builtin| {
            config.builtins.includes(builtin.name)
                && lock.as_ref().is_none_or(|lock| lock.admits_builtin(builtin.name))
        };
        Ok(Self {
            builtins: builtins.iter().filter(is_wanted).copied().collect(),
            directories: settings.library_dirs(),
            scratch_dir: scratch_dir.to_owned(),
            lock,
            files: BTreeMap::new(),
        })
    }

    /// A checked copy of the build at `path`. Blocks. The error completes "cannot load <path>: …".
    pub fn admit(&self, path: &Path) -> Result<Library, String> {
        let library = Library::stage(path, &self.scratch_dir)?;
        self.lock.iter().try_for_each(|lock| lock.admit(&library.plugin, &library.sha256()?))?;
        Ok(library)
    }

    /// Looks at the directories again, and stages the files that have changed. Blocks.
    pub fn scan(&mut self) {
        let mut before = std::mem::take(&mut self.files);
        for (rank, directory) in self.directories.iter().enumerate() {
            // Being out of descriptors, say, must not look as if every library had been deleted.
            let listing = match directory.read_dir() {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    self.files.extend(before.extract_if(.., |(own, _), _| *own == rank));
                    continue;
                }
                listing => listing,
            };
            for (path, stamp) in stamped(builds_among(listing)) {
                let key = (rank, path);
                let file = match before.remove(&key) {
                    // What kept a file from being copied may have passed.
                    Some(file) if file.stamp == stamp && !matches!(file.source, Source::Broken { .. }) => {
                        file
                    }
                    earlier => self.stage(&key.1, stamp, earlier),
                };
                self.files.insert(key, file);
            }
        }
    }

    fn stage(&self, path: &Path, stamp: Stamp, earlier: Option<File>) -> File {
        let earlier = earlier.filter(|file| !file.is_guess);
        let (earlier_plugin, path) =
            (earlier.map(|file| file.previous_plugin.unwrap_or(file.plugin)), path.to_owned());
        match self.admit(&path) {
            Ok(library) => {
                let (plugin, library) = (library.plugin.clone(), Arc::new(library));
                let displaces = earlier_plugin.filter(|earlier| *earlier != plugin);
                File {
                    stamp,
                    plugin,
                    is_guess: false,
                    previous_plugin: displaces.clone(),
                    source: Source::Library { path, library, displaces, on_trial: false },
                }
            }
            Err(problem) => {
                let is_guess = earlier_plugin.is_none();
                let plugin = earlier_plugin.unwrap_or_else(|| guess_plugin_name(&path));
                File {
                    stamp,
                    plugin,
                    is_guess,
                    source: Source::Broken { path, stamp, problem },
                    previous_plugin: None,
                }
            }
        }
    }

    /// Built-ins first and then the oldest files, so that after a restart a contested command goes to
    /// the plugin that had it.
    pub fn candidates(&self) -> Vec<Candidates> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|((rank, _), file)| (*rank, file.stamp));
        let builtins = self.builtins.iter().map(|builtin| (builtin.name, Source::Builtin(*builtin)));
        let mut all: Vec<Candidates> = Vec::new();
        for (plugin, source) in
            builtins.chain(files.into_iter().map(|(_, file)| (&*file.plugin, file.source.clone())))
        {
            match all.iter_mut().find(|candidates| candidates.plugin == plugin) {
                Some(candidates) => candidates.sources.insert(0, source),
                None => all.push(Candidates { plugin: plugin.to_owned(), sources: vec![source] }),
            }
        }
        all
    }

    /// Whether a file that held `plugin` now holds another, which has not taken over.
    pub fn is_overwritten(&self, plugin: &str) -> bool {
        self.files.values().any(|file| file.previous_plugin.as_deref() == Some(plugin))
    }

    /// Forgets what the files of `plugin` held before, now that it has loaded.
    pub fn forget_displaced(&mut self, plugin: &str) {
        for file in self.files.values_mut().filter(|file| file.plugin == plugin) {
            file.previous_plugin = None;
            if let Source::Library { displaces, .. } = &mut file.source {
                *displaces = None;
            }
        }
    }
}

/// The libraries and scripts in `directory`, including symlinks that lead nowhere just now.
pub fn build_paths(directory: &Path) -> impl Iterator<Item = PathBuf> {
    builds_among(directory.read_dir())
}

fn builds_among(listing: std::io::Result<ReadDir>) -> impl Iterator<Item = PathBuf> {
    let paths = listing.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| !is_hidden(path) && (is_library_name(path) || is_script(path)))
}

pub fn is_library_name(path: &Path) -> bool {
    !is_hidden(path) && path.extension().is_some_and(|extension| extension == "so" || extension == "dylib")
}

fn stamped(paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, Stamp)> {
    paths.filter(|path| path.is_file() || (path.is_dir() && is_script(path))).map(|path| {
        // Why it cannot be read is found out by staging it.
        let content = Tree::read(&path).map(|tree| tree.stamp()).unwrap_or_default();
        let is_open = trust::open_to_others(&path).is_some();
        (path, (content, is_open))
    })
}

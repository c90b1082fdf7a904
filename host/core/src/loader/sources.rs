//! Where each plugin's code can come from: the executable, or a build in a plugin directory.

use std::collections::BTreeMap;
use std::fs::ReadDir;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use hotplate_abi::Port;

use super::library::{Library, guess_plugin_name};
use super::look::{Look, Stamp};
use super::remembered::sum_of_script;
use super::script::{is_hidden, is_script, plugin_of};
use super::settling::{DELETION_DELAY, Settling};
use super::tree::Tree;
use crate::config::{Settings, is_superseded};
use crate::error::StartError;
use crate::lock_file::{LockFile, hex};

pub use hotplate_abi::Linked as Builtin;

/// Starts a generation inside the host's process.
pub type Opener = Arc<dyn Fn(Port) -> Port + Send + Sync>;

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

/// A directory's rank, and a path in it.
type FileKey = (usize, PathBuf);

/// Whose files a scan takes as they are. Those of other plugins may be in the middle of a change, and get time to settle.
#[derive(Clone, Copy)]
pub enum AtOnce<'a> {
    All,
    Plugins(&'a [String]),
}

impl AtOnce<'_> {
    fn includes(self, plugin: &str) -> bool {
        matches!(self, Self::All)
            || matches!(self, Self::Plugins(named) if named.iter().any(|name| name == plugin))
    }
}

struct File {
    look: Look,
    plugin: String,
    /// It has never been a build, so `plugin` comes from its name, and no such plugin is served from it.
    is_guess: bool,
    source: Source,
}

fn file_of(path: &Path, look: Look, earlier: Option<&File>, admitted: Result<Library, String>) -> File {
    let earlier = earlier.filter(|file| !file.is_guess);
    let earlier_plugin = earlier.map(|file| file.source.displaces().unwrap_or(&file.plugin).to_owned());
    let path = path.to_owned();
    match admitted {
        Ok(library) => {
            let (plugin, library) = (library.plugin.clone(), Arc::new(library));
            let displaces = earlier_plugin.filter(|earlier| *earlier != plugin);
            File {
                look,
                plugin,
                is_guess: false,
                source: Source::Library { path, library, displaces, on_trial: false },
            }
        }
        Err(problem) => {
            let is_guess = earlier_plugin.is_none();
            let plugin = earlier_plugin.unwrap_or_else(|| guess_plugin_name(&path));
            File { look, plugin, is_guess, source: Source::Broken { path, stamp: look.stamp, problem } }
        }
    }
}

/// One plugin's sources, best first.
pub struct Candidates {
    pub plugin: String,
    pub sources: Vec<Source>,
}

pub struct Scanner {
    builtins: Vec<Builtin>,
    pub directories: Vec<PathBuf>,
    /// The one among them that an upgrade replaces.
    of_distribution: Option<PathBuf>,
    pub scratch_dir: PathBuf,
    data_dir: PathBuf,
    lock: Option<LockFile>,
    /// Each as it last was when it had settled.
    files: BTreeMap<FileKey, File>,
    /// One that has no look has gone.
    settling: Settling<FileKey, Option<Look>>,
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
            of_distribution: settings.distribution_libraries(),
            scratch_dir: scratch_dir.to_owned(),
            data_dir: config.data_dir.clone(),
            lock,
            files: BTreeMap::new(),
            settling: Settling::new(),
        })
    }

    /// A checked copy of the build at `path`. Blocks. The error completes "cannot load <path>: …".
    pub fn admit(&self, path: &Path) -> Result<Library, String> {
        self.check_lock(Library::stage(path, &self.scratch_dir)?)
    }

    /// As `admit`. A starting host may never run a script, so that is copied later.
    fn admit_at_start(&self, path: &Path) -> Result<Library, String> {
        if !is_script(path) {
            return self.admit(path);
        }
        let sum = |plugin: &str, tree: &Tree| sum_of_script(&self.data_dir, plugin, tree);
        self.check_lock(Library::stage_lazily(path, &self.scratch_dir, sum)?)
    }

    /// Makes the copies that have been put off, so that a bad edit leaves the code that was there. Blocks.
    pub fn copy_scripts(&self) {
        // A failure shows when the script is started.
        self.files.values().filter_map(|file| file.source.script()).for_each(|script| drop(script.copy()));
    }

    fn check_lock(&self, library: Library) -> Result<Library, String> {
        self.lock.iter().try_for_each(|lock| lock.admit(&library.plugin, &library.sha256()?))?;
        Ok(library)
    }

    /// Looks at the directories again, and stages the files that have changed. Blocks.
    pub fn scan(&mut self, at_once: AtOnce<'_>, now: Instant) {
        let mut before = std::mem::take(&mut self.files);
        let mut arrived = Vec::new();
        for (rank, directory) in self.directories.clone().iter().enumerate() {
            let listing = directory.read_dir();
            // Being out of descriptors, say, must not look as if every library had been deleted. Nor must an upgrade.
            if listing.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound)
                || (self.of_distribution.as_ref() == Some(directory) && is_superseded())
            {
                self.files.extend(before.extract_if(.., |(own, _), _| *own == rank));
                continue;
            }
            let is_there = |path: &PathBuf| path.is_file() || (path.is_dir() && is_script(path));
            for path in builds_among(listing).filter(is_there) {
                let key = (rank, path);
                let earlier = before.remove(&key);
                let is_new = earlier.is_none();
                let Some(file) = self.look_again(&key, earlier, at_once, now) else { continue };
                if is_new && !file.is_guess {
                    arrived.push((rank, file.plugin.clone()));
                }
                self.files.insert(key, file);
            }
        }
        for (key, gone) in before {
            let has_moved = arrived.iter().any(|(rank, plugin)| *rank >= key.0 && *plugin == gone.plugin);
            let is_deleted = gone.is_guess
                || has_moved
                || at_once.includes(&gone.plugin)
                || self.settling.has_settled(key.clone(), None, DELETION_DELAY, now);
            if !is_deleted {
                self.files.insert(key, gone);
            }
        }
        self.settling.end_look();
    }

    /// When a scan must look at what is settling.
    pub fn next_due(&self) -> Option<Instant> {
        self.settling.next_due()
    }

    /// What a path holds now, or what it held `earlier` if it is a folder that is still being written.
    fn look_again(
        &mut self,
        key: &FileKey,
        earlier: Option<File>,
        at_once: AtOnce<'_>,
        now: Instant,
    ) -> Option<File> {
        let (path, look) = (&key.1, Look::at(&key.1));
        let known = earlier.as_ref().map(|file| file.look);
        // What kept a file from being copied may have passed.
        let is_broken = earlier.as_ref().is_some_and(|file| matches!(file.source, Source::Broken { .. }));
        if known == Some(look) && !is_broken {
            return earlier;
        }
        if matches!(at_once, AtOnce::All) {
            return Some(file_of(path, look, earlier.as_ref(), self.admit_at_start(path)));
        }
        if known == Some(look) || !path.is_dir() || at_once.includes(&plugin_of(path).unwrap_or_default()) {
            return Some(file_of(path, look, earlier.as_ref(), self.admit(path)));
        }
        let delay = look.folder_delay(known);
        if !self.settling.has_settled(key.clone(), Some(look), delay, now) {
            return earlier;
        }
        let staged = file_of(path, look, earlier.as_ref(), self.admit(path));
        // A further change during the copy leaves that with some of both.
        let after = Look::at(path);
        let is_whole = after == look || self.settling.has_settled(key.clone(), Some(after), delay, now);
        if is_whole { Some(staged) } else { earlier }
    }

    /// Built-ins first and then the oldest files, so that after a restart a contested command goes to
    /// the plugin that had it.
    pub fn candidates(&self) -> Vec<Candidates> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|((rank, _), file)| (*rank, file.look.stamp));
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
        self.files.values().any(|file| file.source.displaces() == Some(plugin))
    }

    /// Forgets what the files of `plugin` held before, now that it has loaded.
    pub fn forget_displaced(&mut self, plugin: &str) {
        for file in self.files.values_mut().filter(|file| file.plugin == plugin) {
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;
    use crate::config::{Flags, create_private_dir};

    struct Stage {
        home: tempfile::TempDir,
        scanner: Scanner,
        now: Instant,
    }

    impl Stage {
        fn with(files: &[&str]) -> Self {
            let home = tempfile::tempdir().unwrap();
            let (plugins, data) = (home.path().join("plugins"), home.path().join("data"));
            create_private_dir(&plugins).unwrap();
            let flags =
                Flags { plugin_dirs: vec![plugins], data_dir: Some(data.clone()), ..Flags::default() };
            let scanner = Scanner::new(&Settings::from_text("", "", &flags).unwrap(), &[], &data).unwrap();
            let mut stage = Self { home, scanner, now: Instant::now() };
            files.iter().for_each(|name| stage.write(name, "old"));
            stage.scanner.scan(AtOnce::All, stage.now);
            stage.scanner.copy_scripts();
            stage
        }

        fn path(&self, name: &str) -> PathBuf {
            self.home.path().join("plugins").join(name)
        }

        fn write(&self, name: &str, text: &str) {
            create_private_dir(self.path(name).parent().unwrap()).unwrap();
            fs::write(self.path(name), text).unwrap();
            fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o600)).unwrap();
        }

        /// The text of each file of each build that is on offer, that many milliseconds later.
        fn offered_after(&mut self, milliseconds: u64) -> String {
            self.now += Duration::from_millis(milliseconds);
            self.scanner.scan(AtOnce::Plugins(&[]), self.now);
            let sources = self.scanner.candidates().into_iter().flat_map(|found| found.sources);
            let copies = sources.map(|source| source.script().unwrap().copy().unwrap().to_owned());
            let files = copies.flat_map(|copy| copy.parent().unwrap().read_dir().unwrap());
            Vec::from_iter(files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap())).join(" ")
        }
    }

    #[test]
    fn a_file_that_has_gone_is_offered_for_two_seconds_unless_it_has_moved_or_was_removed_on_request() {
        let mut stage = Stage::with(&["a.plugin.py"]);
        fs::remove_file(stage.path("a.plugin.py")).unwrap();
        assert_eq!([0, 1999, 1].map(|wait| stage.offered_after(wait)), ["old", "old", ""]);

        let mut stage = Stage::with(&["a.plugin.py"]);
        fs::remove_file(stage.path("a.plugin.py")).unwrap();
        stage.write("a.plugin.mjs", "moved");
        assert_eq!(stage.offered_after(0), "moved");

        fs::remove_file(stage.path("a.plugin.mjs")).unwrap();
        stage.scanner.scan(AtOnce::Plugins(&["other".into()]), stage.now);
        assert_eq!(stage.offered_after(0), "moved");
        stage.scanner.scan(AtOnce::Plugins(&["a".into()]), stage.now);
        assert_eq!(stage.offered_after(0), "");
    }

    #[test]
    fn a_folder_is_offered_only_once_it_has_stopped_changing() {
        let mut stage = Stage::with(&[]);
        for (before, text) in [("", "first"), ("first first", "second")] {
            for name in ["a/a.plugin.py", "a/words.py"] {
                stage.write(name, text);
                assert_eq!([0, 499].map(|wait| stage.offered_after(wait)), [before; 2]);
            }
            assert_eq!(stage.offered_after(1), format!("{text} {text}"));
        }
        fs::remove_file(stage.path("a/words.py")).unwrap();
        assert_eq!(
            [0, 1999, 1].map(|wait| stage.offered_after(wait)),
            ["second second", "second second", "second"]
        );
    }
}

//! Turning a build in a plugin directory into something that is safe to load.
//!
//! A path that has been loaded before yields the old code, a file that is rewritten while loaded
//! crashes its process, and a truncated one raises SIGBUS. A script may import a module long after that has been
//! edited. So only a checked, private copy is loaded.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use hotplate_abi::plugin_name;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::script::{self, Entry};
use super::shared_object::plugin_exported_by;
use super::tree::Tree;
use crate::blocking::off_thread;
use crate::config::create_private_dir;
use crate::lock_file;

/// A plugin's code: a shared library, or a script with its folder.
pub struct Library {
    pub plugin: String,
    /// Of its content. A library's is BLAKE3, since SHA-256 would be a third of a host's start.
    pub hash: [u8; 32],
    /// The file that a worker is given. Removed on drop.
    copy: PathBuf,
    spare: Mutex<Spare>,
}

/// What the copy is made from, if it has been put off or deleted.
enum Spare {
    HeldOpen(File),
    /// `home` holds the copy's folder, and beside it what the worker puts there.
    Script {
        original: PathBuf,
        home: PathBuf,
    },
}

impl Library {
    /// The error completes "cannot load <path>: …".
    pub fn stage(path: &Path, scratch_dir: &Path) -> Result<Self, String> {
        if let Some(problem) = super::trust::open_to_others(path) {
            return Err(problem);
        }
        if path.is_dir() || script::is_script_name(path) {
            return Self::stage_script(path, scratch_dir);
        }
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err("it is not a file".to_owned());
        }
        let mut original = File::open(path).map_err(|error| error.to_string())?;
        let (copy, hash) = copy_and_hash(&mut original, scratch_dir).map_err(cannot_copy(scratch_dir))?;
        let plugin = plugin_exported_by(copy.as_file())?;
        let held_open = File::open(copy.path()).map_err(|error| error.to_string())?;
        Ok(Self {
            plugin,
            hash,
            spare: Mutex::new(Spare::HeldOpen(held_open)),
            copy: copy.into_temp_path().keep().map_err(|error| error.to_string())?,
        })
    }

    fn stage_script(path: &Path, scratch_dir: &Path) -> Result<Self, String> {
        let mut library = Self::uncopied(path, scratch_dir)?;
        create_private_dir(library.copy.ancestors().nth(2).unwrap_or(scratch_dir))
            .map_err(cannot_copy(scratch_dir))?;
        library.hash = copy_script(path, &library.copy)?;
        Ok(library)
    }

    /// As `stage`, for a script whose copy can wait until it is needed. `sum` gives its hash.
    pub fn stage_lazily(
        path: &Path,
        scratch_dir: &Path,
        sum: impl FnOnce(&str, &Tree) -> io::Result<[u8; 32]>,
    ) -> Result<Self, String> {
        super::trust::open_to_others(path).map_or(Ok(()), Err)?;
        let (mut library, tree) = (Self::uncopied(path, scratch_dir)?, Tree::read(path)?);
        tree.open_to_others().map_or(Ok(()), Err)?;
        library.hash = sum(&library.plugin, &tree).map_err(|error| error.to_string())?;
        Ok(library)
    }

    /// It has no hash yet.
    fn uncopied(script: &Path, scratch_dir: &Path) -> Result<Self, String> {
        let entry = Entry::of(script)?;
        let home = scratch_dir.join(format!("script-{}", uuid::Uuid::new_v4().simple()));
        let copy = home.join("code").join(&entry.usual_name);
        let spare = Mutex::new(Spare::Script { original: script.to_owned(), home });
        Ok(Self { plugin: entry.plugin, hash: [0; 32], copy, spare })
    }

    /// As a bundle's lock file has it. Blocks.
    pub fn sha256(&self) -> Result<[u8; 32], String> {
        if self.script_name().is_some() {
            return Ok(self.hash);
        }
        let hashed = File::open(&self.copy).and_then(|copy| lock_file::copy_and_hash(copy, io::sink()));
        hashed.map_err(|error| error.to_string())
    }

    /// Makes the file or folder `to`, which outlasts it. Blocks.
    pub fn duplicate(&self, to: &Path) -> io::Result<()> {
        let original = match &*self.spare.lock() {
            Spare::HeldOpen(_) => return fs::hard_link(&self.copy, to),
            Spare::Script { original, .. } => original.clone(),
        };
        // Not the copy, in which the script may have written.
        let sums = Tree::read(&original).map_err(io::Error::other)?.snapshot(to)?;
        if sums.total() == self.hash { Ok(()) } else { Err(io::Error::other("the script has changed since")) }
    }

    /// The name of a script's file, which tells its language.
    pub fn script_name(&self) -> Option<&str> {
        self.copy.file_name()?.to_str().filter(|_| script::is_script_name(&self.copy))
    }

    /// The path of the private copy, which is made if it is not there. Blocks.
    pub fn copy(&self) -> Result<&Path, String> {
        let mut spare = self.spare.lock();
        if !self.copy.exists() {
            self.restore(&mut spare).map_err(|error| format!("its private copy cannot be made: {error}"))?;
        }
        Ok(&self.copy)
    }

    fn restore(&self, spare: &mut Spare) -> io::Result<()> {
        match spare {
            Spare::HeldOpen(original) => {
                original.rewind()?;
                let (again, _) = copy_and_hash(original, self.copy.parent().unwrap_or(&self.copy))?;
                Ok(again.persist(&self.copy).map(drop)?)
            }
            Spare::Script { original, home } => {
                let _ = fs::remove_dir_all(&*home);
                create_private_dir(home)?;
                let problem = match copy_script(original, &self.copy) {
                    Ok(hash) if hash == self.hash => return Ok(()),
                    Ok(_) => "the script has changed since".to_owned(),
                    Err(problem) => problem,
                };
                fs::remove_dir_all(home).and(Err(io::Error::other(problem)))
            }
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let path = match self.spare.get_mut() {
            Spare::HeldOpen(_) => std::mem::take(&mut self.copy),
            Spare::Script { home, .. } => std::mem::take(home),
        };
        let remove = move || drop(remove_build(&path));
        // The last holder is often the router, on the host's thread.
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(off_thread(remove))),
            Err(_) => remove(),
        }
    }
}

/// Of a symlink, only the link.
pub fn remove_build(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

fn cannot_copy(directory: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("it cannot be copied to {}: {error}", directory.display())
}

/// Copies a script so that its own file is at `copy`, and returns its hash.
fn copy_script(script: &Path, copy: &Path) -> Result<[u8; 32], String> {
    let (entry, tree, folder) = (Entry::of(script)?, Tree::read(script)?, copy.parent().unwrap_or(copy));
    if let Some(problem) = tree.open_to_others() {
        return Err(problem);
    }
    let write = || match entry.path.strip_prefix(script).ok().filter(|_| script.is_dir()) {
        Some(name) => {
            tree.snapshot(folder).and_then(|sums| fs::rename(folder.join(name), copy).map(|()| sums))
        }
        None => tree.snapshot(copy),
    };
    write().map(|sums| sums.total()).map_err(cannot_copy(folder))
}

/// A piece at a time: the allocator would keep a buffer the size of the library.
fn copy_and_hash(original: &mut File, scratch_dir: &Path) -> io::Result<(NamedTempFile, [u8; 32])> {
    create_private_dir(scratch_dir)?;
    let mut copy =
        tempfile::Builder::new().prefix("plugin-").suffix(".so").rand_bytes(12).tempfile_in(scratch_dir)?;
    io::copy(original, copy.as_file_mut())?;
    let hash = blake3::Hasher::new().update_reader(copy.reopen()?)?.finalize();
    Ok((copy, hash.into()))
}

/// The plugin that the build at `path` holds, or is probably meant to.
pub fn plugin_in(path: &Path) -> String {
    let library = (path.is_file() && !script::is_script_name(path)).then(|| File::open(path).ok()).flatten();
    library.and_then(|file| plugin_exported_by(&file).ok()).unwrap_or_else(|| guess_plugin_name(path))
}

/// The plugin that a build is probably meant to be, by its name alone.
pub fn guess_plugin_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    script::plugin_of(path)
        .unwrap_or_else(|| plugin_name(stem.strip_prefix("lib").unwrap_or(&stem)).to_owned())
}

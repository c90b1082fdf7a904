//! Starting a new Rust plugin with what cargo has built for an earlier one.
//!
//! Each gets a `target` of its own. In a shared one, cargo would take two checkouts of a plugin for the same code.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const PROFILES: [&str; 2] = ["target/debug", "target/release"];

/// It holds a symlink to each plugin that has been scaffolded.
fn register() -> Option<PathBuf> {
    Some(hotplate_core::config::cache_dir()?.join("scaffolds"))
}

/// If this fails, a later plugin is only slower to build.
pub fn remember(plugin: &Path) {
    if let (Some(register), Ok(plugin)) = (register(), plugin.canonicalize()) {
        let name = hotplate_core::lock_file::hex(&Sha256::digest(plugin.as_os_str().as_bytes())[..8]);
        let _ = hotplate_core::config::create_private_dir(&register)
            .and_then(|()| std::os::unix::fs::symlink(plugin, register.join(name)));
    }
}

/// The plugin whose debug build changed last. Somebody else may since have made a directory at a remembered path.
fn donor() -> Option<PathBuf> {
    let built = |entry: fs::DirEntry| {
        let plugin = entry.path().canonicalize().inspect_err(|_| drop(fs::remove_file(entry.path()))).ok()?;
        let build = PROFILES.iter().find_map(|profile| plugin.join(profile).metadata().ok())?;
        let is_own = |file: &fs::Metadata| file.uid() == rustix::process::getuid().as_raw();
        (is_own(&build) && is_own(&plugin.metadata().ok()?)).then_some((build.modified().ok()?, plugin))
    };
    Some(register()?.read_dir().ok()?.flatten().filter_map(built).max()?.1)
}

/// A build to start from, and the plugin that it is of.
pub struct Seed(PathBuf);

impl Seed {
    /// Call it before the new plugin's files are written: cargo then finds them all newer than the build.
    pub fn plant_in(plugin: &Path) -> Option<Self> {
        let donor = donor()?;
        hotplate_subcommand::output::note(format_args!(
            "copying what has been built for {}, to save compiling it again",
            donor.display()
        ));
        for profile in PROFILES {
            if copy_build(&donor.join(profile), &plugin.join(profile)).is_err() {
                let _ = fs::remove_dir_all(plugin.join(profile));
            }
        }
        Some(Self(donor))
    }

    /// Gives each file of the SDK in `sdk` the time that it has in the donor, if it is the same there. Cargo goes by those.
    pub fn spare_rebuilding(&self, plugin: &Path, sdk: &str) {
        for file in
            WalkDir::new(plugin.join(sdk)).into_iter().flatten().filter(|file| file.file_type().is_file())
        {
            let theirs = self.0.join(file.path().strip_prefix(plugin).unwrap_or(file.path()));
            if fs::read(&theirs).ok() == fs::read(file.path()).ok() {
                let _ = copy_time(&theirs, file.path());
            }
        }
    }
}

fn copy_time(from: &Path, to: &Path) -> io::Result<()> {
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

fn copy_build(from: &Path, to: &Path) -> io::Result<()> {
    // A build that is under way is passed over.
    let lock = File::open(from.join(".cargo-lock"))?;
    lock.try_lock_shared()?;
    // The files at the top, like the incremental state, are the donor's own.
    let is_wanted = |entry: &walkdir::DirEntry| {
        entry.depth() != 1 || (entry.file_type().is_dir() && entry.file_name() != "incremental")
    };
    fs::create_dir_all(to)?;
    for entry in WalkDir::new(from).min_depth(1).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        let (original, copy) =
            (entry.path(), to.join(entry.path().strip_prefix(from).unwrap_or(entry.path())));
        // No hard links, through which a task that is confined to one plugin could write in the other.
        if entry.file_type().is_dir() {
            fs::create_dir(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(original, &copy)?;
            copy_time(original, &copy)?;
        }
    }
    Ok(())
}

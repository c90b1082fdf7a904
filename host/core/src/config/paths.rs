//! Where things are by default.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

fn absolute_from(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn xdg(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = absolute_from(variable).or_else(|| Some(std::env::home_dir()?.join(under_home)));
    Some(base?.join("hotplate"))
}

pub(super) fn data_dir() -> Option<PathBuf> {
    xdg("XDG_DATA_HOME", ".local/share")
}

pub(super) fn user_file() -> Option<PathBuf> {
    Some(xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}

pub fn cache_dir() -> Option<PathBuf> {
    xdg("XDG_CACHE_HOME", ".cache")
}

/// Both below a distribution's prefix.
pub const DISTRIBUTION_FILE: &str = "etc/hotplate/config.toml";
pub const DISTRIBUTION_LIBRARIES: &str = "lib/hotplate";

/// Below a distribution's prefix too.
pub const DISTRIBUTION_LOCK_FILE: &str = "hotplate.lock";

/// This executable's real path and what is there, as they first were.
static EXECUTABLE: LazyLock<Option<(PathBuf, FileId)>> = LazyLock::new(|| {
    let path = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
    file_id(&path).map(|id| (path, id))
});

type FileId = (u64, u64);

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// `<prefix>` for an executable in `<prefix>/bin`, if a distribution's file is there. Symlinks are resolved, so
/// a running host keeps to its own release when one is switched.
pub fn distribution() -> Option<PathBuf> {
    let bin = EXECUTABLE.as_ref()?.0.parent().filter(|directory| directory.ends_with("bin"))?;
    bin.parent().filter(|prefix| prefix.join(DISTRIBUTION_FILE).exists()).map(Path::to_owned)
}

/// Whether this executable's file has been replaced or deleted. What is beside it is then another release's.
pub fn is_superseded() -> bool {
    EXECUTABLE.as_ref().is_some_and(|(path, id)| file_id(path) != Some(*id))
}

/// The private directory of the default socket.
pub fn runtime_dir() -> PathBuf {
    match absolute_from("XDG_RUNTIME_DIR") {
        Some(runtime) => runtime.join("hotplate"),
        None => std::env::temp_dir().join(format!("hotplate-{}", rustix::process::geteuid().as_raw())),
    }
}

/// Otherwise `runtime_dir` is a fallback, which a process with the user's whole environment may not share.
pub fn runtime_dir_is_named() -> bool {
    absolute_from("XDG_RUNTIME_DIR").is_some()
}

/// Creates what is missing of `path`, for this user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    // Anyone can create this one first, when it is under /tmp.
    if path == runtime_dir() {
        let metadata = path.symlink_metadata()?;
        if !metadata.is_dir()
            || metadata.uid() != rustix::process::geteuid().as_raw()
            || metadata.mode() & 0o077 != 0
        {
            return Err(io::Error::other("it must be a directory that you own, with mode 0700"));
        }
    }
    Ok(())
}

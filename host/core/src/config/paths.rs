//! Where things are by default.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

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

/// `<prefix>` for an executable in `<prefix>/bin`, if a distribution's file is there. Symlinks are resolved, so
/// a running host keeps to its own release when one is switched.
pub fn distribution() -> Option<PathBuf> {
    let executable = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
    let bin = executable.parent().filter(|directory| directory.ends_with("bin"))?;
    bin.parent().filter(|prefix| prefix.join(DISTRIBUTION_FILE).exists()).map(Path::to_owned)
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

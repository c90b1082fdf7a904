//! A directory for a socket that only one agent is told of.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub fn create(prefix: &str) -> std::io::Result<TempDir> {
    // Not TMPDIR, which may be too long for a socket's path.
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|path| path.is_dir());
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(runtime.as_deref().unwrap_or(Path::new("/tmp")))
}

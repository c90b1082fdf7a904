//! The directory of a call.

use std::io;
use std::path::Path;
use std::sync::Arc;

use hotplate_protocol::Caller;

/// `path` made absolute, with `..` and symlinks resolved, if it is a directory.
pub fn resolve_directory(path: &Path) -> io::Result<Arc<str>> {
    let resolved = path.canonicalize()?;
    if !resolved.is_dir() {
        return Err(io::Error::other("it is not a directory"));
    }
    resolved.to_str().map(Arc::from).ok_or_else(|| io::Error::other("its path is not UTF-8"))
}

/// `caller`, moved to `path`. A relative one starts from where the caller is.
pub fn enter(caller: &Caller, path: &str) -> Result<Caller, String> {
    if path.is_empty() {
        return Ok(caller.clone());
    }
    match resolve_directory(&caller.directory().join(path)) {
        Ok(directory) => Ok(caller.moved_to(directory)),
        Err(problem) => Err(format!("cannot use {path:.1024}: {problem}")),
    }
}

//! The directory of a call.

use std::io;
use std::path::{Component, Path};
use std::sync::Arc;

use hotplate_protocol::{Caller, Error, ErrorCode};

/// `path` made absolute, with `..` and symlinks resolved, if it is a directory.
pub fn resolve_directory(path: &Path) -> io::Result<Arc<str>> {
    let resolved = path.canonicalize()?;
    if !resolved.is_dir() {
        return Err(io::Error::other("it is not a directory"));
    }
    resolved.to_str().map(Arc::from).ok_or_else(|| io::Error::other("its path is not UTF-8"))
}

/// `caller`, moved to `path`. A relative one starts from where the caller is. An error names `field`, if there is one.
pub fn enter(caller: &Caller, path: &str, field: &str) -> Result<Caller, Error> {
    if path.is_empty() {
        return Ok(caller.clone());
    }
    let wanted = caller.directory().join(path);
    match resolve_directory(&wanted) {
        Ok(directory) if caller.may_enter(Path::new(&*directory)) => Ok(caller.moved_to(directory)),
        Err(problem) if may_learn_about(caller, &wanted) => {
            let problem = format!("cannot use {path:.1024}: {problem}");
            Err(if field.is_empty() {
                Error::new(ErrorCode::InvalidData, problem)
            } else {
                Error::invalid(field, problem)
            })
        }
        _ => Err(out_of_bounds(caller, path)),
    }
}

/// Whether a path that leads nowhere is within bounds. Otherwise the error would tell what exists out there.
fn may_learn_about(caller: &Caller, path: &Path) -> bool {
    let is_plain =
        || path.as_os_str().len() <= 4096 && path.components().all(|part| part != Component::ParentDir);
    let nearest = || path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    caller.directories().is_none() || (is_plain() && nearest().is_some_and(|real| caller.may_enter(&real)))
}

pub fn out_of_bounds(caller: &Caller, path: &str) -> Error {
    let (token, allowed) =
        (caller.token().unwrap_or_default(), caller.directories().unwrap_or_default().join(", "));
    Error::new(
        ErrorCode::Forbidden,
        format_args!("the token `{token}` may not use {path:.1024}; it is limited to {allowed}"),
    )
}

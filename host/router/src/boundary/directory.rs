//! Whether a caller may move to a directory, given what the file system said of it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use hotplate_protocol::{Caller, Error, ErrorCode};

/// What a path leads to.
#[derive(Clone)]
pub enum Resolution {
    /// Absolute, with `..` and symlinks resolved.
    Directory(Arc<str>),
    /// `nearest` is the closest ancestor that exists, resolved.
    Unusable { problem: String, nearest: Option<PathBuf> },
    /// Too many earlier paths are still waiting for their file system.
    Overloaded,
}

/// `caller`, moved to `path`, which led to `resolution` from where the caller is. An error names `field`, if there is one.
pub fn enter(caller: &Caller, path: &str, field: &str, resolution: Resolution) -> Result<Caller, Error> {
    match resolution {
        Resolution::Directory(directory) if caller.may_enter(Path::new(&*directory)) => {
            Ok(caller.moved_to(directory))
        }
        Resolution::Unusable { problem, nearest } if may_learn_about(caller, path, nearest.as_deref()) => {
            let problem = format!("cannot use {path:.1024}: {problem}");
            Err(if field.is_empty() {
                Error::new(ErrorCode::InvalidData, problem)
            } else {
                Error::invalid(field, problem)
            })
        }
        Resolution::Overloaded => Err(Error::new(
            ErrorCode::Overloaded,
            format_args!(
                "cannot look up {path:.1024}: too many paths are waiting for a file system that does not answer"
            ),
        )),
        _ => Err(out_of_bounds(caller, path)),
    }
}

/// Whether a path that leads nowhere is within bounds. Otherwise the error would tell what exists out there.
fn may_learn_about(caller: &Caller, path: &str, nearest: Option<&Path>) -> bool {
    let is_plain = Path::new(path).components().all(|part| part != Component::ParentDir);
    caller.directories().is_none() || (is_plain && nearest.is_some_and(|real| caller.may_enter(real)))
}

pub fn out_of_bounds(caller: &Caller, path: &str) -> Error {
    let (token, allowed) =
        (caller.token().unwrap_or_default(), caller.directories().unwrap_or_default().join(", "));
    Error::new(
        ErrorCode::Forbidden,
        format_args!("the token `{token}` may not use {path:.1024}; it is limited to {allowed}"),
    )
}

//! Why a host could not start.

use std::path::{Path, PathBuf};

use crate::config::ConfigError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot use {what} {}: {problem}", path.display())]
    Path { what: &'static str, path: PathBuf, problem: String },
    #[error("listeners.{name}: {problem}")]
    Listener { name: String, problem: String },
    /// Why it will not take the running host's place.
    #[error("{0}")]
    Restart(String),
}

impl StartError {
    pub(crate) fn about<E: ToString>(what: &'static str, path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::Path { what, path: path.to_owned(), problem: problem.to_string() }
    }
}

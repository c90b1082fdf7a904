//! How a client fails.

use hotplate_protocol::{Error as CallError, ErrorCode};

/// Why a call or a connection failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing is listening there.
    #[error("no host is listening at {url} ({detail})")]
    NoHost {
        /// The URL, or the socket's path.
        url: String,
        /// How that is known.
        detail: &'static str,
    },
    /// Something is there, but it cannot be used.
    #[error("cannot connect to {url}: {problem}")]
    Connect {
        /// The URL, or the socket's path.
        url: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The connection ended. A call that was in flight may or may not have run.
    #[error("the connection to the host was lost")]
    Disconnected,
    /// The host answered with an error.
    #[error("{} ({})", .0.message, .0.code)]
    Call(CallError),
    /// The data or the answer did not fit its type.
    #[error("unexpected JSON: {0}")]
    Json(#[from] serde_json::Error),
}

impl Error {
    /// The code, if the host answered with an error.
    pub fn code(&self) -> Option<ErrorCode> {
        if let Self::Call(error) = self { Some(error.code) } else { None }
    }
}

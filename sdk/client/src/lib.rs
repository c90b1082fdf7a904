//! A client for Hotplate: typed calls, and an event stream that reconnects and catches up.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use hotplate_client::host::Subscribe;
//! use hotplate_client::task::StartNewTask;
//! use hotplate_client::{Client, Received};
//!
//! # async fn example() -> Result<(), hotplate_client::Error> {
//! let client = Client::connect_within("/run/user/1000/hotplate/hotplate.sock", Duration::from_secs(5)).await?;
//! let mut events = client.events(Subscribe::default()).await?;
//! let task = client.call(&StartNewTask { text: "make test".into(), ..Default::default() }).await?;
//! while let Received::Event(event) = events.next().await? {
//!     if event.subject.as_ref() == Some(&task.task_id) {
//!         println!("{}", event.name);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod client;
mod connection;
mod endpoint;
mod events;
mod network;
mod tunnel;

pub use client::{Call, Client, Step};
pub use connection::Backoff;
pub use endpoint::Endpoint;
pub use events::{EventStream, Received};
pub use hotplate_protocol::server::{Ack, Event};
pub use hotplate_protocol::{Command, Error as CallError, ErrorCode, access, did_you_mean, host, job};
#[cfg(feature = "standard")]
pub use hotplate_standard::{checkpoint, fleet, provider, task, worktree};

#[doc(hidden)]
pub use tunnel::tunnel;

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

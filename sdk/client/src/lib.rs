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
mod driver;
mod endpoint;
mod error;
mod events;
mod frames;
mod network;
mod tunnel;

pub use client::{Call, Client};
pub use connection::Backoff;
pub use driver::Step;
pub use endpoint::Endpoint;
pub use error::Error;
pub use events::{EventStream, Received};
pub use hotplate_protocol::server::{Ack, Event};
pub use hotplate_protocol::{
    Command, Effect, Error as CallError, ErrorCode, access, did_you_mean, host, job, journal, media, schedule,
};
#[cfg(feature = "standard")]
pub use hotplate_standard::{checkpoint, fleet, provider, task, workflow, worktree};

#[doc(hidden)]
pub use tunnel::tunnel;

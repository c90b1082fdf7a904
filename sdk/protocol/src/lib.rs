//! What Hotplate's hosts, clients and plugins say to each other. Nothing here does I/O.

#![forbid(unsafe_code)]

pub mod access;
mod buffer;
mod caller;
#[doc(hidden)]
pub mod command;
mod decode;
mod error;
pub mod frame;
pub mod host;
mod hosts;
pub mod job;
pub mod journal;
pub mod json;
pub mod link;
mod manifest;
pub mod media;
pub mod request;
pub mod restart;
mod sandbox;
pub mod schedule;
pub mod server;
#[doc(hidden)]
pub mod tool_link;
mod unknown;

pub use caller::{Access, Caller};
pub use command::Command;
pub use decode::{check_exact, decode, did_you_mean, nearest};
pub use error::{Error, ErrorCode, PROGRAM, reason};
pub use hosts::{HostPattern, Network, NetworkMode};
pub use manifest::Effect;
pub use sandbox::SandboxMode;
#[doc(hidden)]
pub use unknown::unknown_command;

/// `path`, with the home directory in place of a leading `~`.
#[doc(hidden)]
pub fn from_home(path: &std::path::Path) -> std::path::PathBuf {
    let below_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    below_home.unwrap_or_else(|| path.to_owned())
}

//! What Hotplate's hosts, clients and plugins say to each other. Nothing here does I/O.

#![forbid(unsafe_code)]

pub mod access;
mod buffer;
mod caller;
mod decode;
mod error;
pub mod frame;
pub mod host;
pub mod job;
pub mod json;
pub mod link;
pub mod request;
mod sandbox;
pub mod server;
#[doc(hidden)]
pub mod tool_link;

pub use caller::{Access, Caller};
pub use decode::{check_exact, decode, did_you_mean, nearest};
pub use error::{Error, ErrorCode, reason};
pub use sandbox::SandboxMode;

/// The data of a command whose name and result type are known.
pub trait Command: serde::Serialize {
    /// The `commandName` on the wire.
    const NAME: &'static str;
    /// What a successful call returns.
    type Output: serde::de::DeserializeOwned;
}

/// Makes each type the [`Command`] of its own name.
#[macro_export]
macro_rules! commands {
    ($($name:ident -> $output:ty),* $(,)?) => {
        $(impl $crate::Command for $name {
            const NAME: &'static str = stringify!($name);
            type Output = $output;
        })*
    };
}

/// `path`, with the home directory in place of a leading `~`.
#[doc(hidden)]
pub fn from_home(path: &std::path::Path) -> std::path::PathBuf {
    let below_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    below_home.unwrap_or_else(|| path.to_owned())
}

/// Appends `value` as JSON. Only for this crate's own types, which always serialise.
pub(crate) fn push_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    let start = out.len();
    if serde_json::to_writer(&mut *out, value).is_err() {
        out.truncate(start);
        out.extend_from_slice(b"null");
    }
}

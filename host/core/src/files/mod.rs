//! The host's own files, and the directories that callers name. Nothing here waits for a file system on the host's thread,
//! once the host has started.

mod cached;
mod directories;
pub mod log_file;
mod presence;
mod socket_lock;
mod token_file;
mod tokens;

pub use directories::{Resolver, resolve_directory};
pub use presence::{Presence, address_if_alive, live_host_ids, live_hosts};
pub use socket_lock::{OwnFile, SocketLock, socket_holder};
pub use tokens::{TokenSync, random_hex};

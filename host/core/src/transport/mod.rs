//! Listeners, and the I/O of the connections they accept.

mod accept;
mod connection;
#[cfg(feature = "network")]
mod network;
mod reader;
mod unix;

pub use accept::{Room, accept_forever, allow_descriptors_for};
pub use connection::serve;
#[cfg(feature = "network")]
pub use network::{InheritedPort, Network};
pub use unix::{UnixSocket, check_peer, serve_adopted};

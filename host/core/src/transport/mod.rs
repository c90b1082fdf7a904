//! Listeners, and the I/O of the connections they accept.

mod accept;
mod connection;
#[cfg(feature = "network")]
mod network;
mod reader;
mod unix;

pub use accept::allow_descriptors_for;
pub use connection::serve;
#[cfg(feature = "network")]
pub use network::Network;
pub use unix::UnixSocket;

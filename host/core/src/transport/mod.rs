//! Listeners, and the I/O of the connections they accept.

mod connection;
mod unix;

pub use connection::serve;
pub use unix::UnixSocket;

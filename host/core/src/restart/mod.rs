//! The shell's part in a restart: starting the new host, and giving it the listeners.
//!
//! Its standard input is a socket. First comes the `Inheritance`, which it answers with one byte: whether it must migrate the
//! store. Once it has had one byte in return it opens the store, and from then on the socket is a link between the routers.

mod inheritance;
mod predecessor;
mod successor;

pub use predecessor::{Bequest, Predecessor};
pub use successor::{Restarter, Restarting};

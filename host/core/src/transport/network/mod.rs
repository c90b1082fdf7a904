//! TCP and HTTP listeners.

mod bind;
mod gate;
mod http;
mod listeners;
mod stream;
mod tcp;
mod tickets;
mod tls;
mod visitor;

pub use listeners::{InheritedPort, Network};

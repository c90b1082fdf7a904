//! A port on loopback that stands between an agent and its provider, so that the agent never has the key.

mod route;
mod server;
mod tally;

pub use route::Route;
pub use server::{Admission, News, Relay};
pub use tally::Used;

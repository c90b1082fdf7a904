//! A port on loopback that stands between an agent and its provider, so that the agent never has the key.

mod answers;
mod client;
mod route;
mod server;
mod tally;

pub use answers::News;
pub use route::Route;
pub use server::{Admission, Relay};
pub use tally::Used;

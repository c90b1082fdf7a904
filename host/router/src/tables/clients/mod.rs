//! The client registry: who is connected, the order of each one's calls, and the output that waits for each.

mod calls;
mod client;
mod delivery;
mod leaving;
mod outbox;
mod output;
mod registry;
#[cfg(test)]
mod tests;

pub use client::is_routine;
pub use registry::Clients;

//! What clients and workflows' SDKs call.

pub mod changing;
mod ids;
pub mod pruning;
pub mod reading;
pub mod starting;

//! The one way out of a closed network.

mod gate;
mod policy;
pub mod proxy;

pub use gate::Gate;

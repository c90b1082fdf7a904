//! Turning sources into plugin libraries.

pub mod cargo;
pub mod carried;
mod git;
mod origin;

pub use origin::{Builder, Built, Origin};

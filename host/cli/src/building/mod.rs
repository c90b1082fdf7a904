//! Turning sources into builds of plugins, and into the console.

pub mod cargo;
pub mod carried;
pub mod console;
mod git;
mod npm;
mod origin;

pub use origin::{Builder, Built, Origin};
pub mod seed;

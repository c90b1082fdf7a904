//! Turning sources into plugin libraries, and into the console.

pub mod cargo;
pub mod carried;
pub mod console;
mod git;
mod origin;

pub use origin::{Builder, Built, Origin};
